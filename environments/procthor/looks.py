"""What each type of object is made of. `looks.toml` explains its own notation."""

import itertools
import tomllib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from assets import Asset
from house import Array

Rgb = tuple[float, float, float]
# Anything smaller would cover under two pixels at arm's length.
_MIN_THICKNESS, _MIN_LENGTH = 0.03, 0.13
_TUB_WALL = 0.05
_COUNTER_DEPTH = 0.61
_NOTATION: dict[str, Any] = tomllib.loads(
    Path(__file__).with_name("looks.toml").read_text(encoding="utf-8")
)


class Part(NamedTuple):
    shape: str
    colour: str
    states: frozenset[str]
    """It is there only while the object is in all of these."""


@dataclass(frozen=True, eq=False)
class Look:
    """Bounds are (part, low or high, axis), as shares of the object's box."""

    parts: Sequence[Part]
    bounds: Array

    def where(self, *shapes: str) -> "Look":
        chosen = [index for index, part in enumerate(self.parts) if part.shape in shapes]
        return Look([self.parts[index] for index in chosen], self.bounds[chosen])

    def in_metres(self, asset: Asset) -> Array:
        """Its bounds about an asset's centre, and along that asset's own axes."""
        return (self.bounds - 0.5) * drawn_size(asset)


class Form(NamedTuple):
    solids: Look
    seats: Look
    """The spaces in which other things may stand."""
    footprints: Look


def rgb(colour: str, owner: str = "") -> Rgb:
    """A colour that has several shades is shown in the one that `owner` hashes to."""
    shades = _NOTATION["colours"][colour].split()
    red, green, blue = bytes.fromhex(shades[zlib.crc32(owner.encode()) % len(shades)])
    return red / 255, green / 255, blue / 255


def height_range(kind: str) -> tuple[float, float]:
    low, high = _NOTATION["heights"].get(kind, (0, np.inf))
    return low, high


@cache
def drawn_size(asset: Asset) -> Array:
    size = np.array(asset.size) * max(1, _MIN_LENGTH / max(asset.size))
    low, high = height_range(asset.type)
    size[2] = min(max(size[2], low), high)
    return np.asarray(np.maximum(size, _MIN_THICKNESS))


@cache
def form(kind: str) -> Form:
    return _form(list(_rows(kind)))


@cache
def counter_forms(asset: Asset) -> list[Form]:
    """Each way in which an L- or C-shaped counter may lie in its box, which is all we know."""
    wide, deep = (min(1, _COUNTER_DEPTH / side) for side in asset.size[:2])
    # Back, left, front and right, as ranges of x and y.
    sides = [(0, 1, 0, deep), (0, wide, 0, 1), (0, 1, 1 - deep, 1), (1 - wide, 1, 0, 1)]
    # The first, which wins a tie, is how those in real houses have been seen to lie.
    steps = (0, 1, 3) if "_C_" in asset.id else (0, 3)
    forms = []
    for first in range(4):
        rows = []
        for x0, x1, y0, y1 in (sides[(first + step) % 4] for step in steps):
            low, span = np.array([x0, y0, 0]), np.array([x1 - x0, y1 - y0, 1])
            rows += [(part, low + span * bounds) for part, bounds in _rows("CounterArm")]
        forms.append(_form(rows))
    return forms


def _form(rows: list[tuple[Part, Array]]) -> Form:
    if all(part.shape != "foot" for part, _ in rows):
        rows = [*rows, (Part("foot", "", frozenset()), np.array([[0.0, 0, 0], [1, 1, 1]]))]
    whole = Look([part for part, _ in rows], np.array([bounds for _, bounds in rows]))
    solids = whole.where("box", "ball", "can", "rod", "bar")
    return Form(solids, whole.where("seat"), whole.where("foot"))


def _rows(kind: str) -> Iterator[tuple[Part, Array]]:
    for line in _NOTATION["types"][kind].strip().splitlines():
        shape, colour, *words = line.split()
        if shape == "like":
            yield from _rows(colour)
            continue
        bounds, flags = np.array(words[:6], float).reshape(3, 2).T / 100, set(words[6:])
        part = Part("box" if shape == "tub" else shape, colour, frozenset(flags - {"x", "y"}))
        mirrors = itertools.product(*((0, 1) if axis in flags else (0,) for axis in "xyz"))
        for mirror, piece in itertools.product(mirrors, _pieces(shape, bounds)):
            yield part, np.where(mirror, 1 - piece[::-1], piece)


def _pieces(shape: str, bounds: Array) -> Iterator[Array]:
    if shape != "tub":
        yield bounds
        return
    for axis, end in (0, 0), (0, 1), (1, 0), (1, 1), (2, 0):
        side = bounds.copy()
        side[1 - end, axis] = bounds[end, axis] + (1 - 2 * end) * _TUB_WALL
        yield side
