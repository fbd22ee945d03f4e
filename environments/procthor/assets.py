"""The `procthor` package's database files. Its code is never imported: that takes seconds."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import orjson


@dataclass(frozen=True, slots=True)
class Asset:
    id: str
    type: str
    size: tuple[float, float, float]
    """Width, depth and height, in metres. The front faces along the depth."""
    pickupable: bool
    openable: bool
    toggleable: bool
    receptacle: bool


@cache
def database(name: str) -> Any:
    path = distribution("procthor").locate_file(f"procthor/databases/{name}.json")
    return orjson.loads(Path(str(path)).read_bytes())


@cache
def by_type() -> dict[str, list[Asset]]:
    return {kind: list(map(_asset, rows)) for kind, rows in database("asset-database").items()}


@cache
def by_id() -> dict[str, Asset]:
    return {asset.id: asset for assets in by_type().values() for asset in assets}


def _asset(row: dict[str, Any]) -> Asset:
    box, properties = row["boundingBox"], row.get("secondaryProperties", ())
    return Asset(
        id=row["assetId"],
        type=row["objectType"],
        size=(box["x"], box["z"], box["y"]),
        pickupable=row.get("primaryProperty") == "CanPickup",
        openable="CanOpen" in properties,
        toggleable="CanToggleOnOff" in properties,
        receptacle="Receptacle" in properties,
    )


@cache
def rule(name: str, kind: str) -> int:
    """A placement rule, such as `onFloor`, or `inKitchens` from 0 (never) to 2 (usually)."""
    return int(database("placement-annotations")[name][kind] or 0)


@cache
def usually_on(receptacle: str) -> dict[str, float]:
    """The share of such receptacles, in AI2-THOR's own scenes, that hold each type."""
    found = database("receptacles").get(receptacle, {})
    return {kind: odds["p"] for kind, odds in found.items() if kind in by_type()}


_NOUNS = {
    "ArmChair": "arm chair",
    "BasketBall": "basketball",
    "CD": "CD",
    "CounterTop": "countertop",
    "Desktop": "desktop computer",
    "HousePlant": "house plant",
    "KeyChain": "keychain",
    "TVStand": "TV stand",
    "TableTopDecor": "tabletop ornament",
    "AluminumFoil": "box of aluminum foil",
    "Boots": "pair of boots",
    "Blinds": "set of blinds",
    "Bread": "loaf of bread",
    "ToiletPaper": "roll of toilet paper",
}


@cache
def noun(kind: str) -> str:
    return _NOUNS.get(kind) or re.sub(r"(?<!^)(?=[A-Z])", " ", kind).lower()
