"""Colours fragments: interpolates between their triangles' corners, and applies the texture."""

from kinitro.render.fast.colours import WHITE, opacity, pack, to_byte, unpack
from kinitro.render.fast.fragments import Fragments, spot_pixel
from kinitro.render.fast.lens import Corners, on_plane
from kinitro.render.fast.lights import Lights
from kinitro.render.fast.lookups import locate
from kinitro.render.fast.native.kernels import inlined, kernel
from kinitro.render.fast.native.lanes import LANES, Lanes, ints, load, store, where
from kinitro.render.fast.palette import (
    COLOURS,
    COORDINATES,
    PLANES,
    POINTS,
    Palette,
    fill_palette,
    read_entry,
)
from kinitro.render.fast.parts import HAZE, TRIANGLE_BITS, Scene
from kinitro.render.fast.textures import sample
from kinitro.render.fast.vectors import Lanes3, mix, multiply
from kinitro.render.fast.view import View, is_underside

_UNDERSIDE_OPACITY = 0.3
_SHADOW_PASS_OPACITY = 0.99


@inlined
def _weights(planes: Corners, x: Lanes, y: Lanes) -> Lanes3:
    """Outside the triangle they extrapolate, as multisampled GL does."""
    w = 1.0 / on_plane(planes[0], x, y)
    b, c = on_plane(planes[1], x, y) * w, on_plane(planes[2], x, y) * w
    return 1.0 - b - c, b, c


@inlined
def _block(planes: Corners, corners: Corners, x: Lanes, y: Lanes) -> Corners:
    """Values at (x, y), a pixel to its right and a pixel above it."""
    return (
        mix(corners, _weights(planes, x, y)),
        mix(corners, _weights(planes, x + 1.0, y)),
        mix(corners, _weights(planes, x, y + 1.0)),
    )


@inlined
def _shade_batch(
    scene: Scene,
    view: View,
    lights: Lights,
    fragments: Fragments,
    at: int,
    palette: Palette,
    slots: Lanes,
) -> None:
    part, planes = scene.parts[palette.ids[0] >> TRIANGLE_BITS], read_entry(palette, PLANES, slots)
    column, row = spot_pixel(load(fragments.spots, at))
    left, bottom = 0.5 - view.lens.half_width, 0.5 + view.lens.bottom
    weights, texel = _weights(planes, column + left, row + bottom), ints(WHITE)
    if part.texture >= 0:
        corners, texture = (
            read_entry(palette, COORDINATES, slots),
            scene.textures.rows[part.texture],
        )
        block = _block(planes, corners, (column & -2) + left, (row & -2) + bottom)
        texel = sample(scene.textures, texture, mix(corners, weights), block)
    alpha = opacity(texel) * (part.alpha * (_UNDERSIDE_OPACITY if is_underside(part, view) else 1))
    if part.kind == HAZE:
        alpha = mix(read_entry(palette, COORDINATES, slots), weights)[0]

    for index in range(fragments.shadows + 1):
        light = mix(read_entry(palette, COLOURS + index, slots), weights)
        colour = pack(multiply(light, unpack(texel)))
        if index == fragments.shadows:
            store(fragments.base, at, colour | to_byte(alpha) << 24)
        else:
            start = index * fragments.stride + at
            store(fragments.lit, start, where(alpha >= _SHADOW_PASS_OPACITY, colour, 0))
            point = mix(read_entry(palette, POINTS, slots), weights)
            locate(lights, index, point, fragments, start)


@kernel
def shade(
    scene: Scene,
    view: View,
    lights: Lights,
    palette: Palette,
    fragments: Fragments,
    start: int,
    end: int,
) -> None:
    """Spare lanes spill into the fragments that follow, which are not yet shaded."""
    while start < end:
        count = fill_palette(scene, view, lights, fragments, (start, end), palette)
        for done in range(0, count, LANES):
            slots = load(palette.slots, done)
            _shade_batch(scene, view, lights, fragments, start + done, palette, slots)
        start += count
