"""Sample buffers in tiles of sixteen, with a saved copy from which touched tiles are restored.

A colour tile is 2x2 pixels with four samples each. A depth tile is 4x4 pixels.
"""

import math

import numpy as np

from kinitro.render.fast.colours import average_fours
from kinitro.render.fast.lens import Lens, on_plane
from kinitro.render.fast.native.kernels import inlined, kernel
from kinitro.render.fast.native.lanes import (
    LANES,
    Lanes,
    add_bytes,
    bits,
    first_bit,
    load,
    maximum,
    spill,
    store,
    where,
)
from kinitro.render.fast.native.records import Bytes, Floats, Ints, Record, aligned
from kinitro.render.fast.parts import TRIANGLE_BITS
from kinitro.render.fast.vectors import HUGE
from kinitro.render.fast.view import View

# Where a tile's first quarter is sampled.
MULTISAMPLED = ((0.375, 0.125), (0.875, 0.375), (0.125, 0.625), (0.625, 0.875))
PIXEL_CENTRE = ((0.5, 0.5),) * 4
FOUR_PIXELS = ((0.5, 0.5), (1.5, 0.5), (0.5, 1.5), (1.5, 1.5))

NOTHING = -1
TOUCHED = 2
"""A tile's age counts down from this. At 1 it is restored, but the image does not yet show it."""


class Samples(Record):
    depth: Floats
    ids: Ints
    colour: Ints


class Canvas(Record):
    columns: int
    rows: int
    tile_size: float
    left: float
    bottom: float
    sample_x: Floats
    sample_y: Floats
    live: Samples
    saved: Samples
    ages: Ints
    listed: Ints
    """Scratch for `list_tiles`."""


class Image(Record):
    """RGB, top row first, with a spare row above and column to the right if a side is odd."""

    pixels: Bytes


def _samples(count: int) -> Samples:
    return Samples(
        depth=aligned(count, np.float32),
        ids=aligned(count, np.int32),
        colour=aligned(count, np.int32),
    )


def new_canvas(lens: Lens, pattern: tuple[tuple[float, float], ...]) -> Canvas:
    size = 4 if pattern == FOUR_PIXELS else 2
    columns, rows = (
        math.ceil(2 * lens.half_width / size),
        math.ceil((lens.top - lens.bottom) / size),
    )
    quarters = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * size / 2
    x, y = (quarters[:, None] + pattern).reshape(LANES, 2).T
    return Canvas(
        columns=columns,
        rows=rows,
        tile_size=size,
        left=-lens.half_width,
        bottom=lens.bottom,
        sample_x=x.astype(np.float32),
        sample_y=y.astype(np.float32),
        live=_samples(columns * rows * LANES),
        saved=_samples(columns * rows * LANES),
        ages=aligned(columns * rows, np.int32),
        listed=aligned(columns * rows, np.int32),
    )


@inlined
def sample_positions(canvas: Canvas, column: int, row: int) -> tuple[Lanes, Lanes]:
    return (
        load(canvas.sample_x, 0) + (canvas.left + column * canvas.tile_size),
        load(canvas.sample_y, 0) + (canvas.bottom + row * canvas.tile_size),
    )


@inlined
def list_tiles(canvas: Canvas, age: int) -> int:
    """Lists the tiles of at least this age and returns how many."""
    count = 0
    for start in range(0, canvas.columns * canvas.rows, LANES):
        found = bits(load(canvas.ages, start) >= age)
        while found:
            canvas.listed[count] = start + first_bit(found)
            count += 1
            found &= found - 1
    return count


@inlined
def _copy_tile(source: Samples, target: Samples, start: int) -> None:
    store(target.depth, start, load(source.depth, start))
    store(target.ids, start, load(source.ids, start))
    store(target.colour, start, load(source.colour, start))


@inlined
def _clear_tile(canvas: Canvas, tile: int, depth: Lanes) -> None:
    store(canvas.live.depth, tile * LANES, depth)
    store(canvas.live.ids, tile * LANES, NOTHING)
    store(canvas.live.colour, tile * LANES, 0)


@kernel
def clear(canvas: Canvas, view: View) -> None:
    for tile in range(canvas.columns * canvas.rows):
        _clear_tile(canvas, tile, view.lens.floor)
        canvas.ages[tile] = TOUCHED


@kernel
def open_mirror(canvas: Canvas, reflected: View, direct: Canvas) -> int:
    """Clears a reflection's canvas and blocks it wherever `direct` does not show the mirror.
    Returns how many tiles stay open."""
    opened = 0
    for row in range(canvas.rows):
        for column in range(canvas.columns):
            tile = row * canvas.columns + column
            x, y = sample_positions(canvas, column, row)
            surface = on_plane(reflected.lens.ceiling, x, y)
            shown = load(direct.live.ids, tile * LANES) >> TRIANGLE_BITS == reflected.mirror
            shown &= abs(load(direct.live.depth, tile * LANES) - surface) < surface * 1e-3
            _clear_tile(canvas, tile, where(shown, reflected.lens.floor, HUGE))
            canvas.ages[tile] = 0
            opened += bits(shown) != 0
    return opened


@kernel
def save(canvas: Canvas) -> None:
    for tile in range(canvas.columns * canvas.rows):
        _copy_tile(canvas.live, canvas.saved, tile * LANES)
        canvas.ages[tile] = 1


@kernel
def restore(canvas: Canvas) -> None:
    for index in range(list_tiles(canvas, 1)):
        tile = canvas.listed[index]
        _copy_tile(canvas.saved, canvas.live, tile * LANES)
        canvas.ages[tile] -= 1


@kernel
def add_reflection(canvas: Canvas, reflection: Canvas, mirror: int) -> None:
    for start in range(0, canvas.columns * canvas.rows, LANES):
        store(canvas.ages, start, maximum(load(canvas.ages, start), load(reflection.ages, start)))
    for index in range(list_tiles(canvas, 1)):
        start = canvas.listed[index] * LANES
        shown = load(canvas.live.ids, start) >> TRIANGLE_BITS == mirror
        if bits(shown):
            extra = where(shown, load(reflection.live.colour, start), 0)
            store(canvas.live.colour, start, add_bytes(load(canvas.live.colour, start), extra))


@kernel
def resolve(canvas: Canvas, image: Image) -> None:
    """Averages each pixel's samples, in the tiles where the image is out of date."""
    columns, pixels = canvas.columns, image.pixels
    row = 0
    for index in range(list_tiles(canvas, 1)):
        tile = canvas.listed[index]
        while tile >= (row + 1) * columns:
            row += 1
        means = spill(average_fours(load(canvas.live.colour, tile * LANES)))
        lower_left = ((canvas.rows - row) * 2 - 1) * columns * 2 + (tile - row * columns) * 2
        _put_pair(pixels, lower_left * 3, means[0], means[4])
        _put_pair(pixels, (lower_left - columns * 2) * 3, means[8], means[12])


@inlined
def _put_pair(pixels: Bytes, at: int, first: int, second: int) -> None:
    pixels[at], pixels[at + 1], pixels[at + 2] = first, first >> 8, first >> 16
    pixels[at + 3], pixels[at + 4], pixels[at + 5] = second, second >> 8, second >> 16
