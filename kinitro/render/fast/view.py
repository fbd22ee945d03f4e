"""What a camera, or its image in the mirror, makes of the scene's parts."""

import math

import mujoco

from kinitro.render.base import RendererError
from kinitro.render.fast.lens import Lens, clip_distances
from kinitro.render.fast.native.kernels import inlined, kernel
from kinitro.render.fast.native.records import Floats, Ints, Record
from kinitro.render.fast.parts import BOX, HAZE, PLANE, SKY, Part, Scene
from kinitro.render.fast.support import label, refuse
from kinitro.render.fast.vectors import (
    HUGE,
    Affine,
    Vec3,
    add,
    column,
    compose,
    dot,
    from_columns,
    inverse_transpose,
    mix,
    row_through,
    scale,
    subtract,
    transform,
)

# What a view is for.
COLOUR, REFLECTION, DEPTH = 0, 1, 2

_OPAQUE = 0.995
_SKY_SHARE = 0.7
"""The sky's radius as a share of the far distance."""


class View(Record):
    purpose: int
    lens: Lens
    far: float
    head: Vec3
    """Where the camera is."""
    gaze: Vec3
    eye: Vec3
    """Where this view looks from: `head`, or its mirror image."""
    mirror: int
    """In a reflection, the part that reflects."""
    order: Ints
    """The parts, sorted by `distances`."""
    distances: Floats


def camera_state(model: mujoco.MjModel, data: mujoco.MjData, camera: int) -> tuple[float, ...]:
    """Every number that `aim` depends on."""
    if not 0 <= camera < model.ncam:
        raise RendererError(f"no camera {camera}: the model has {model.ncam}")
    if model.cam_orthographic[camera]:
        refuse(f"orthographic cameras ({label(model, 'camera', camera)})")
    return (
        *data.cam_xpos[camera].tolist(),
        *data.cam_xmat[camera].tolist(),
        *model.cam_intrinsic[camera].tolist(),
        *model.cam_sensorsize[camera].tolist(),
        model.cam_fovy.item(camera),
        *clip_distances(model),
    )


def aim(view: View, state: tuple[float, ...], width: int, height: int) -> None:
    head, axes = (state[0], state[1], state[2]), state[3:12]
    focal_x, focal_y, shift_x, shift_y, sensor_x, sensor_y, fovy, near, far = state[12:]
    if not (math.isfinite(sum(state)) and 0 < near < far and 0 < fovy < 180):
        raise RendererError("a camera's pose, field of view or clipping distances are not valid")
    right, up, back = ((axes[k], axes[3 + k], axes[6 + k]) for k in range(3))
    gaze = scale(back, -1.0)
    if sensor_y:
        x = scale(mix((right, up, gaze), (focal_x, 0, -shift_x)), width / sensor_x)
        y = scale(mix((right, up, gaze), (0, focal_y, -shift_y)), height / sensor_y)
    else:
        focal = height / 2 / math.tan(math.radians(fovy / 2))
        x, y = scale(right, focal), scale(up, focal)
    rows = row_through(x, head), row_through(y, head), row_through(gaze, head)
    view.lens.update(rows=rows, near=near, ceiling=(0, 0, 1 / near), floor=1 / far)
    view.update(far=far, head=head, gaze=gaze, eye=head)


@inlined
def _elevation(part: Part, view: View) -> float:
    return float(dot(subtract(view.head, part.centre), column(part.pose, 2)))


@inlined
def is_underside(part: Part, view: View) -> bool:
    """MuJoCo shows a plane from below too, but faintly."""
    return part.kind == PLANE and _elevation(part, view) < 0


@inlined
def is_transparent(part: Part, view: View) -> bool:
    return view.purpose != DEPTH and (part.alpha < _OPAQUE or is_underside(part, view))


@inlined
def _ground(scene: Scene) -> int:
    """The first plane that is endless both ways, or -1."""
    for index in range(scene.items):
        part = scene.parts[index]
        if part.shown and part.strides[0] > 0 and part.strides[1] > 0:
            return index
    return -1


@inlined
def is_drawn(scene: Scene, view: View, index: int) -> bool:
    part = scene.parts[index]
    if part.kind == HAZE:
        ground = _ground(scene)
        return view.purpose == COLOUR and ground >= 0 and _elevation(scene.parts[ground], view) > 0
    if part.kind == SKY:
        return view.purpose == COLOUR
    return part.shown != 0 and not (view.purpose == REFLECTION and index == view.mirror)


@inlined
def _follow(axis: Vec3, offset: Vec3, stride: float) -> Vec3:
    distance = stride * math.floor(dot(offset, axis) / stride + 0.5) if stride > 0 else 0.0
    return scale(axis, distance)


@inlined
def placement(scene: Scene, view: View, part: Part) -> Affine:
    """A part's pose in this view: the sky, the haze and endless planes go with the camera."""
    radius = view.far * _SKY_SHARE
    if part.kind == SKY:
        return from_columns((radius, 0.0, 0.0), (0.0, radius, 0.0), (0.0, 0.0, radius), view.head)
    basis = scene.parts[_ground(scene)] if part.kind == HAZE else part
    x, y, z = column(basis.pose, 0), column(basis.pose, 1), column(basis.pose, 2)
    if part.kind == HAZE:
        rise = scale(z, _elevation(basis, view))
        return from_columns(scale(x, radius), scale(y, radius), rise, subtract(view.head, rise))
    offset = subtract(view.head, part.centre)
    shift = add(_follow(x, offset, part.strides[0]), _follow(y, offset, part.strides[1]))
    return from_columns(x, y, z, add(column(part.pose, 3), shift))


@inlined
def _sort_key(part: Part, view: View) -> float:
    if part.kind == HAZE:
        return -HUGE
    if part.kind == PLANE or part.kind == SKY:
        return HUGE
    offset = subtract(part.centre, view.head)
    return math.sqrt(dot(offset, offset)) - part.radius


@kernel
def _measure_parts(scene: Scene, view: View) -> int:
    transparent = 0
    for index in range(scene.count):
        view.distances[index] = _sort_key(scene.parts[index], view)
        transparent += is_transparent(scene.parts[index], view) and is_drawn(scene, view, index)
    return transparent


def sort_parts(scene: Scene, view: View) -> int:
    """Sorts near to far, as MuJoCo sorts transparent parts. Returns how many of those there are."""
    transparent = _measure_parts(scene, view)
    view.order[:] = view.distances.argsort(kind="stable")
    return transparent


@inlined
def _first_reflective(scene: Scene, view: View) -> int:
    for index in range(scene.items):
        part = scene.parts[index]
        flat = part.kind == PLANE or part.kind == BOX
        if part.shown and flat and part.reflectance > 0 and not is_transparent(part, view):
            return index
    return scene.count


@kernel
def aim_reflection(scene: Scene, view: View, reflected: View) -> int:
    """Returns the mirror, or `scene.count` if none is seen. MuJoCo allows one: a plane, or the
    top of a box."""
    index = _first_reflective(scene, view)
    if index == scene.count:
        return index
    part = scene.parts[index]
    up = column(part.pose, 2)
    normal = scale(up, 1.0 / math.sqrt(dot(up, up)))
    origin = add(part.centre, up) if part.kind == BOX else part.centre
    elevation = dot(subtract(view.head, origin), normal)
    if not elevation > 0:
        return scene.count
    flip = from_columns(
        subtract((1.0, 0.0, 0.0), scale(normal, 2 * normal[0])),
        subtract((0.0, 1.0, 0.0), scale(normal, 2 * normal[1])),
        subtract((0.0, 0.0, 1.0), scale(normal, 2 * normal[2])),
        scale(normal, 2 * dot(normal, origin)),
    )
    rays = inverse_transpose(view.lens.rows)
    slopes = dot(rays[0], normal), dot(rays[1], normal), dot(rays[2], normal)
    reflected.lens.rows = compose(view.lens.rows, flip)
    reflected.lens.near, reflected.lens.floor = view.lens.near, view.lens.floor
    reflected.lens.ceiling = scale(slopes, -1.0 / elevation)
    reflected.far, reflected.head, reflected.gaze = view.far, view.head, view.gaze
    reflected.eye, reflected.mirror = transform(flip, view.head), index
    return index
