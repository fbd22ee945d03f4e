"""A house without its objects: floors, walls, doorways, windows and the ceiling, as boxes."""

import itertools
from typing import NamedTuple

import looks
import numpy as np
import shapely
from house import Array, House, Material, Opening, Room, Unusable, Wall

MAX_SIDE = 60.0
MAX_SHAPES = 8192
"""As many as the fast renderer draws."""
# Walls have no thickness in a house file, and furniture stands flush with them.
_SKIN, _SKIRTING, _TRIM = 0.004, 0.012, 0.05
_SAME_LINE = 0.02


class Slab(NamedTuple):
    centre: tuple[float, float, float]
    half: tuple[float, float, float]
    along: Array
    """The direction of its x axis on the ground."""
    colour: looks.Rgb
    finish: str = "plain"


class _Hole(NamedTuple):
    start: float
    end: float
    bottom: float
    top: float


class _Openings:
    """A house's doors, or its windows."""

    def __init__(self, openings: list[Opening], walls: dict[str, Wall]) -> None:
        self._openings = openings
        spans = [_span(opening, walls[opening.wall0]) for opening in openings]
        self._spans = np.reshape(spans, (-1, 2, 2))

    def holes(
        self, start: Array, along: Array, inward: Array, length: float
    ) -> list[tuple[_Hole, Opening]]:
        """Those in a wall, in order along it."""
        offsets, found = self._spans - start, []
        ends = np.sort((offsets @ along).clip(0, length))
        in_line = np.abs(offsets @ inward).max(axis=1) < _SAME_LINE
        for index in np.flatnonzero(in_line & (ends[:, 1] - ends[:, 0] > _SAME_LINE)).tolist():
            opening, (near, far) = self._openings[index], ends[index].tolist()
            heights = sorted(corner.y for corner in opening.hole_polygon)
            found.append((_Hole(near, far, *heights), opening))
        return sorted(found, key=lambda pair: pair[0])


def check_shape_count(count: int) -> None:
    if count > MAX_SHAPES:
        raise Unusable(f"it takes more than {MAX_SHAPES:,} shapes to draw")


class Shell:
    def __init__(self, house: House) -> None:
        if not house.rooms:
            raise Unusable("it has no rooms")
        outlines = {room.id: _outline(room) for room in house.rooms}
        if len(outlines) < len(house.rooms):
            raise Unusable("two rooms have the same id")
        # Rooms that share an edge may miss each other by rounding.
        self.ground = shapely.union_all(shapely.buffer(list(outlines.values()), 0.005, quad_segs=1))
        shapely.prepare(self.ground)
        x0, y0, x1, y1 = self.ground.bounds
        if max(x1 - x0, y1 - y0) > MAX_SIDE:
            raise Unusable(f"it is more than {MAX_SIDE:g} m across")
        self.slabs: list[Slab] = []
        self._barriers: list[list[float]] = []
        self._walls = {wall.id: wall for wall in house.walls}
        self._doors = _Openings(house.doors, self._walls)
        self._windows = _Openings(house.windows, self._walls)
        for index, room in enumerate(house.rooms):
            self._lay_floor(outlines[room.id], _colour(room.floor_material, "floor"), index)
        for wall in house.walls:
            if not (wall.empty or wall.is_exterior):
                self._raise(wall, outlines.get(wall.room_id or "", self.ground))
        top = max((point.y for wall in house.walls for point in wall.polygon), default=3.0)
        self._level((x0, y0, x1, y1), top + 0.01, (0.62, 0.62, 0.6), "glow")
        self.barriers = np.array(self._barriers).reshape(-1, 6)
        """Rectangles, as `Floor` takes them."""

    def _add(self, slab: Slab) -> None:
        self.slabs.append(slab)
        check_shape_count(len(self.slabs))

    def _lay_floor(self, outline: shapely.Polygon, colour: looks.Rgb, index: int) -> None:
        _, south, _, north = outline.bounds
        for west, east in itertools.pairwise(np.unique(shapely.get_coordinates(outline)[:, 0])):
            strip = outline.intersection(shapely.box(west, south, east, north))
            for piece in shapely.get_parts(strip):
                if piece.area > 1e-6:  # Strips along a slanting wall overlap the next room's.
                    self._level(piece.bounds, -2e-4 * (index % 10), colour, "floor")

    def _level(self, bounds: tuple[float, ...], top: float, colour: looks.Rgb, finish: str) -> None:
        x0, y0, x1, y1 = bounds
        centre = (x0 + x1) / 2, (y0 + y1) / 2, top - 0.01
        half = (x1 - x0) / 2, (y1 - y0) / 2, 0.01
        self._add(Slab(centre, half, np.array([1.0, 0.0]), colour, finish))

    def _raise(self, wall: Wall, room: shapely.Geometry) -> None:
        start, end = wall.ends
        length, height = float(np.linalg.norm(end - start)), max(p.y for p in wall.polygon)
        if length < 1e-3:
            return
        along = (end - start) / length
        inward = np.array([-along[1], along[0]])
        if not shapely.contains_xy(room, *((start + end) / 2 + 0.05 * inward)):
            inward = -inward

        def panel(hole: _Hole, depth: float, colour: looks.Rgb, finish: str = "plain") -> None:
            half = (hole.end - hole.start) / 2, depth / 2, (hole.top - hole.bottom) / 2
            if min(half) > 1e-4:
                x, y = (start + along * (hole.start + half[0]) + inward * half[1]).tolist()
                self._add(Slab((x, y, hole.bottom + half[2]), half, along, colour, finish))

        paint, white = _colour(wall.material, "wall"), looks.rgb("white")
        edges = [0.0]
        for hole, door in self._doors.holes(start, along, inward, length):
            near, far, _, top = hole
            for trim in (near - _TRIM, near, 0, top), (far, far + _TRIM, 0, top):
                panel(_Hole(*trim), 0.03, white)
            panel(_Hole(near - _TRIM, far + _TRIM, top, top + _TRIM), 0.03, white)
            if self._is_passable(door):
                panel(hole._replace(bottom=top, top=height), _SKIN, paint)
                edges += [near, far]
            else:
                panel(hole, 0.02, looks.rgb("wood", door.asset_id))
                panel(_Hole(far - 0.2, far - 0.08, 1.0, 1.04), 0.06, looks.rgb("brass"))
        edges.append(length)
        for near, far in zip(edges[::2], edges[1::2], strict=True):
            if far > near:
                panel(_Hole(near, far, 0, height), _SKIN, paint)
                panel(_Hole(near, far, 0, 0.09), _SKIRTING, white)
                middle = start + along * (near + far) / 2
                self._barriers.append([*middle, *along, (far - near) / 2, _SKIN])
        for hole, _ in self._windows.holes(start, along, inward, length):
            near, far, bottom, top = hole
            panel(hole, 0.012, white)
            for left, right in (near + _TRIM / 2, (near + far) / 2), ((near + far) / 2, far - 0.02):
                pane = _Hole(left + 0.02, right - 0.02, bottom + _TRIM, top - _TRIM)
                panel(pane, 0.016, (0.45, 0.6, 0.75), "glow")

    def _is_passable(self, door: Opening) -> bool:
        other = self._walls.get(door.wall1 or "")
        if other is None or other.is_exterior or self._walls[door.wall0].is_exterior:
            return False
        return door.asset_id.startswith("Doorframe") or (door.openness or 0) >= 0.5


def _span(opening: Opening, wall: Wall) -> Array:
    """Its two ends on the ground."""
    one, other = opening.hole_polygon
    if abs(one.y - other.y) < 1e-3:
        raise Unusable(f"the hole of {opening.id!r} has no height")
    start, end = wall.ends
    along = (end - start) / max(float(np.linalg.norm(end - start)), 1e-9)
    return np.array([start + along * corner.x for corner in (one, other)])


def _outline(room: Room) -> shapely.Polygon:
    outline = shapely.Polygon([(point.x, point.z) for point in room.floor_polygon])
    if not outline.is_valid or not outline.area:
        raise Unusable(f"the floor of {room.id!r} crosses itself or has no area")
    return outline


def _colour(material: Material | None, palette: str) -> looks.Rgb:
    """We have none of Unity's textures, so a material's name picks a shade."""
    if material and (paint := material.color):
        # Lightened, since a black wall would hide the room's corners.
        red, green, blue = (0.35 + 0.6 * np.clip([paint.r, paint.g, paint.b], 0, 1)).tolist()
        return red, green, blue
    return looks.rgb(palette, (material and material.name) or "")
