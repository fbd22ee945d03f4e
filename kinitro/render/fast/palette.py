"""Lights the corners of the triangles that fragments show, once however many fragments each has.

Results are kept in a small palette, which is refilled for each stretch of one part's fragments.
"""

from typing import TypeAlias

import numpy as np

from kinitro.render.fast.fragments import Fragments
from kinitro.render.fast.lens import Corners, transform_corners, weight_planes
from kinitro.render.fast.lights import Lights, illuminate
from kinitro.render.fast.native.kernels import inlined
from kinitro.render.fast.native.lanes import (
    LANES,
    Lanes,
    floats,
    gather_rows,
    lane_numbers,
    load,
    prefetch,
    scatter_rows,
    store,
)
from kinitro.render.fast.native.records import Floats, Ints, Record, aligned
from kinitro.render.fast.parts import HAZE, SKY, TRIANGLE_BITS, Part, Scene
from kinitro.render.fast.shapes import TRIANGLE_FLOATS
from kinitro.render.fast.vectors import (
    Affine,
    Lanes3,
    Vec3,
    add,
    clamp,
    inverse_transpose,
    multiply,
    normalise,
    rotate,
    scale,
    subtract,
)
from kinitro.render.fast.view import REFLECTION, View, placement

Vertices: TypeAlias = tuple[Corners, Corners, Corners]
"""For each corner: its point, its normal and the way to the eye, in the world."""

PLANES, COORDINATES, POINTS, COLOURS = 0, 1, 2, 3
"""A slot's entries: weight planes, then the corners' texture coordinates, places in the world, and
colours in each pass of lighting."""

_SLOTS, _RECENT, _STRETCH = 256, 1024, 4096


class Palette(Record):
    ids: Ints
    """Each slot's triangle."""
    recent: Ints
    """By an id's low bits, the slot that may hold it."""
    slots: Ints
    """For each fragment of the stretch."""
    values: Floats
    """[entry, slot, 16], of which nine are used."""


def new_palette(shadows: int) -> Palette:
    return Palette(
        ids=aligned(_SLOTS, np.int32),
        recent=aligned(_RECENT, np.int32),
        slots=aligned(_STRETCH, np.int32),
        values=aligned((COLOURS + shadows + 1) * _SLOTS * LANES, np.float32),
    )


@inlined
def read_entry(palette: Palette, entry: int, slots: Lanes) -> Corners:
    values = gather_rows(palette.values, (entry * _SLOTS + slots) * LANES)
    return values[:3], values[3:6], values[6:9]


@inlined
def _write_entry(palette: Palette, entry: int, slots: Lanes, corners: Corners) -> None:
    values = corners[0] + corners[1] + corners[2]
    scatter_rows(palette.values, (entry * _SLOTS + slots) * LANES, values)


@inlined
def _triangle_start(scene: Scene, part: Part, ids: Lanes) -> Lanes:
    first = scene.shapes.rows[part.shape].first_pack * LANES
    return (first + (ids & (1 << TRIANGLE_BITS) - 1)) * TRIANGLE_FLOATS


@inlined
def _fetch(scene: Scene, part: Part, ids: Lanes) -> tuple[Corners, Corners, Corners]:
    """The triangles' points, normals and texture coordinates."""
    starts = _triangle_start(scene, part, ids)
    ab, bc = (
        gather_rows(scene.shapes.triangles, starts),
        gather_rows(scene.shapes.triangles, starts + 8),
    )
    zero = floats(0.0)
    uvs = (ab[6], ab[7], zero), (ab[14], ab[15], zero), (bc[14], bc[15], zero)
    return (ab[:3], ab[8:11], bc[8:11]), (ab[3:6], ab[11:14], bc[11:14]), uvs


@inlined
def _texture_coordinates(scene: Scene, part: Part, point: Lanes3, uv: Lanes3) -> Lanes3:
    if part.has_uv:
        return uv
    if part.kind == SKY:
        return point[0], point[2], -point[1]
    offset = 0.0 if scene.textures.rows[part.texture].cube else -0.5
    return add(multiply(point, part.texture_scale), (offset, offset, offset))


@inlined
def _vertices(view: View, pose: Affine, points: Corners, normals: Corners) -> Vertices:
    turn, (a, b, c) = inverse_transpose(pose), points
    return (
        (a, normalise(rotate(turn, normals[0])), normalise(subtract(view.eye, a))),
        (b, normalise(rotate(turn, normals[1])), normalise(subtract(view.eye, b))),
        (c, normalise(rotate(turn, normals[2])), normalise(subtract(view.eye, c))),
    )


@inlined
def _saturate(colour: Lanes3) -> Lanes3:
    return clamp(colour[0], 0.0, 1.0), clamp(colour[1], 0.0, 1.0), clamp(colour[2], 0.0, 1.0)


@inlined
def _light_pass(
    lights: Lights,
    chosen: tuple[int, int],
    gaze: Vec3,
    material: tuple[Vec3, float, float],
    glow: float,
    vertices: Vertices,
) -> Corners:
    """The corners' colours under the lights from `chosen[0]` up to `chosen[1]`."""
    a = b = c = scale(material[0], floats(glow))
    for index in range(chosen[0], chosen[1]):
        light = lights.rows[index]
        a = add(a, illuminate(light, gaze, material, vertices[0]))
        b = add(b, illuminate(light, gaze, material, vertices[1]))
        c = add(c, illuminate(light, gaze, material, vertices[2]))
    return _saturate(a), _saturate(b), _saturate(c)


@inlined
def _fill_slots(
    scene: Scene, view: View, lights: Lights, shadows: int, palette: Palette, first: int
) -> None:
    part, slots = scene.parts[palette.ids[0] >> TRIANGLE_BITS], first + lane_numbers()
    pose = placement(scene, view, part)
    points, normals, uvs = _fetch(scene, part, load(palette.ids, first))
    world = transform_corners(pose, points)
    _write_entry(palette, PLANES, slots, weight_planes(transform_corners(view.lens.rows, world)))
    if part.texture >= 0 or part.kind == HAZE:
        coordinates = (
            _texture_coordinates(scene, part, points[0], uvs[0]),
            _texture_coordinates(scene, part, points[1], uvs[1]),
            _texture_coordinates(scene, part, points[2], uvs[2]),
        )
        _write_entry(palette, COORDINATES, slots, coordinates)
    if shadows:
        _write_entry(palette, POINTS, slots, world)

    tint = scene.parts[view.mirror].reflectance if view.purpose == REFLECTION else 1.0
    material = scale(part.colour, tint), part.specular, part.shininess
    vertices, is_lit = _vertices(view, pose, world, normals), part.kind < SKY
    # As in MuJoCo: a pass for each light that casts shadows, and one for all the others.
    for index in range(shadows + 1):
        is_base = index == shadows
        glow = (part.emission + lights.ambient if is_lit else 1.0) if is_base else 0.0
        chosen = index, (lights.count if is_base else index + 1) if is_lit else 0
        colours = _light_pass(lights, chosen, view.gaze, material, glow, vertices)
        _write_entry(palette, COLOURS + index, slots, colours)


@inlined
def fill_palette(
    scene: Scene,
    view: View,
    lights: Lights,
    fragments: Fragments,
    span: tuple[int, int],
    palette: Palette,
) -> int:
    """Serves a stretch of fragments from the start of `span`, and returns how many."""
    start, end = span
    index, count, used = fragments.ids[start] >> TRIANGLE_BITS, 0, 0
    while count < min(end - start, _STRETCH):
        name = fragments.ids[start + count]
        slot = palette.recent[name & _RECENT - 1]
        if slot >= used or palette.ids[slot] != name:
            if used == _SLOTS or name >> TRIANGLE_BITS != index:
                break
            slot = palette.recent[name & _RECENT - 1] = used
            palette.ids[used] = name
            used += 1
            triangle = _triangle_start(scene, scene.parts[index], name)
            prefetch(scene.shapes.triangles, triangle)
            prefetch(scene.shapes.triangles, triangle + TRIANGLE_FLOATS - 1)
        palette.slots[count] = slot
        count += 1
    # Spare lanes must read a real triangle.
    store(palette.ids, used, palette.ids[0])
    store(palette.slots, count, 0)
    for first in range(0, used, LANES):
        _fill_slots(scene, view, lights, fragments.shadows, palette, first)
    return count
