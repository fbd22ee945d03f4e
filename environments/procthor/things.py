"""The objects of a house as they stand now, and where one may be set down on another."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import assets
import looks
import numpy as np
from house import Array, House, Item, Unusable, rotation_matrix
from numpy.typing import NDArray

_SEAT_STEP = 0.06
_OVERHANG = 1.4
_ON_THE_FLOOR = 0.02


@dataclass(eq=False)
class Thing:
    id: str
    asset: assets.Asset
    centre: Array
    rotation: Array
    host: "Thing | None" = None
    """What it stands on or in."""
    contents: list["Thing"] = field(default_factory=list)
    is_open: bool = False
    is_on: bool = False

    def __post_init__(self) -> None:
        self.size = looks.drawn_size(self.asset)
        self.form = looks.form(self.asset.type)
        self._footprints: tuple[object, Array] | None = None

    def family(self) -> Iterator["Thing"]:
        yield self
        for each in self.contents:
            yield from each.family()

    def hosts(self) -> list["Thing"]:
        return [self.host, *self.host.hosts()] if self.host else []

    def present(self, look: looks.Look) -> NDArray[np.bool_]:
        """Which parts its state calls for. What cannot close is as if open."""
        return _present(look, self.is_open or not self.asset.openable, self.is_on)

    def extent(self, axes: Array) -> Array:
        """Half its size along each column of `axes`."""
        return np.asarray(np.abs(axes.T @ self.rotation) @ self.size / 2)

    def footprints(self) -> Array:
        """Rectangles, as `Floor` takes them."""
        state = self.centre.tobytes(), self.is_open, self.is_on
        if self._footprints is None or self._footprints[0] != state:
            self._footprints = state, self._measure_footprints()
        return self._footprints[1]

    def _measure_footprints(self) -> Array:
        if self.rotation[2, 2] < 0.99:
            return np.array([[*self.centre[:2], 1, 0, *self.extent(np.eye(3))[:2]]])
        feet = self.form.footprints
        bounds = feet.in_metres(self.asset)[self.present(feet)]
        centres = self.centre + bounds.mean(axis=1) @ self.rotation.T
        along = np.broadcast_to(self.rotation[:2, 0], (len(bounds), 2))
        return np.hstack([centres[:, :2], along, (bounds[:, 1, :2] - bounds[:, 0, :2]) / 2])

    def move(self, centre: Array, host: "Thing | None") -> None:
        """Whatever it holds comes along."""
        shift = centre - self.centre
        for each in self.family():
            each.centre = each.centre + shift
        if self.host:
            self.host.contents.remove(self)
        self.host = host
        if host:
            host.contents.append(self)

    def room_for(self, thing: "Thing", near: Array, crowd: bool = False) -> Array | None:
        """The free place on or in it that is nearest to `near`, as a centre for `thing`.

        With `crowd`, the place may be too small or taken.
        """
        half, wanted = thing.extent(self.rotation), (near - self.centre) @ self.rotation
        seats, spots = self.form.seats, []
        (wide, deep, tall), (x, y, _) = half.tolist(), wanted.tolist()
        for (x0, y0, z0), (x1, y1, z1) in seats.in_metres(self.asset)[self.present(seats)].tolist():
            fits = 2 * wide <= (x1 - x0) * _OVERHANG and 2 * deep <= (y1 - y0) * _OVERHANG
            if crowd or (fits and 2 * tall <= z1 - z0):
                xs, ys = _choices(x, x0, x1, wide), _choices(y, y0, y1, deep)
                lattice = np.empty((len(xs), len(ys), 3))
                lattice[..., 0], lattice[..., 1], lattice[..., 2] = xs[:, None], ys, z0 + tall
                spots.append(lattice.reshape(-1, 3))
        if not spots:
            return None
        free = np.concatenate(spots)
        for other in () if crowd else self.contents:
            apart = np.abs(free - (other.centre - self.centre) @ self.rotation)
            free = free[(apart >= half + other.extent(self.rotation) - 1e-6).any(axis=1)]
            if not len(free):
                return None
        nearest = free[np.square(free - wanted).sum(axis=1).argmin()]
        return np.asarray(self.centre + self.rotation @ nearest)


@cache
def _present(look: looks.Look, is_open: bool, is_on: bool) -> NDArray[np.bool_]:
    states = {"open" if is_open else "closed", "on" if is_on else "off"}
    return np.array([part.states <= states for part in look.parts], bool)


def _choices(wanted: float, start: float, end: float, half: float) -> Array:
    """Centres along one side of a seat, for a thing that reaches `half` each way."""
    middle, slack = (start + end) / 2, max((end - start) / 2 - half, 0)
    low, high = middle - slack, middle + slack
    between = np.arange(low, high, _SEAT_STEP).tolist()
    return np.array([min(max(wanted, low), high), *between, high])


def things_in(house: House) -> list[Thing]:
    """Children are moved onto the surfaces that we draw, which are not quite Unity's."""
    seen: set[str] = set()
    for item in house.items():
        if item.asset_id not in assets.by_id():
            raise Unusable(f"the asset {item.asset_id!r} is not in ProcTHOR's database")
        if item.id in seen:
            raise Unusable(f"two objects have the id {item.id!r}")
        seen.add(item.id)
    things: list[Thing] = []
    for item in house.objects:
        _add(item, things)
    return things


def _add(item: Item, things: list[Thing]) -> Thing:
    asset, rotation = assets.by_id()[item.asset_id], rotation_matrix(item.rotation)
    thing = Thing(item.id, asset, item.position.world, rotation, is_open=True)
    # Drawn at another size, it still rests where it did.
    thing.centre[2] += np.abs(rotation[2]) @ (thing.size - asset.size) / 2
    things.append(thing)
    children = [_add(child, things) for child in item.children or ()]
    if asset.id.startswith(("Countertop_L_", "Countertop_C_")):
        thing.form = max(looks.counter_forms(asset), key=lambda f: _covered(thing, f, children))
    for child in sorted(children, key=lambda each: -each.size[0] * each.size[1]):
        bottom = child.centre[2] - child.extent(np.eye(3))[2]
        if bottom < _ON_THE_FLOOR and not (asset.pickupable or asset.type == "GarbageCan"):
            continue  # It is under its parent, not in it.
        options = (thing.room_for(child, child.centre, crowd) for crowd in (False, True))
        child.move(next((spot for spot in options if spot is not None), child.centre), thing)
    return thing


def _covered(counter: Thing, form: looks.Form, children: list[Thing]) -> int:
    low, high = form.footprints.in_metres(counter.asset)[:, :, :2].transpose(1, 0, 2)
    spots = [((child.centre - counter.centre) @ counter.rotation)[:2] for child in children]
    return sum(bool(((low <= spot) & (spot <= high)).all(axis=1).any()) for spot in spots)
