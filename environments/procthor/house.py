"""ProcTHOR's house format, schema 1.0.0, and the way between its frame and ours.

A house is left-handed with y up. Swapping y and z gives our world: right-handed with z up.
Fields that are not named here are kept, for Unity.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, TypeVar

import assets
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

Array = NDArray[np.float64]
MAX_METRES, MAX_ITEMS, MAX_CORNERS, MAX_STACK = 1000, 2000, 1000, 16
_Coordinate = Annotated[float, Field(ge=-MAX_METRES, le=MAX_METRES)]
_Entry = TypeVar("_Entry")
# Otherwise a list of a million wrong entries would be given a million errors.
_List = Annotated[list[_Entry], Field(fail_fast=True)]


class Unusable(Exception):
    """A well-formed house in which no episode can be played. The message says why."""


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_camel, allow_inf_nan=False)


class Vector(_Part):
    x: _Coordinate
    y: _Coordinate
    z: _Coordinate = 0

    @property
    def world(self) -> Array:
        return np.array([self.x, self.z, self.y], float)


def vector(world: ArrayLike) -> dict[str, float]:
    x, z, y = np.asarray(world, float).tolist()
    return {"x": x, "y": y, "z": z}


def rotation_matrix(euler: Vector) -> Array:
    """Unity turns about its z, then x, then y. Each turn is clockwise in our frame."""
    return turn(2, -euler.y) @ turn(0, -euler.x) @ turn(1, -euler.z)


def turn(axis: int, degrees: float) -> Array:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix, angle = np.eye(3), np.radians(degrees)
    cos, sin = np.cos(angle), np.sin(angle)
    matrix[first, first] = matrix[second, second] = cos
    matrix[second, first], matrix[first, second] = sin, -sin
    return matrix


class Colour(_Part):
    r: float
    g: float
    b: float


class Material(_Part):
    name: str | None = None
    color: Colour | None = None


class Room(_Part):
    id: str
    room_type: str = ""
    floor_polygon: _List[Vector] = Field(min_length=3, max_length=MAX_CORNERS)
    floor_material: Material | None = None


class Wall(_Part):
    id: str
    room_id: str | None = None
    polygon: _List[Vector] = Field(min_length=4, max_length=4)
    material: Material | None = None
    empty: bool = False

    @property
    def ends(self) -> Array:
        """Its two lower corners, from the one that holes are measured from."""
        lower = sorted(range(4), key=lambda index: self.polygon[index].y)[:2]
        return np.array([self.polygon[index].world[:2] for index in sorted(lower)])

    @property
    def is_exterior(self) -> bool:
        return "exterior" in self.id


class Opening(_Part):
    id: str
    asset_id: str
    wall0: str = Field(alias="wall0")
    wall1: str | None = Field(default=None, alias="wall1")
    hole_polygon: _List[Vector] = Field(min_length=2, max_length=2)
    openness: float | None = None


class Item(_Part):
    id: str
    asset_id: str
    position: Vector
    """The centre of its bounding box."""
    rotation: Vector
    openness: float | None = None
    is_on: bool | None = None
    children: _List["Item"] | None = None

    def family(self) -> Iterator["Item"]:
        yield self
        for child in self.children or ():
            yield from child.family()


class Metadata(_Part):
    version: Literal["1.0.0"] = Field(alias="schema")


class House(_Part):
    metadata: Metadata
    rooms: _List[Room] = Field(max_length=MAX_ITEMS)
    walls: _List[Wall] = Field(max_length=MAX_ITEMS)
    objects: _List[Item]
    doors: _List[Opening] = Field(max_length=MAX_ITEMS)
    windows: _List[Opening] = Field(max_length=MAX_ITEMS)

    def items(self) -> list[Item]:
        return [each for item in self.objects for each in item.family()]

    def document(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_unset=True)

    @model_validator(mode="before")
    @classmethod
    def _in_current_schema(cls, given: Any) -> Any:
        try:
            # ProcTHOR writes null for a part that it has not made.
            given |= {part: given.get(part) or [] for part in ("doors", "windows", "objects")}
            if given["metadata"].get("schema", "0.0.1") == "0.0.1":
                _upgrade(given)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it is not a ProcTHOR house ({error!r})") from error
        _check_counts(given["objects"])
        return given

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        walls = {wall.id for wall in self.walls}
        for opening in (*self.doors, *self.windows):
            if opening.wall0 not in walls:
                raise ValueError(f"{opening.id!r} is in a wall {opening.wall0!r} that is missing")
        if sum(len(room.floor_polygon) for room in self.rooms) > MAX_CORNERS:
            raise ValueError(f"its floors have more than {MAX_CORNERS} corners")
        return self


def _check_counts(objects: Any) -> None:
    """Before they are validated, so anything may stand for an object or its children."""
    level, count = [{"children": objects}], 0
    for _ in range(MAX_STACK + 1):
        lists = (each.get("children") for each in level if isinstance(each, dict))
        level = [child for each in lists if isinstance(each, list) for child in each]
        if (count := count + len(level)) > MAX_ITEMS:
            raise ValueError(f"it has more than {MAX_ITEMS} objects")
        if not level:
            return
    raise ValueError(f"its objects are nested more than {MAX_STACK} deep")


def _upgrade(house: dict[str, Any]) -> None:
    """From schema 0.0.1, which named materials by a string, and holes by a box and an offset."""
    _gather(house.get("proceduralParameters") or {}, "ceilingMaterial", "ceilingColor")
    for room in house["rooms"]:
        _gather(room, "floorMaterial", "floorColor")
    for wall in house["walls"]:
        if "materialId" in wall:
            wall["material"] = wall.pop("materialId")
        _gather(wall, "material", "color")
    for item in house["objects"]:
        _gather(item, "material", "color")
    for opening in (*house["doors"], *house["windows"]):
        _gather(opening, "material", "color")
        box, offset = opening.pop("boundingBox"), opening.pop("assetOffset")
        if (asset := assets.by_id().get(opening["assetId"])) is None:
            raise ValueError(f"the asset {opening['assetId']!r} is not in ProcTHOR's database")
        width, _, height = asset.size
        opening["holePolygon"] = [box["min"], box["max"]]
        opening["assetPosition"] = {
            "x": box["min"]["x"] + offset["x"] + width / 2,
            "y": box["min"]["y"] + offset["y"] + height / 2,
            "z": 0,
        }
    house["metadata"]["schema"] = "1.0.0"


def _gather(owner: dict[str, Any], material: str, colour: str) -> None:
    found = {"name": owner.pop(material, None), "color": owner.pop(colour, None)}
    if found := {key: value for key, value in found.items() if value is not None}:
        owner[material] = found
