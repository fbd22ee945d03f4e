"""Finds which triangle each sample sees.

The nearest wins, and of equal depths the greater id, so the order of drawing never matters.
"""

from typing import Any, TypeAlias

from kinitro.render.fast.canvas import TOUCHED, Canvas, sample_positions
from kinitro.render.fast.fragments import Fragments, make_spot
from kinitro.render.fast.lens import (
    Corners,
    Projection,
    Rectangle,
    bound_boxes,
    bound_triangles,
    edge_values,
    on_plane,
    orient,
    projection,
    to_picture,
    transform_corners,
    weight_planes,
)
from kinitro.render.fast.native.kernels import inlined, kernel
from kinitro.render.fast.native.lanes import (
    LANES,
    Lanes,
    bits,
    ceil,
    first_bit,
    floor,
    ints,
    lane_numbers,
    load,
    maximum,
    minimum,
    pick,
    reinterpret,
    spill,
    spill_each,
    sqrt,
    store,
    where,
)
from kinitro.render.fast.native.records import Record
from kinitro.render.fast.parts import TRIANGLE_BITS, Scene
from kinitro.render.fast.shapes import group_bounds, pack_corners, shape_box
from kinitro.render.fast.vectors import (
    HUGE,
    Lanes3,
    Vec3,
    add,
    dot,
    least,
    multiply,
    scale,
    subtract,
    untransform,
)
from kinitro.render.fast.view import (
    REFLECTION,
    View,
    is_drawn,
    is_transparent,
    is_underside,
    placement,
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
def _spill_tiles(area: Rectangle, factor: float) -> Any:
    left, right, bottom, top = area
    return spill_each(
        (ints(left * factor), ints(right * factor), ints(bottom * factor), ints(top * factor))
    )


@inlined
def _from_corner(canvas: Canvas, area: Rectangle, factor: float) -> Rectangle:
    left, right = (area[0] - canvas.left) * factor, (area[1] - canvas.left) * factor
    return left, right, (area[2] - canvas.bottom) * factor, (area[3] - canvas.bottom) * factor


@inlined
def _is_hidden(canvas: Canvas, tiles: tuple[int, int, int, int], nearest: float) -> bool:
    for row in range(tiles[2], tiles[3] + 1):
        for tile in range(row * canvas.columns + tiles[0], row * canvas.columns + tiles[1] + 1):
            if bits(load(canvas.live.depth, tile * LANES) <= nearest):
                return False
    return True


@inlined
def _sampled_quarters(canvas: Canvas, area: Rectangle) -> Rectangle:
    """The quarter tiles that have a sample in the rectangle. For most triangles there are none."""
    factor = 2.0 / canvas.tile_size
    left, right, bottom, top = _from_corner(canvas, area, factor)
    found = left + HUGE, right - HUGE, bottom + HUGE, top - HUGE
    for sample in range(4):
        x, y = canvas.sample_x[sample] * factor, canvas.sample_y[sample] * factor
        x0, x1, y0, y1 = ceil(left - x), floor(right - x), ceil(bottom - y), floor(top - y)
        hit = (x0 <= x1) & (y0 <= y1)
        found = (
            where(hit, minimum(x0, found[0]), found[0]),
            where(hit, maximum(x1, found[1]), found[1]),
            where(hit, minimum(y0, found[2]), found[2]),
            where(hit, maximum(y1, found[3]), found[3]),
        )
    return found


@inlined
def _edge_slopes(xs: Lanes3, ys: Lanes3, signs: Lanes3) -> tuple[Lanes3, Lanes3]:
    """How each signed edge value grows with x and with y."""
    along_x = multiply((ys[1] - ys[2], ys[2] - ys[0], ys[0] - ys[1]), signs)
    return along_x, multiply((xs[2] - xs[1], xs[0] - xs[2], xs[1] - xs[0]), signs)


@inlined
def _threshold(along_x: Lanes, along_y: Lanes) -> Lanes:
    """A sample exactly on an edge belongs to the triangle to its right, or else above it."""
    return where((along_x > 0.0) | ((along_x == 0.0) & (along_y > 0.0)), 0.0, 1 / HUGE)


@inlined
def _reachable_tiles(canvas: Canvas, triangle: Triangle, column: int, row: int) -> tuple[int, int]:
    """Of the sixteen tiles from `column` on, a bit for each that no edge rules out, and for each
    that lies inside them all."""
    xs, ys, signs, size = triangle[0], triangle[1], triangle[2], canvas.tile_size
    x = (column + lane_numbers() + 0.5) * size + canvas.left
    y = (row + ints(0) + 0.5) * size + canvas.bottom
    values, (dx, dy) = multiply(edge_values(xs, ys, x, y), signs), _edge_slopes(xs, ys, signs)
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
def _draw_triangle(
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


@inlined
def _draw_pack(target: Target, corners: Corners, facing: float, name: int, listed: int) -> int:
    flat = to_picture(corners)
    turn, signs = orient(flat)
    area, nearest = bound_triangles(target.viewpoint.lens, corners, flat)
    quarters = _sampled_quarters(target.canvas, area)
    remaining = bits((turn * facing > 0.0) & (quarters[0] <= quarters[1]))
    if not remaining:
        return listed
    xs, ys = (flat[0][0], flat[1][0], flat[2][0]), (flat[0][1], flat[1][1], flat[2][1])
    signs = scale(signs, facing)
    dx, dy = _edge_slopes(xs, ys, signs)
    thresholds = _threshold(dx[0], dy[0]), _threshold(dx[1], dy[1]), _threshold(dx[2], dy[2])
    all_x, all_y, all_signs = spill_each(xs), spill_each(ys), spill_each(signs)
    all_thresholds, planes = spill_each(thresholds), spill_each(weight_planes(corners)[0])
    all_nearest, tiles = spill(nearest), _spill_tiles(quarters, 0.5)
    while remaining:
        lane = first_bit(remaining)
        remaining &= remaining - 1
        triangle = (
            pick(all_x, lane),
            pick(all_y, lane),
            pick(all_signs, lane),
            pick(all_thresholds, lane),
            pick(planes, lane),
            all_nearest[lane],
        )
        listed = _draw_triangle(target, triangle, name + lane, pick(tiles, lane), listed)
    return listed


@inlined
def _faces_away(eye: Vec3, centre: Lanes3, extent: Lanes3, normal: Lanes3, spread: Lanes) -> Lanes:
    sight = subtract(centre, eye)
    radius = sqrt(dot(extent, extent))
    return dot(sight, normal) > spread * (sqrt(dot(sight, sight)) + radius) + radius


@inlined
def _box_tiles(
    target: Target, local: Projection, centre: Lanes3, extent: Lanes3
) -> tuple[Lanes, Any, Any]:
    seen, area, nearest = bound_boxes(target.viewpoint.lens, local, centre, extent)
    tiles = _spill_tiles(_from_corner(target.canvas, area, 1.0), 1.0 / target.canvas.tile_size)
    return seen, tiles, spill(nearest)


@inlined
def _draw_part(scene: Scene, target: Target, index: int, listed: int) -> int:
    view, canvas, part = target.viewpoint, target.canvas, scene.parts[index]
    shape, pose = scene.shapes.rows[part.shape], placement(scene, view, part)
    local = projection(view.lens, pose)
    centre, extent = shape_box(shape)
    seen, tiles, nearest = _box_tiles(target, local, centre, extent)
    if not bits(seen) or _is_hidden(canvas, pick(tiles, 0), nearest[0]):
        return listed
    eye, side = untransform(pose, view.eye), -1.0 if is_underside(part, view) else 1.0
    facing = -side if view.purpose == REFLECTION else side
    for group in range(0, shape.packs, LANES):
        centre, extent, normal, spread = group_bounds(scene.shapes, shape.first_pack + group)
        seen, tiles, nearest = _box_tiles(target, local, centre, extent)
        seen &= ~_faces_away(eye, centre, extent, scale(normal, side), spread)
        remaining = bits(seen & (lane_numbers() < shape.packs - group))
        while remaining:
            lane = first_bit(remaining)
            remaining &= remaining - 1
            if not _is_hidden(canvas, pick(tiles, lane), nearest[lane]):
                points = pack_corners(scene.shapes, shape.first_pack + group + lane)
                name = index << TRIANGLE_BITS | (group + lane) * LANES
                listed = _draw_pack(
                    target, transform_corners(local[0], points), facing, name, listed
                )
    return listed


@kernel
def draw_opaque(scene: Scene, target: Target, layers: int) -> None:
    view = target.viewpoint
    for position in range(scene.count):
        index = view.order[position]
        wanted = scene.layers[index] & layers and not is_transparent(scene.parts[index], view)
        if wanted and is_drawn(scene, view, index):
            _draw_part(scene, target, index, -1)


@kernel
def list_transparent(scene: Scene, target: Target) -> int:
    """Lists fragments near to far. If the count returned exceeds the room, call again with more."""
    view, listed = target.viewpoint, 0
    for position in range(scene.count):
        index = view.order[position]
        if is_transparent(scene.parts[index], view) and is_drawn(scene, view, index):
            listed = _draw_part(scene, target, index, listed)
    return listed
