"""A knife cuts where it is put, and the food parts once the edge has gone through.

When the edge bites, the food is split along the blade's plane into two hulls of one body, a slit
apart. A core in the slit yields to the edge only under the food's toughness. When the core reaches
the bottom, the hulls become two bodies. If the blade leaves first, the slit closes.
"""

import math
from dataclasses import replace
from enum import IntEnum

import mujoco
import numpy as np
from items import BLADE, BLADE_THICKNESS, BOLSTER, FOODS, Colour, Item, Part
from meshes import Mesh, section
from rotations import about_z
from world import CORE, World

_UPRIGHT = math.cos(math.radians(25))
_SMALLEST_PIECE = 0.25
"""Of the food's length across the blade."""
_SLIT = BLADE_THICKNESS + 0.002
_THROUGH = 0.006
"""How near to the food's underside the edge must come."""
_OVERHANG = 0.01
"""How much of the food may lie beyond either end of the edge."""
_UNYIELDING = 1000.0
_CORE = (0.008, 0.008, 0.02)
_WITHDRAWN = 0.006
_APPLE_FLESH = (0.96, 0.92, 0.72)


class Progress(IntEnum):
    WHOLE = 0
    BITTEN = 1
    PARTED = 2


class Cutter:
    """Parts one food an episode."""

    def __init__(self, world: World, knife: int) -> None:
        self._world, self._knife = world, knife
        self.progress = Progress.WHOLE
        self.pieces: tuple[int, ...] = ()
        """The food's index from when it is bitten, then the second piece's too."""

    def follow(self) -> None:
        """Call after each step of the physics."""
        world = self._world
        if self.progress == Progress.WHOLE and self._wielded():
            for food, force in self._pressed().items():
                if force >= world.physics.toughness and self._bite(food):
                    return
        elif self.progress == Progress.BITTEN:
            cutting = self._wielded() and self._spans(self.pieces[0], self._section)
            friction = world.physics.toughness if cutting else _UNYIELDING
            world.model.joint(CORE).frictionloss = friction
            if cutting and world.data.joint(CORE).qpos[0] >= self._depth:
                self._part()
            elif self._has_left():
                self._close()

    def _wielded(self) -> bool:
        return self._knife in self._world.held and self._world.axes(self._knife)[2, 2] > _UPRIGHT

    def _pressed(self) -> dict[int, float]:
        """The force with which the edge, and not the flat of the blade, bears on each food."""
        world, data = self._world, self._world.data
        wrench = np.empty(6)
        forces: dict[int, float] = {}
        contacts, sides = (data.contact.geom == world.model.geom("edge").id).nonzero()
        for contact, side in zip(contacts.tolist(), sides.tolist(), strict=True):
            item = world.owners[data.contact.geom[contact, 1 - side]]
            # A contact's normal points from its first geom to its second.
            down = (2 * side - 1) * data.contact.frame[contact, :3] @ world.axes(self._knife)[:, 2]
            if item >= 0 and world.items[item].kind in FOODS and down > 0.7:
                mujoco.mj_contactForce(world.model, data, contact, wrench)
                forces[item] = forces.get(item, 0) + wrench[0] * down
        return forces

    def _spans(self, food: int, outline: Mesh) -> bool:
        """Whether the edge reaches across an outline in the food's frame. A stab does not."""
        world = self._world
        points = outline.vertices @ world.axes(food).T + world.position(food)
        along = (points - world.position(self._knife)) @ world.axes(self._knife)[:, 0] - BOLSTER
        return bool(along.min() > -_OVERHANG and along.max() < BLADE + _OVERHANG)

    def _has_left(self) -> bool:
        """Whether the edge, where it passes the food, is above or beside the slit."""
        world, [food] = self._world, self.pieces
        along, _, up = world.axes(self._knife).T
        edge = world.position(self._knife) - up * world.items[self._knife].half_size[2]
        edge -= world.position(food)
        across, _, height = (edge - along * (edge @ along)) @ world.axes(food)
        return bool(max(abs(across), height - self._section.vertices[:, 2].max()) > _WITHDRAWN)

    def _close(self) -> None:
        world, [index] = self._world, self.pieces
        whole, origin, axes = self._whole, world.position(index), world.axes(index)
        position, axes = origin + axes @ whole.position, axes @ whole.axes
        world.reshape({index: replace(whole, position=position, axes=axes)})
        self.progress, self.pieces = Progress.WHOLE, ()

    def _bite(self, index: int) -> bool:
        world = self._world
        food, centre, turned = world.items[index], world.position(index), world.axes(index)
        # The cut's frame: x across the blade, y along it, and the origin in its plane.
        axes = world.axes(self._knife) @ about_z(-math.pi / 2)
        origin = centre - axes[:, 0] * ((centre - world.position(self._knife)) @ axes[:, 0])
        turn, shift = axes.T @ turned, axes.T @ (centre - origin)
        flesh, *trimmings = (
            replace(part, position=tuple(turn @ part.position + shift), axes=turn @ part.axes)
            for part in food.parts
        )
        assert isinstance(flesh.shape, Mesh)
        whole = Mesh(flesh.points, flesh.shape.faces)
        across = whole.vertices[:, 0]
        if min(-across.min(), across.max()) < _SMALLEST_PIECE * np.ptp(across):
            return False
        outline = section(whole, 0)
        if not self._spans(index, Mesh((outline - shift) @ turn)):
            return False
        self._whole = replace(food, position=shift, axes=turn)
        self._halves = [
            (
                *_half(flesh, whole, side, _inside_colour(food)),
                *(part for part in trimmings if (part.position[0] > 0) == (side > 0)),
            )
            for side in (-1, 1)
        ]
        knife = world.items[self._knife]
        edge = (world.position(self._knife) - origin) @ axes[:, 2] - knife.half_size[2]
        middle = (outline[:, 1].min() + outline[:, 1].max()) / 2
        core = Part(_CORE, None, (0, middle, edge - _CORE[2]), name=CORE)
        self._section, self._depth = Mesh(outline), edge - outline[:, 2].min() - _THROUGH
        parts = (*self._halves[0], *self._halves[1], core)
        world.reshape({index: replace(food, parts=parts, position=origin, axes=axes)})
        world.model.joint(CORE).frictionloss = world.physics.toughness
        self.progress, self.pieces = Progress.BITTEN, (index,)
        return True

    def _part(self) -> None:
        world, [index] = self._world, self.pieces
        origin, axes = world.position(index), world.axes(index)
        self.progress, self.pieces = Progress.PARTED, (index, len(world.items))
        pieces: dict[int, Item] = {}
        for piece, parts in zip(self.pieces, self._halves, strict=True):
            centre = (parts[0].points.min(axis=0) + parts[0].points.max(axis=0)) / 2
            pieces[piece] = replace(
                world.items[index],
                parts=tuple(replace(p, position=tuple(p.position - centre)) for p in parts),
                position=origin + axes @ centre,
                axes=axes,
            )
        world.reshape(pieces)


def _inside_colour(food: Item) -> Colour:
    red, green, blue = (0.3 + 0.7 * value for value in food.parts[0].colour or ())
    return _APPLE_FLESH if food.kind == "apple" else (red, green, blue)


def _half(flesh: Part, whole: Mesh, side: int, inside: Colour) -> tuple[Part, Part]:
    """The hull on one side of the slit, and the cut face that is drawn on it."""
    face = section(whole, side * _SLIT / 2)
    beyond = whole.vertices[side * whole.vertices[:, 0] > _SLIT / 2 + 0.0005]
    middle = face.mean(axis=0)
    within_the_skin = middle + 0.94 * (face - middle)
    skin_deep = np.array([0.0004, 0, 0])
    return (
        Part(Mesh(np.vstack([beyond, face])), flesh.colour, density=flesh.density),
        Part(Mesh(np.vstack([within_the_skin - skin_deep, within_the_skin + skin_deep])), inside),
    )
