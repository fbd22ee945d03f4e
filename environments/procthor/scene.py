"""A house as a MuJoCo model, for pictures and lines of sight.

Nothing falls or slides, so there is no step to take: poses are written straight into `data`.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import looks
import mujoco
import numpy as np
from agent import CAMERA, EYE_HEIGHT, FIELD_OF_VIEW, Pose
from assets import Asset
from house import Array, House, turn
from numpy.typing import NDArray
from shell import Shell, check_shape_count
from things import Thing, things_in

_OUT_OF_SIGHT = (0.0, 0.0, -1000.0)
_NEARBY = np.array([1, 0, 0, 0, 0, 0], np.uint8)
"""For a ray to skip all but the first group of geoms."""
_GEOM_TYPES = {"box": "box", "ball": "ellipsoid"}
_CYLINDER_AXES = {"can": (0, 1, 2), "rod": (2, 0, 1), "bar": (1, 2, 0)}
_HAND, _HELD_SIZE = np.array([0.07, 0.075, 0.13]), 0.075
_XML = f"""
<mujoco>
  <size memory="1M"/>
  <statistic extent="1" center="0 0 0" meansize="1"/>
  <visual>
    <map znear="0.03" zfar="100"/>
    <quality numslices="14" numstacks="8" numquads="1" shadowsize="0"/>
    <headlight ambient=".55 .55 .55" diffuse=".12 .12 .12" specular="0 0 0"/>
  </visual>
  <default>
    <geom contype="0" conaffinity="0" mass="0"/>
    <light directional="true" castshadow="false" specular="0 0 0"/>
    <material specular="0"/>
  </default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" width="64" height="64"
             rgb1="1 1 1" rgb2=".91 .91 .91"/>
    <material name="floor" texture="tiles" texuniform="true" texrepeat="2 2"/>
    <material name="glow" emission="0.7"/>
    <material name="plain"/>
  </asset>
  <worldbody>
    <light dir=".55 .25 -.8" diffuse=".36 .36 .35"/>
    <light dir="-.35 -.8 -.4" diffuse=".3 .3 .31"/>
    <camera name="{CAMERA}" fovy="{FIELD_OF_VIEW}"/>
    {{geoms}}
  </worldbody>
</mujoco>"""


class Hit(NamedTuple):
    point: Array
    thing: Thing | None
    """None for a wall, the floor or the ceiling."""


class _Geoms(NamedTuple):
    """One asset's, in its own frame."""

    centres: Array
    axes: Array
    sizes: Array
    colours: list[looks.Rgb]
    xml: str


class Scene:
    def __init__(self, house: House) -> None:
        self.house, self.shell, self.things = house, Shell(house), things_in(house)
        slabs = self.shell.slabs
        geoms = [_geom_xml("box", slab.finish, slab.half) for slab in slabs]
        colours = [slab.colour for slab in slabs]
        self._owners: list[Thing | None] = [None] * len(slabs)
        self._geoms: dict[Thing, tuple[slice, _Geoms]] = {}
        for thing in self.things:
            own = _geoms(thing.asset, thing.form.solids)
            self._geoms[thing] = slice(len(colours), len(colours) + len(own.colours)), own
            geoms.append(own.xml)
            colours += own.colours
            self._owners += [thing] * len(own.colours)
        check_shape_count(len(colours))
        self.model = mujoco.MjModel.from_xml_string(_XML.format(geoms="".join(geoms)))
        self.model.geom_rgba[:, :3] = colours
        self.data = mujoco.MjData(self.model)
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_camlight(self.model, self.data)
        self.data.geom_xpos[: len(slabs)] = [slab.centre for slab in slabs]
        self.data.geom_xmat[: len(slabs)] = [
            (cos, -sin, 0, sin, cos, 0, 0, 0, 1) for cos, sin in (slab.along for slab in slabs)
        ]
        for thing in self.things:
            self.show(thing)

    def obstacles(self, held: Thing | None = None) -> Array:
        standing = [
            thing.footprints()
            for thing in self.things
            if not thing.host
            and thing is not held
            and thing.centre[2] - thing.size[2] / 2 < EYE_HEIGHT + 0.2
        ]
        return np.concatenate([self.shell.barriers, *standing])

    def show(self, thing: Thing) -> None:
        """Bring the model up to date with a thing's place and state."""
        self._draw(thing, thing.centre, thing.rotation, 1)

    def hide(self, thing: Thing) -> None:
        self.data.geom_xpos[self._geoms[thing][0]] = _OUT_OF_SIGHT

    def show_in_hand(self, thing: Thing, pose: Pose) -> None:
        """Shrunk and close to the lens, it neither fills the view nor pokes through a wall."""
        right, down, forward = pose.camera_axes.T
        facing = np.column_stack([-right, -forward, -down]) @ turn(0, -20) @ turn(2, 30)
        scale, hand = _HELD_SIZE / max(thing.size.max(), 0.2), pose.eye + pose.camera_axes @ _HAND
        change = facing @ thing.rotation.T
        for each in thing.family():
            centre = hand + scale * change @ (each.centre - thing.centre)
            self._draw(each, centre, change @ each.rotation, scale)

    def _draw(self, thing: Thing, centre: Array, rotation: Array, scale: float) -> None:
        ids, (centres, axes, sizes, _, _) = self._geoms[thing]
        present = thing.present(thing.form.solids)[:, None]
        placed = centre + scale * centres @ rotation.T
        self.data.geom_xpos[ids] = np.where(present, placed, _OUT_OF_SIGHT)
        self.data.geom_xmat[ids] = (rotation @ axes).reshape(-1, 9)
        self.model.geom_size[ids] = scale * sizes

    def relight(self, rng: np.random.Generator) -> None:
        """Turn, dim and tint the lights."""
        self.data.light_xdir[:] = self.data.light_xdir @ turn(2, rng.uniform(0, 360))
        self.model.light_diffuse[:] *= rng.uniform(0.6, 1.4, (self.model.nlight, 1))
        self.model.vis.headlight.ambient[:] *= rng.uniform(0.7, 1.1) * rng.uniform(0.9, 1.1, 3)

    def point_camera(self, pose: Pose) -> None:
        self.data.cam_xpos[0] = pose.eye
        self.data.cam_xmat[0] = (pose.camera_axes * (1, -1, -1)).ravel()

    def cast(self, origin: Array, direction: Array) -> Hit | None:
        geom = np.zeros(1, np.int32)
        distance = mujoco.mj_ray(self.model, self.data, origin, direction, None, 1, -1, geom)
        return None if distance < 0 else Hit(origin + distance * direction, self._owners[geom[0]])

    def in_sight(self, thing: Thing, point: Array, eyes: Array) -> NDArray[np.bool_]:
        """The eyes from which a look at `point`, inside `thing`, meets that thing first."""
        rays, count = eyes - point, len(eyes)
        geoms, distances = np.empty(count, np.int32), np.empty(count)
        farthest = float(np.linalg.norm(rays, axis=1).max())
        # MuJoCo applies its cutoff only to geoms that collide, and would try every one of ours.
        offsets = self.data.geom_xpos - point
        reach = farthest + self.model.geom_rbound + 0.01
        groups = self.model.geom_group
        groups[:] = np.einsum("ij,ij->i", offsets, offsets) > reach**2
        groups[self._geoms[thing][0]] = 1
        mujoco.mj_multiRay(
            self.model, self.data, point, rays.ravel(), _NEARBY, 1, -1,
            geoms, distances, count, farthest,
        )  # fmt: skip
        groups[:] = 0
        return np.asarray((distances < 0) | (distances > 1))


@cache
def _geoms(asset: Asset, solids: looks.Look) -> _Geoms:
    bounds = solids.in_metres(asset)
    halves = (bounds[:, 1] - bounds[:, 0]) / 2
    orders = np.array([_CYLINDER_AXES.get(part.shape, (0, 1, 2)) for part in solids.parts])
    sizes = np.take_along_axis(halves, orders, axis=1)
    for index, part in enumerate(solids.parts):
        if part.shape in _CYLINDER_AXES:
            sizes[index] = sizes[index, :2].min(), sizes[index, 2], 0
    axes = np.eye(3)[orders].transpose(0, 2, 1)
    colours = [looks.rgb(part.colour, asset.id) for part in solids.parts]
    xml = "".join(
        _geom_xml(_GEOM_TYPES.get(shape, "cylinder"), "glow" if "on" in states else "plain", size)
        for (shape, _, states), size in zip(solids.parts, sizes.tolist(), strict=True)
    )
    return _Geoms(bounds.mean(axis=1), axes, sizes, colours, xml)


def _geom_xml(kind: str, finish: str, size: Sequence[float]) -> str:
    x, y, z = (max(side, 1e-4) for side in size)
    return f'<geom type="{kind}" material="{finish}" size="{x:.5f} {y:.5f} {z:.5f}"/>'
