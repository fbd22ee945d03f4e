"""Where fragments fall in a light's shadow map, sorted into a grid over that map."""

import numpy as np

from kinitro.render.fast.fragments import Fragments
from kinitro.render.fast.lens import Rectangle
from kinitro.render.fast.lights import Lights
from kinitro.render.fast.native.kernels import inlined, kernel
from kinitro.render.fast.native.lanes import (
    LANES,
    Lanes,
    bits,
    first_bit,
    floor,
    gather,
    highest,
    ints,
    lane_numbers,
    load,
    lowest,
    maximum,
    minimum,
    spill,
    store,
    where,
)
from kinitro.render.fast.native.records import Floats, Ints, Record, aligned
from kinitro.render.fast.vectors import HUGE, Lanes3, clamp, evaluate, transform

CLOSED = HUGE
"""The depth of a lookup that no triangle can cover, or that one has covered already."""
_COLUMNS, _ROWS = 512, 256
"""The grid over the whole map. Cells are tall, since each row costs a pack another loop."""


class Lookups(Record):
    x: Floats
    y: Floats
    depths: Floats
    sources: Ints
    """Where each lookup's light is in `Fragments.lit`."""
    starts: Ints
    """Each cell's first lookup, for the cells of the window alone."""
    window: tuple[int, int, int, int]
    """The first and last column, then row, of the cells that hold lookups."""
    farthest: float
    nearby: Ints
    """Scratch: the starts of the runs of sixteen lookups that one pack has to look at."""


def new_lookups(capacity: int) -> Lookups:
    return Lookups(
        **{name: aligned(capacity, np.float32) for name in ("x", "y", "depths")},
        sources=aligned(capacity, np.int32),
        nearby=aligned(capacity // LANES + _ROWS + 1, np.int32),
        starts=aligned(_COLUMNS * _ROWS + 2, np.int32),
    )


@inlined
def locate(lights: Lights, shadow: int, point: Lanes3, fragments: Fragments, start: int) -> None:
    """Notes the texel that each point looks up. GL's lookup ignores the map's border."""
    lens, size = lights.lenses[shadow], lights.map_size
    x, y, w = transform(lens.rows, point)
    inverse = 1.0 / w
    stretch = inverse * (size / 2 / lens.half_width)
    column = ints(clamp(floor(x * stretch + size / 2), 0.0, size - 1))
    row = ints(clamp(floor(y * stretch + size / 2), 0.0, size - 1))
    inside = (minimum(column, row) > 0) & (maximum(column, row) < size - 1)
    store(fragments.texels, start, row << 16 | column)
    depth = maximum(evaluate(lens.depth_row, point) * inverse, lens.floor) + lights.depth_bias
    store(fragments.depths, start, where(inside, depth, CLOSED))


@inlined
def texel_centres(lights: Lights, texels: Lanes) -> tuple[Lanes, Lanes]:
    offset = 0.5 - lights.map_size / 2
    return (texels & 0xFFFF) + offset, (texels >> 16) + offset


@inlined
def cell_of(lights: Lights, coordinate: Lanes, cells: int) -> Lanes:
    return ints(clamp(coordinate * (cells / lights.map_size) + cells / 2, 0.0, cells - 1))


@inlined
def open_lookups(fragments: Fragments, shadow: int, at: int, end: int) -> Lanes:
    """Whether a shadow would change each fragment from `at` on."""
    start = shadow * fragments.stride + at
    wanted = (load(fragments.lit, start) != 0) & (load(fragments.depths, start) < CLOSED)
    return wanted & (lane_numbers() < end - at)


@inlined
def _find_window(
    lights: Lights, shadow: int, fragments: Fragments, end: int, grid: Lookups
) -> None:
    left, right, bottom, top = ints(_COLUMNS), ints(-1), ints(_ROWS), ints(-1)
    farthest = left + HUGE
    for at in range(0, end, LANES):
        wanted, start = open_lookups(fragments, shadow, at, end), shadow * fragments.stride + at
        x, y = texel_centres(lights, load(fragments.texels, start))
        column, row = cell_of(lights, x, _COLUMNS), cell_of(lights, y, _ROWS)
        left = where(wanted, minimum(column, left), left)
        right = where(wanted, maximum(column, right), right)
        bottom = where(wanted, minimum(row, bottom), bottom)
        top = where(wanted, maximum(row, top), top)
        farthest = where(wanted, minimum(load(fragments.depths, start), farthest), farthest)
    grid.window = lowest(left), highest(right), lowest(bottom), highest(top)
    grid.farthest = lowest(farthest)


@inlined
def _sort_pass(
    lights: Lights, shadow: int, fragments: Fragments, end: int, grid: Lookups, placing: bool
) -> None:
    """Half of a counting sort. Counting in slot 2 and placing from slot 1 leaves starts in 0."""
    left, right, bottom, _ = grid.window
    for at in range(0, end, LANES):
        remaining = bits(open_lookups(fragments, shadow, at, end))
        start = shadow * fragments.stride + at
        x, y = texel_centres(lights, load(fragments.texels, start))
        row, column = cell_of(lights, y, _ROWS) - bottom, cell_of(lights, x, _COLUMNS) - left
        cells = spill(row * (right - left + 1) + column)
        while remaining:
            lane = first_bit(remaining)
            remaining &= remaining - 1
            slot = cells[lane] + (1 if placing else 2)
            place = grid.starts[slot]
            grid.starts[slot] = place + 1
            if placing:
                grid.sources[place] = start + lane


@kernel
def sort_lookups(lights: Lights, shadow: int, fragments: Fragments, end: int, grid: Lookups) -> int:
    """Returns how many there are."""
    _find_window(lights, shadow, fragments, end, grid)
    left, right, bottom, top = grid.window
    if left > right:
        return 0
    slots, total = (right - left + 1) * (top - bottom + 1) + 2, 0
    for slot in range(0, slots, LANES):
        store(grid.starts, slot, 0)
    _sort_pass(lights, shadow, fragments, end, grid, False)
    for slot in range(slots):
        total += grid.starts[slot]
        grid.starts[slot] = total
    _sort_pass(lights, shadow, fragments, end, grid, True)
    store(grid.sources, total, 0)
    for at in range(0, total, LANES):
        sources = load(grid.sources, at)
        x, y = texel_centres(lights, gather(fragments.texels, sources))
        store(grid.x, at, x)
        store(grid.y, at, y)
        store(grid.depths, at, gather(fragments.depths, sources))
    store(grid.depths, total, CLOSED)
    return total


@inlined
def cells_under(lights: Lights, grid: Lookups, area: Rectangle) -> Rectangle:
    """The cells under a rectangle, counted from the window's corner."""
    left, right, bottom, top = grid.window
    return (
        maximum(cell_of(lights, area[0], _COLUMNS), left) - left,
        minimum(cell_of(lights, area[1], _COLUMNS), right) - left,
        maximum(cell_of(lights, area[2], _ROWS), bottom) - bottom,
        minimum(cell_of(lights, area[3], _ROWS), top) - bottom,
    )


@kernel
def darken(grid: Lookups, count: int, fragments: Fragments) -> None:
    """Takes the light from the fragments whose lookups a shadow has closed."""
    for at in range(0, count, LANES):
        remaining = bits((load(grid.depths, at) == CLOSED) & (lane_numbers() < count - at))
        while remaining:
            fragments.lit[grid.sources[at + first_bit(remaining)]] = 0
            remaining &= remaining - 1
