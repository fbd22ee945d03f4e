"""Furnishes one room by ProcTHOR's placement rules, keeping every piece within reach."""

from functools import cache

import assets
import looks
import numpy as np
import shapely
from floorplan import Box, Json, PlannedRoom
from house import Array, turn, vector
from shapely.geometry.base import BaseGeometry
from things import Thing

_ESSENTIAL = {
    "Kitchen": ("CounterTop", "Fridge"),
    "LivingRoom": ("Sofa", "TVStand"),
    "Bedroom": ("Bed",),
    "Bathroom": ("Toilet", "Sink"),
}
# ProcTHOR places these as groups, which its rules for single objects leave out.
_ALWAYS_ON = {"TVStand": "Television", "Sink": "Faucet"}
_NEVER_LOOSE = {"Chair", "Faucet", "Television", "Cart"}
_ODDS = (0.0, 0.3, 0.75)
_SMALL_ODDS, _MAX_CHILDREN = 2.0, 9
_TRIES, _WALL_GAP, _FRONT = 8, 0.02, 0.75
_HALF_AISLE = 0.32
_MAX_COVER = 0.4
_SILL = 0.95
_QUARTER_TURNS = [turn(2, 90 * quarter).round() for quarter in range(4)]


@cache
def _stock(kind: str) -> list[assets.Asset]:
    """The assets that behave as their type should, and that lite-v0 draws at their own height."""
    every = assets.by_type()[kind]
    low, high = looks.height_range(kind)
    usual = [each for each in every if low <= each.size[2] <= high]
    if kind == "CounterTop":  # Straight ones, with room for more than one appliance.
        return [each for each in usual if each.id.startswith("Countertop_I") and each.size[0] > 1.5]
    return [each for each in usual if _abilities(each) == max(map(_abilities, usual))]


def _abilities(asset: assets.Asset) -> int:
    return asset.pickupable + asset.openable + asset.toggleable + asset.receptacle


class Furnisher:
    def __init__(self, room: PlannedRoom, rng: np.random.Generator) -> None:
        self._room, self._rng = room, rng
        self._taken: list[Box] = []
        self._reserved = list(room.entrances)
        self._hung = list(room.windows)
        self._free: BaseGeometry = shapely.box(*room.box.grown(-_HALF_AISLE))
        self._things: list[Thing] = []
        self._count = 0

    def objects(self) -> list[Json]:
        essential = _ESSENTIAL[self._room.type]
        for kind in essential:
            self._stand(kind, 5 * _TRIES)
        extras = [
            kind
            for kind in assets.by_type()
            if assets.rule("onFloor", kind) and kind not in {*essential, *_NEVER_LOOSE}
            if self._rng.random() < _ODDS[self._weight(kind)]
        ]
        for kind in sorted(extras, key=lambda kind: -_stock(kind)[0].size[0]):
            self._stand(kind, _TRIES)
        for host in list(self._things):
            self._fill(host)
        for _ in range(self._rng.integers(4)):
            self._hang("Painting")
        return [_entry(thing) for thing in self._things]

    def _weight(self, kind: str) -> int:
        return assets.rule(f"in{self._room.type}s", kind)

    def _pick(self, kind: str) -> assets.Asset:
        return _stock(kind)[self._rng.integers(len(_stock(kind)))]

    def _new(self, asset: assets.Asset, centre: Array, rotation: Array) -> Thing:
        self._count += 1
        return Thing(f"{asset.type}|{self._room.number}|{self._count}", asset, centre, rotation)

    def _site(self, asset: assets.Asset, where: str) -> tuple[Array, Array]:
        """A random centre and rotation. Against a wall, its back is to the wall."""
        rotation = _QUARTER_TURNS[self._rng.integers(4)]
        x0, y0, x1, y1 = self._room.box
        extent = np.abs(rotation.T) @ ((x1 - x0) / 2, (y1 - y0) / 2, 0)
        slack = extent - np.array(asset.size) / 2 - _WALL_GAP
        across, ahead = self._rng.uniform(-1, 1, 2)
        shares = {
            "inCorner": (np.sign(across), -1),
            "onEdge": (across, -1),
            "inMiddle": (across / 2, ahead / 2),
        }[where]
        middle = np.array([(x0 + x1) / 2, (y0 + y1) / 2, asset.size[2] / 2])
        return middle + rotation @ (slack * (*shares, 0)), rotation

    def _stand(self, kind: str, tries: int) -> None:
        places = [where for where in ("inCorner", "onEdge", "inMiddle") if assets.rule(where, kind)]
        if kind in ("DiningTable", "CoffeeTable"):
            places += ["inMiddle"] * 2
        for _ in range(tries):
            asset = self._pick(kind)
            centre, rotation = self._site(asset, places[self._rng.integers(len(places))])
            if self._claim(asset, centre, rotation, 0 if kind == "DiningTable" else _FRONT):
                if kind == "DiningTable":
                    self._add_chairs(self._things[-1])
                return

    def _add_chairs(self, table: Thing) -> None:
        chair = self._pick("Chair")
        for quarter in range(4):
            rotation = table.rotation @ _QUARTER_TURNS[quarter]
            distance = (table.size[1 - quarter % 2] + chair.size[1]) / 2 + 0.01
            x, y, _ = table.centre - distance * rotation[:, 1]
            if self._rng.random() < 0.75:
                self._claim(chair, np.array([x, y, chair.size[2] / 2]), rotation, 0)

    def _claim(self, asset: assets.Asset, centre: Array, rotation: Array, front: float) -> bool:
        """Adds it, unless it is in the way. `front` is the depth of ground to keep clear."""
        width, depth, height = asset.size
        room, box = self._room, _ground(centre, rotation, width, depth)
        if asset.type == "Fridge":
            front += 0.5  # For its door.
        ahead = centre + rotation[:, 1] * (depth + front) / 2
        approach = _ground(ahead, rotation, width, front) if front else box.grown(_FRONT)
        if (
            not room.box.covers(box)
            or sum(each.area for each in (box, *self._taken)) > _MAX_COVER * room.box.area
            or any(map(box.meets, (*self._taken, *(self._reserved if front else room.entrances))))
            or (height > _SILL and any(map(box.meets, room.windows)))
            or (front and (not room.box.covers(approach) or any(map(approach.meets, self._taken))))
        ):
            return False
        blocked = [box]
        if asset.type == "Fridge":
            leaf = centre + rotation @ (-0.44 * width, 0.9 * depth, 0)
            blocked.append(_ground(leaf, rotation, 0.12 * width, 0.8 * depth))
            if any(map(blocked[1].meets, room.entrances)):
                return False
        free = self._free
        for each in blocked:
            free = free.difference(shapely.box(*each.grown(_HALF_AISLE)))
        free = max(shapely.get_parts(free), key=lambda piece: piece.area, default=free)
        needed = [zone.grown(-0.1) for zone in (*self._reserved, approach)]
        if not shapely.intersects(free, shapely.box(*np.transpose(needed))).all():
            return False
        self._free = free
        self._taken.append(box)
        self._reserved.append(approach)
        if height > _SILL or asset.type in _ALWAYS_ON:
            self._hung.append(box.grown(0.1))
        self._things.append(self._new(asset, centre, rotation))
        return True

    def _fill(self, host: Thing) -> None:
        kind = host.asset.type
        loose = [
            child
            for child, odds in assets.usually_on(kind).items()
            if self._weight(child) and child not in _NEVER_LOOSE
            if self._rng.random() < min(0.85, _SMALL_ODDS * odds + 0.02)
        ]
        loose = [loose[index] for index in self._rng.permutation(len(loose))[:_MAX_CHILDREN]]
        loose.sort(key=lambda child: -_stock(child)[0].size[0])
        host.is_open = True
        if kind in _ALWAYS_ON:
            self._seat(self._pick(_ALWAYS_ON[kind]), host, np.array([0, -0.5, 0.5]))
        for child in loose:
            self._seat(self._pick(child), host, self._rng.uniform((-0.5, -0.3, -0.2), 0.5))

    def _seat(self, asset: assets.Asset, host: Thing, shares: Array) -> None:
        loose = asset.pickupable and asset.type not in ("Laptop", "Pillow")
        rotation = host.rotation @ turn(2, self._rng.uniform(-40, 40) * loose)
        thing = self._new(asset, host.centre, rotation)
        spot = host.room_for(thing, host.centre + host.rotation @ (shares * host.size))
        if spot is not None and self._room.box.covers(_ground(spot, rotation, *thing.size[:2])):
            thing.move(spot, host)

    def _hang(self, kind: str) -> None:
        asset = self._pick(kind)
        centre, rotation = self._site(asset, "onEdge")
        box = _ground(centre, rotation, *asset.size[:2])
        if not any(map(box.meets, (*self._hung, *self._room.entrances))):
            self._hung.append(box)
            centre[2] = 1.2 + asset.size[2] / 2
            self._things.append(self._new(asset, centre, rotation))


def _ground(centre: Array, rotation: Array, width: float, depth: float) -> Box:
    x, y, _ = centre.tolist()
    cos, sin = abs(rotation.item(0, 0)), abs(rotation.item(1, 0))
    wide, deep = (cos * width + sin * depth) / 2, (sin * width + cos * depth) / 2
    return Box(x - wide, y - deep, x + wide, y + deep)


def _entry(thing: Thing) -> Json:
    lift = (thing.size[2] - thing.asset.size[2]) / 2 if thing.host else 0
    yaw = -np.degrees(np.arctan2(thing.rotation[1, 0], thing.rotation[0, 0])) % 360
    return {
        "id": thing.id,
        "assetId": thing.asset.id,
        "position": vector((thing.centre - (0, 0, lift)).round(4)),
        "rotation": {"x": 0, "y": round(float(yaw), 2), "z": 0},
        "kinematic": not thing.asset.pickupable,
        "children": [_entry(child) for child in thing.contents],
    }
