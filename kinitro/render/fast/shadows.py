"""MuJoCo's shadow map, evaluated only at the texels that fragments look up.

Each pack of triangles visits the lookups under it, and tests one against all its triangles at once.
"""

from kinitro.render.fast.lens import (
    Corners,
    Lens,
    Projection,
    Rectangle,
    bound_boxes,
    bound_triangles,
    depth_plane,
    edge_values,
    is_filled,
    on_plane,
    orient,
    projection,
    to_picture,
    transform_corners,
)
from kinitro.render.fast.lights import Lights
from kinitro.render.fast.lookups import CLOSED, Lookups, cells_under
from kinitro.render.fast.native.kernels import inlined, kernel
from kinitro.render.fast.native.lanes import (
    LANES,
    Lanes,
    bits,
    first_bit,
    highest,
    lane_numbers,
    load,
    lowest,
    maximum,
    minimum,
    pick,
    spill,
    spill_each,
    store,
    where,
)
from kinitro.render.fast.parts import Scene
from kinitro.render.fast.shapes import group_bounds, pack_corners, shape_box
from kinitro.render.fast.vectors import (
    HUGE,
    Lanes3,
    Vec3,
    Vec4,
    clamp,
    dot,
    evaluate,
    least,
    multiply,
    scale,
)

_SLOPE_BIAS = 1.5
"""MuJoCo pushes each caster away from the light by this many texels' worth of its slope."""


@inlined
def _within(grid: Lookups, at: int, area: Rectangle, nearest: Lanes) -> Lanes:
    x, y = load(grid.x, at), load(grid.y, at)
    margin = minimum(minimum(x - area[0], area[1] - x), minimum(y - area[2], area[3] - y))
    return (margin >= 0.0) & (load(grid.depths, at) < nearest)


@inlined
def _list_nearby(grid: Lookups, cells: Rectangle, area: Rectangle, nearest: float) -> int:
    """A run may stray into other cells. Testing a lookup twice does no harm."""
    width, count = grid.window[1] - grid.window[0] + 1, 0
    for row in range(cells[2], cells[3] + 1):
        end = grid.starts[row * width + cells[1] + 1]
        for at in range(grid.starts[row * width + cells[0]], end, LANES):
            grid.nearby[count] = at
            count += bits(_within(grid, at, area, nearest)) != 0
    return count


@inlined
def _roof(depth_row: Vec4, points: Corners, flat: Corners, slopes: Lanes3, bias: Lanes) -> Vec3:
    """A plane, parallel to the pack's first triangle, that none of its triangles rises above."""
    tilt = spill(clamp(slopes[0], -1.0, 1.0))[0], spill(clamp(slopes[1], -1.0, 1.0))[0], 0.0
    a = evaluate(depth_row, points[0]) * flat[0][2] - dot(tilt, flat[0])
    b = evaluate(depth_row, points[1]) * flat[1][2] - dot(tilt, flat[1])
    c = evaluate(depth_row, points[2]) * flat[2][2] - dot(tilt, flat[2])
    behind = minimum(minimum(flat[0][2], flat[1][2]), flat[2][2]) < 0.0
    height = where(behind, HUGE, maximum(maximum(a, b), c) - 0.9 * bias)
    return tilt[0], tilt[1], highest(height)


@inlined
def _cast_pack(lens: Lens, local: Projection, points: Corners, grid: Lookups, runs: int) -> None:
    corners = transform_corners(local[0], points)
    flat = to_picture(corners)
    turn, signs = orient(flat)
    area = bound_triangles(lens, corners, flat)[0]
    whole = lowest(area[0]), highest(area[1]), lowest(area[2]), highest(area[3])
    xs, ys = (flat[0][0], flat[1][0], flat[2][0]), (flat[0][1], flat[1][1], flat[2][1])
    signs = scale(signs, where(turn < 0.0, -1.0, 1.0))
    plane = depth_plane(local[1], points, corners)
    bias = minimum(_SLOPE_BIAS * maximum(abs(plane[0]), abs(plane[1])), HUGE)
    bias = where(turn == 0.0, HUGE, bias)
    roof = _roof(local[1], points, flat, plane, bias)
    plane = plane[0], plane[1], plane[2] - bias
    ceiling = lens.ceiling[2] - bias  # GL clips a caster before it pushes it.
    for run in range(runs):
        at, covered = grid.nearby[run], 0
        remaining = bits(
            _within(grid, at, whole, on_plane(roof, load(grid.x, at), load(grid.y, at)))
        )
        while remaining:
            lane = first_bit(remaining)
            remaining &= remaining - 1
            x, y = grid.x[at + lane], grid.y[at + lane]
            margin = least(multiply(edge_values(xs, ys, x, y), signs))
            depth = on_plane(plane, x, y)
            hit = minimum(ceiling - depth, margin) >= 0.0
            covered |= (bits(hit & (depth > grid.depths[at + lane])) != 0) << lane
        now_covered = covered >> lane_numbers() & 1 != 0
        store(grid.depths, at, where(now_covered, CLOSED, load(grid.depths, at)))


@inlined
def _boxes_over(
    lights: Lights, lens: Lens, local: Projection, centre: Lanes3, extent: Lanes3, grid: Lookups
) -> tuple[Lanes, Rectangle, Rectangle, Lanes]:
    seen, area, nearest = bound_boxes(lens, local, centre, extent)
    cells = cells_under(lights, grid, area)
    return seen & is_filled(cells) & (nearest > grid.farthest), cells, area, nearest


@kernel
def cast_shadows(scene: Scene, layers: int, lights: Lights, shadow: int, grid: Lookups) -> None:
    """Closes each lookup that a triangle of these layers covers, from either side."""
    lens = lights.lenses[shadow]
    for index in range(scene.items):
        if not scene.layers[index] & layers:
            continue
        part = scene.parts[index]
        shape, local = scene.shapes.rows[part.shape], projection(lens, part.pose)
        centre, extent = shape_box(shape)
        if not bits(_boxes_over(lights, lens, local, centre, extent, grid)[0]):
            continue
        for group in range(0, shape.packs, LANES):
            centre, extent, _, _ = group_bounds(scene.shapes, shape.first_pack + group)
            seen, cells, area, nearest = _boxes_over(lights, lens, local, centre, extent, grid)
            remaining = bits(seen & (lane_numbers() < shape.packs - group))
            all_cells, areas, depths = spill_each(cells), spill_each(area), spill(nearest)
            while remaining:
                lane = first_bit(remaining)
                remaining &= remaining - 1
                runs = _list_nearby(grid, pick(all_cells, lane), pick(areas, lane), depths[lane])
                if runs:
                    points = pack_corners(scene.shapes, shape.first_pack + group + lane)
                    _cast_pack(lens, local, points, grid, runs)
