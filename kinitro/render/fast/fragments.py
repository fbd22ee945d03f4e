"""A fragment is one triangle's share of one pixel. As in GL, it is shaded once, at the centre."""

import numpy as np

from kinitro.render.fast.canvas import NOTHING, TOUCHED, Canvas, list_tiles
from kinitro.render.fast.colours import blend_bytes
from kinitro.render.fast.native.kernels import inlined, kernel
from kinitro.render.fast.native.lanes import (
    LANES,
    Lanes,
    add_bytes,
    bits,
    first_bit,
    ints,
    lane_numbers,
    load,
    neighbours,
    pick,
    spill,
    spill_each,
    store,
    where,
)
from kinitro.render.fast.native.records import Floats, Ints, Record
from kinitro.render.fast.parts import HAZE, TRIANGLE_BITS, Scene


class Fragments(Record):
    capacity: int
    stride: int
    """The length of a row, which leaves room to read two batches past the last fragment."""
    shadows: int
    spots: Ints
    """The pixel's x and y, and which of its samples are covered: see `make_spot`."""
    ids: Ints
    base: Ints
    """RGBA under the lights that cast no shadow."""
    lit: Ints
    """[shadow, fragment]: what that light adds. Zero once the fragment is found in shadow."""
    texels: Ints
    """[shadow, fragment]: its row above its column in that light's shadow map."""
    depths: Floats
    """[shadow, fragment]: its depth as that light sees it."""


_ROWS = ("spots", "ids", "base")
_SHADOW_ROWS = ("lit", "texels", "depths")


def new_fragments(capacity: int, shadows: int) -> Fragments:
    stride = capacity + 2 * LANES
    return Fragments(
        capacity=capacity,
        stride=stride,
        shadows=shadows,
        **{name: np.zeros(stride, np.int32) for name in _ROWS},
        lit=np.zeros((shadows, stride), np.int32),
        texels=np.zeros((shadows, stride), np.int32),
        depths=np.zeros((shadows, stride), np.float32),
    )


def copy_fragments(source: Fragments, count: int, capacity: int) -> Fragments:
    copy = new_fragments(capacity, source.shadows)
    for name in (*_ROWS, *_SHADOW_ROWS):
        getattr(copy, name)[..., :count] = getattr(source, name)[..., :count]
    return copy


def reserve(fragments: Fragments, used: int, needed: int) -> None:
    """Makes room for `needed` fragments, keeping the first `used`."""
    if needed > fragments.capacity:
        larger = copy_fragments(fragments, used, needed + needed // 4)
        fragments.update(**{name: getattr(larger, name) for name in Fragments.__annotations__})


@inlined
def make_spot(column: int, row: int, quarter: Lanes, covered: Lanes) -> Lanes:
    return (2 * column + (quarter & 1)) << 16 | (2 * row + (quarter >> 1)) << 4 | covered


@inlined
def spot_pixel(spot: Lanes) -> tuple[Lanes, Lanes]:
    return spot >> 16, spot >> 4 & 0xFFF


@inlined
def _first_sample(canvas: Canvas, spot: Lanes) -> Lanes:
    """Where the four samples of a fragment's pixel start."""
    x, y = spot_pixel(spot)
    return ((y >> 1) * canvas.columns + (x >> 1)) * LANES + (y & 1) * 8 + (x & 1) * 4


@inlined
def _share_pixel(ids: Lanes) -> Lanes:
    """For each sample, the samples of its pixel that have the same id, as four bits."""
    own, (a, b, c) = 1 << (lane_numbers() & 3), neighbours(ids)
    of_a, of_b, of_c = neighbours(own)
    return own | where(ids == a, of_a, 0) | where(ids == b, of_b, 0) | where(ids == c, of_c, 0)


@kernel
def collect(canvas: Canvas, found: Fragments, over_saved: int) -> int:
    """Lists the fragments drawn since the canvas was cleared or restored. Returns how many."""
    count, row, lanes = 0, 0, lane_numbers()
    for index in range(list_tiles(canvas, TOUCHED)):
        tile = canvas.listed[index]
        while tile >= (row + 1) * canvas.columns:
            row += 1
        ids = load(canvas.live.ids, tile * LANES)
        before = load(canvas.saved.ids, tile * LANES) if over_saved else ints(NOTHING)
        covered = _share_pixel(ids)
        firsts = bits((ids != before) & (covered & -covered == 1 << (lanes & 3)))
        spots = spill(make_spot(tile - row * canvas.columns, row, lanes >> 2, covered))
        while firsts:
            lane = first_bit(firsts)
            found.spots[count], found.ids[count] = spots[lane], canvas.live.ids[tile * LANES + lane]
            count += 1
            firsts &= firsts - 1
    return count


class Tally(Record):
    counts: Ints
    """Scratch, one for each part."""


@kernel
def group_by_part(
    scene: Scene, found: Fragments, count: int, target: Fragments, start: int, tally: Tally
) -> None:
    """Copies `found` to `target` sorted by part, so that lanes share a pose and a material."""
    counts = tally.counts
    for part in range(scene.count):
        counts[part] = 0
    for index in range(count):
        counts[found.ids[index] >> TRIANGLE_BITS] += 1
    for part in range(scene.count):
        start, counts[part] = start + counts[part], start
    for index in range(count):
        part = found.ids[index] >> TRIANGLE_BITS
        at = counts[part]
        counts[part] = at + 1
        target.spots[at], target.ids[at] = found.spots[index], found.ids[index]


@inlined
def _covered_samples(canvas: Canvas, spot: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Four places, among which one repeats if a fragment covers fewer."""
    start = _first_sample(canvas, spot)
    first = start + where(spot & 3 != 0, ~spot & 1, 2 + (~spot >> 2 & 1))
    return (
        first,
        where(spot & 2 != 0, start + 1, first),
        where(spot & 4 != 0, start + 2, first),
        where(spot & 8 != 0, start + 3, first),
    )


@kernel
def paint(canvas: Canvas, fragments: Fragments, start: int, end: int) -> None:
    """Adds up each opaque fragment's light and writes it to its samples."""
    buffer = canvas.live.colour
    for batch in range(start, end, LANES):
        total = load(fragments.base, batch)
        for shadow in range(fragments.shadows):
            total = add_bytes(total, load(fragments.lit, shadow * fragments.stride + batch))
        colours = spill(total)
        samples = spill_each(_covered_samples(canvas, load(fragments.spots, batch)))
        for lane in range(min(LANES, end - batch)):
            a, b, c, d = pick(samples, lane)
            buffer[a] = buffer[b] = buffer[c] = buffer[d] = colours[lane]
            canvas.ages[a >> 4] = TOUCHED


@inlined
def _blend_one(canvas: Canvas, fragments: Fragments, index: int) -> None:
    spot = fragments.spots[index]
    first = _first_sample(canvas, spot)
    tile, covered = first & -LANES, (spot & 15) << (first & 15) >> lane_numbers() & 1 != 0
    colour, below = ints(fragments.base[index]), load(canvas.live.colour, tile)
    alpha = colour >> 24
    mixed = blend_bytes(below, colour, alpha + (alpha >> 7))
    store(canvas.live.colour, tile, where(covered, mixed, below))


@kernel
def blend(scene: Scene, canvas: Canvas, fragments: Fragments, count: int) -> None:
    """MuJoCo draws transparent geoms twice: near to far, then far to near. Haze is drawn once."""
    for index in range(count):
        _blend_one(canvas, fragments, index)
    for index in range(count - 1, -1, -1):
        if scene.parts[fragments.ids[index] >> TRIANGLE_BITS].kind != HAZE:
            _blend_one(canvas, fragments, index)
