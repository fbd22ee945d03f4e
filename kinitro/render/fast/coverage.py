"""Finds the samples that one triangle covers, and those of them that it wins.

The nearest wins, and of equal depths the greater id, so the order of drawing never matters.
"""

from typing import TypeAlias

from kinitro.render.fast.canvas import TOUCHED, Canvas, sample_positions
from kinitro.render.fast.fragments import Fragments, make_spot
from kinitro.render.fast.lens import (
    edge_values,
    on_plane,
)
from kinitro.render.fast.native.kernels import inlined
from kinitro.render.fast.native.lanes import (
    LANES,
    Lanes,
    bits,
    first_bit,
    ints,
    lane_numbers,
    load,
    minimum,
    reinterpret,
    store,
    where,
)
from kinitro.render.fast.native.records import Record
from kinitro.render.fast.vectors import (
    HUGE,
    Lanes3,
    add,
    least,
    multiply,
    scale,
    subtract,
)
from kinitro.render.fast.view import (
    View,
)

Triangle: TypeAlias = tuple[Lanes3, Lanes3, Lanes3, Lanes3, Lanes3, Lanes]
"""Corners' x, corners' y, edges' signs, edges' thresholds, the depth plane, the nearest depth."""

_WIDE = 4
"""From this many tiles across, it pays to find which of a row's tiles a triangle can reach."""


class Target(Record):
    viewpoint: View
    canvas: Canvas
    found: Fragments
    """Where transparent fragments are listed."""


@inlined
def edge_slopes(xs: Lanes3, ys: Lanes3, signs: Lanes3) -> tuple[Lanes3, Lanes3]:
    """How each signed edge value grows with x and with y."""
    along_x = multiply((ys[1] - ys[2], ys[2] - ys[0], ys[0] - ys[1]), signs)
    return along_x, multiply((xs[2] - xs[1], xs[0] - xs[2], xs[1] - xs[0]), signs)


@inlined
def edge_threshold(along_x: Lanes, along_y: Lanes) -> Lanes:
    """A sample exactly on an edge belongs to the triangle to its right, or else above it."""
    return where((along_x > 0.0) | ((along_x == 0.0) & (along_y > 0.0)), 0.0, 1 / HUGE)


@inlined
def _reachable_tiles(canvas: Canvas, triangle: Triangle, column: int, row: int) -> tuple[int, int]:
    """Of the sixteen tiles from `column` on, a bit for each that no edge rules out, and for each
    that lies inside them all."""
    xs, ys, signs, size = triangle[0], triangle[1], triangle[2], canvas.tile_size
    x = (column + lane_numbers() + 0.5) * size + canvas.left
    y = (row + ints(0) + 0.5) * size + canvas.bottom
    values, (dx, dy) = multiply(edge_values(xs, ys, x, y), signs), edge_slopes(xs, ys, signs)
    slack = abs(dx[0]) + abs(dy[0]), abs(dx[1]) + abs(dy[1]), abs(dx[2]) + abs(dy[2])
    slack = scale(slack, 0.5 * size)
    return bits(least(add(values, slack)) >= 0.0), bits(least(subtract(values, slack)) > 0.0)


@inlined
def _draw_tile(
    target: Target, triangle: Triangle, name: int, place: tuple[int, int], inside: bool, listed: int
) -> int:
    """Draws an opaque triangle if `listed` is negative. Otherwise appends a transparent one's
    fragments to the `listed` so far, counting those for which there is no room too."""
    canvas, (column, row) = target.canvas, place
    xs, ys, signs, thresholds, plane, nearest = triangle
    x, y = sample_positions(canvas, column, row)
    depth = minimum(on_plane(plane, x, y), nearest)
    margin = on_plane(target.viewpoint.lens.ceiling, x, y) - depth
    if not inside:
        edges = subtract(multiply(edge_values(xs, ys, x, y), signs), thresholds)
        margin = minimum(margin, least(edges))
    tile = row * canvas.columns + column
    depths, ids = load(canvas.live.depth, tile * LANES), load(canvas.live.ids, tile * LANES)
    # Positive floats sort as their bits do. Joining several conditions is slow before AVX-512.
    rank = reinterpret(where(margin >= 0.0, depth, 0.0)) + ints((ids < name) | (listed >= 0))
    won = rank > reinterpret(depths)
    canvas.ages[tile] = TOUCHED
    if listed < 0:
        store(canvas.live.depth, tile * LANES, where(won, depth, depths))
        store(canvas.live.ids, tile * LANES, where(won, name, ids))
        return listed
    for quarter in range(4):
        covered = bits(won) >> 4 * quarter & 15
        if listed < target.found.capacity:
            target.found.spots[listed] = make_spot(column, row, quarter, covered)
            target.found.ids[listed] = name
        listed += covered != 0
    return listed


@inlined
def _draw_tiles(
    target: Target,
    triangle: Triangle,
    name: int,
    run: tuple[int, int, int],
    inside: bool,
    listed: int,
) -> int:
    """`run` is a column, a row, and a bit for each tile from there on that is to be drawn."""
    column, row, remaining = run
    while remaining:
        place = column + first_bit(remaining), row
        listed = _draw_tile(target, triangle, name, place, inside, listed)
        remaining &= remaining - 1
    return listed


@inlined
def draw_triangle(
    target: Target, triangle: Triangle, name: int, tiles: tuple[int, int, int, int], listed: int
) -> int:
    left, right, bottom, top = tiles
    if left == right and bottom == top:
        return _draw_tile(target, triangle, name, (left, bottom), False, listed)
    for row in range(bottom, top + 1):
        for start in range(left, right + 1, LANES):
            todo = (2 << min(right - start, LANES - 1)) - 1
            if right - left >= _WIDE:
                reached, inside = _reachable_tiles(target.canvas, triangle, start, row)
                run = start, row, todo & inside
                listed = _draw_tiles(target, triangle, name, run, True, listed)
                todo &= reached & ~inside
            listed = _draw_tiles(target, triangle, name, (start, row, todo), False, listed)
    return listed
