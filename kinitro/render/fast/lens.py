"""Projection, for cameras and for the lights that cast shadows.

A lens takes a point to (X, Y, W) and D. The point lands X/W, Y/W pixels from the centre of the
picture, y up. Its depth D/W is linear across the picture and is greater when nearer.
"""

from typing import TypeAlias

import mujoco

from kinitro.render.fast.native.kernels import inlined
from kinitro.render.fast.native.lanes import Lanes, bits, maximum, minimum, rint, where
from kinitro.render.fast.native.records import Record
from kinitro.render.fast.vectors import (
    HUGE,
    Affine,
    Lanes3,
    Vec3,
    Vec4,
    compose,
    cross,
    dot,
    evaluate,
    mix,
    pull_back,
    scale,
    subtract,
    transform,
)

Corners: TypeAlias = tuple[Lanes3, Lanes3, Lanes3]
Rectangle: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]
"""Left, right, bottom, top."""
Projection: TypeAlias = tuple[Affine, Vec4]
"""The rows for X, Y and W, then the row for D."""

_SUBPIXELS = 256.0
_MARGIN = 0.02
"""More than snapping and rounding can move a corner, in pixels."""


class Lens(Record):
    rows: Affine
    depth_row: Vec4
    near: float
    """The least W that is seen."""
    ceiling: Vec3
    """The greatest depth that is seen, as a plane over the picture."""
    floor: float
    """The least depth that is seen."""
    half_width: float
    bottom: float
    top: float
    """The picture's lower and upper edges, or those of the strip of it that is being drawn."""


def clip_distances(model: mujoco.MjModel) -> tuple[float, float]:
    lengths, extent = model.vis.map, model.stat.extent
    return lengths.znear * extent, lengths.zfar * extent


@inlined
def projection(lens: Lens, pose: Affine) -> Projection:
    return compose(lens.rows, pose), pull_back(lens.depth_row, pose)


@inlined
def transform_corners(matrix: Affine, corners: Corners) -> Corners:
    a, b, c = corners
    return transform(matrix, a), transform(matrix, b), transform(matrix, c)


@inlined
def on_plane(plane: Lanes3, x: Lanes, y: Lanes) -> Lanes:
    return plane[0] * x + plane[1] * y + plane[2]


@inlined
def _reach(row: tuple[Lanes, ...], extent: Lanes3) -> Lanes:
    return dot((abs(row[0]), abs(row[1]), abs(row[2])), extent)


@inlined
def _span(
    row: Vec4, w_row: Vec4, centre: Lanes3, extent: Lanes3, near: float
) -> tuple[Lanes, Lanes]:
    """The least and greatest row/W over the part of a box that lies beyond `near`."""
    w, w_reach, value = evaluate(w_row, centre), _reach(w_row, extent), evaluate(row, centre)
    closest, farthest = 1.0 / maximum(w - w_reach, near), 1.0 / maximum(w + w_reach, near)
    # Measuring from the box's own centre keeps the bounds tight towards the picture's sides.
    middle = where(w - w_reach > near, value / w, 0.0)
    reach = _reach(subtract(row[:3], scale(w_row[:3], middle)), extent)
    low, high = value - middle * w - reach, value - middle * w + reach
    low, high = minimum(low * closest, low * farthest), maximum(high * closest, high * farthest)
    return middle + low, middle + high


@inlined
def bound_boxes(
    lens: Lens, local: Projection, centre: Lanes3, extent: Lanes3
) -> tuple[Lanes, Rectangle, Lanes]:
    """Whether each box may be in the picture, the rectangle it may cover and its nearest depth."""
    rows, depth_row = local
    left, right = _span(rows[0], rows[2], centre, extent, lens.near)
    bottom, top = _span(rows[1], rows[2], centre, extent, lens.near)
    nearest = _span(depth_row, rows[2], centre, extent, lens.near)[1]
    area = crop(lens, (left - _MARGIN, right + _MARGIN, bottom - _MARGIN, top + _MARGIN))
    ahead = evaluate(rows[2], centre) + _reach(rows[2], extent) >= lens.near
    return ahead & is_filled(area), area, nearest + abs(nearest) * 1e-4


@inlined
def crop(lens: Lens, area: Rectangle) -> Rectangle:
    across, bottom, top = lens.half_width - 0.01, lens.bottom + 0.01, lens.top - 0.01
    left, right = maximum(area[0], -across), minimum(area[1], across)
    return left, right, maximum(area[2], bottom), minimum(area[3], top)


@inlined
def is_filled(area: Rectangle) -> Lanes:
    return (area[0] <= area[1]) & (area[2] <= area[3])


@inlined
def _to_picture(corner: Lanes3) -> Lanes3:
    """x and y, snapped as Mesa snaps them, and 1/W."""
    inverse = 1.0 / where(abs(corner[2]) < 1e-5, 1e-5, corner[2])
    x, y = rint(corner[0] * inverse * _SUBPIXELS), rint(corner[1] * inverse * _SUBPIXELS)
    return x * (1 / _SUBPIXELS), y * (1 / _SUBPIXELS), inverse


@inlined
def to_picture(corners: Corners) -> Corners:
    return _to_picture(corners[0]), _to_picture(corners[1]), _to_picture(corners[2])


@inlined
def _include(area: Rectangle, wanted: Lanes, x: Lanes, y: Lanes) -> Rectangle:
    return (
        where(wanted, minimum(x - _MARGIN, area[0]), area[0]),
        where(wanted, maximum(x + _MARGIN, area[1]), area[1]),
        where(wanted, minimum(y - _MARGIN, area[2]), area[2]),
        where(wanted, maximum(y + _MARGIN, area[3]), area[3]),
    )


@inlined
def _include_edge(area: Rectangle, start: Lanes3, end: Lanes3, near: float) -> Rectangle:
    """Takes in the edge's start if that is beyond `near`, and where it crosses `near`."""
    ahead, step = start[2] >= near, subtract(end, start)
    share = (near - start[2]) / step[2]
    x, y = (start[0] + share * step[0]) / near, (start[1] + share * step[1]) / near
    area = _include(area, ahead != (end[2] >= near), x, y)
    return _include(area, ahead, start[0] / start[2], start[1] / start[2])


@inlined
def bound_triangles(lens: Lens, corners: Corners, flat: Corners) -> tuple[Rectangle, Lanes]:
    """The rectangle that each triangle covers, and its greatest 1/W."""
    a, b, c = flat
    area = (
        minimum(minimum(a[0], b[0]), c[0]),
        maximum(maximum(a[0], b[0]), c[0]),
        minimum(minimum(a[1], b[1]), c[1]),
        maximum(maximum(a[1], b[1]), c[1]),
    )
    nearest = maximum(maximum(a[2], b[2]), c[2])
    a, b, c = corners
    cut = minimum(minimum(a[2], b[2]), c[2]) < lens.near
    if bits(cut):
        low, high = where(cut, HUGE, area[0]), where(cut, -HUGE, area[1])
        area = low, high, where(cut, HUGE, area[2]), where(cut, -HUGE, area[3])
        area = _include_edge(_include_edge(area, a, b, lens.near), b, c, lens.near)
        area = _include_edge(area, c, a, lens.near)
        nearest = where(cut, HUGE, nearest)
    return crop(lens, area), nearest


@inlined
def edge_values(xs: Lanes3, ys: Lanes3, x: Lanes, y: Lanes) -> Lanes3:
    """Twice the area between a point and the edge opposite each corner.

    Two triangles get exactly opposite values for an edge they share, so no sample falls between.
    """
    return cross((xs[0] - x, xs[1] - x, xs[2] - x), (ys[0] - y, ys[1] - y, ys[2] - y))


@inlined
def orient(flat: Corners) -> tuple[Lanes, Lanes3]:
    """A number that is positive for a triangle seen anticlockwise, and the signs that the edge
    values have inside such a one. Corners behind the lens flip signs, so nothing needs clipping."""
    a, b, c = flat
    signs = where(a[2] < 0.0, -1.0, 1.0), where(b[2] < 0.0, -1.0, 1.0), where(c[2] < 0.0, -1.0, 1.0)
    parity = signs[0] * signs[1] * signs[2]
    area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
    return area * parity, scale(signs, parity)


@inlined
def weight_planes(corners: Corners) -> Corners:
    """Planes over the picture for 1/W, and for the second and third corners' weights over W."""
    a = corners[0]
    to_b, to_c = subtract(corners[1], a), subtract(corners[2], a)
    normal = cross(to_b, to_c)
    factor = 1.0 / dot(normal, a)
    return scale(normal, factor), scale(cross(to_c, a), factor), scale(cross(a, to_b), factor)


@inlined
def depth_plane(depth_row: Vec4, points: Corners, corners: Corners) -> Lanes3:
    a, b, c = points
    rises = dot(depth_row, subtract(b, a)), dot(depth_row, subtract(c, a))
    return mix(weight_planes(corners), (evaluate(depth_row, a), rises[0], rises[1]))
