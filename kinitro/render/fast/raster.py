"""Finds which triangle each sample sees, skipping the parts and packs that cannot show."""

from typing import Any

from kinitro.render.fast.canvas import Canvas
from kinitro.render.fast.coverage import Target, draw_triangle, edge_slopes, edge_threshold
from kinitro.render.fast.lens import (
    Corners,
    Projection,
    Rectangle,
    bound_boxes,
    bound_triangles,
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
    spill,
    spill_each,
    sqrt,
    where,
)
from kinitro.render.fast.parts import TRIANGLE_BITS, Scene
from kinitro.render.fast.shapes import group_bounds, pack_corners, shape_box
from kinitro.render.fast.vectors import (
    HUGE,
    Lanes3,
    Vec3,
    dot,
    scale,
    subtract,
    untransform,
)
from kinitro.render.fast.view import (
    REFLECTION,
    is_drawn,
    is_transparent,
    is_underside,
    placement,
)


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
    dx, dy = edge_slopes(xs, ys, signs)
    thresholds = (
        edge_threshold(dx[0], dy[0]),
        edge_threshold(dx[1], dy[1]),
        edge_threshold(dx[2], dy[2]),
    )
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
        listed = draw_triangle(target, triangle, name + lane, pick(tiles, lane), listed)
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
