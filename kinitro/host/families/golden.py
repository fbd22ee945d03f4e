"""A file of golden trajectories, and what counts as a change from it."""

import math
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, TypeAdapter

from kinitro.errors import UsageError
from kinitro.metadata import read_json_file

# Processors round differently, and renderers may differ by a few levels of a mean colour.
_ROUNDING, _TOLERANT, _SHADES = 1e-6, 0.05, 3
# How far an image's sketch may move, in pixels: rounding flips one here and there along an edge.
_PIXELS, _TOLERANT_PIXELS = 2.5, 6
_MAX_BYTES = 16 << 20
_SKETCHES = TypeAdapter(dict[str, list[int]])


def _has_sound_sketches(episode: dict[str, Any]) -> dict[str, Any]:
    _SKETCHES.validate_python(episode.get("images", {}), strict=True)
    return episode


_Episode = Annotated[dict[str, Any], AfterValidator(_has_sound_sketches)]


class Golden(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    files_digest: str | None = None
    """Of the family's own files when they last played these trajectories."""
    ids: dict[str, tuple[_Episode, _Episode]]
    """Each one's fingerprint: two episodes."""

    @property
    def unsketched(self) -> list[str]:
        """List the ids that an earlier release recorded, too coarsely to show a small object."""
        return [env_id for env_id, (first, _) in self.ids.items() if "images" not in first]


def changes(
    env_id: str,
    before: Sequence[dict[str, Any]],
    after: Sequence[dict[str, Any]],
    exact: bool,
    ignored: Set[str] = frozenset(),
) -> list[str]:
    """Give a line for each part of an id's fingerprint that has moved."""
    tolerance, pixels = (_ROUNDING, _PIXELS) if exact else (_TOLERANT, _TOLERANT_PIXELS)
    lines = []
    for index, (was, now) in enumerate(zip(before, after, strict=True)):
        moved = [
            f"{name} was {was.get(name)}, and is {now.get(name)}"
            for name in sorted((was.keys() | now.keys()) - ignored - {"images"})
            if not _alike(
                was.get(name), now.get(name), _SHADES if name == "pictures" else tolerance
            )
        ]
        if "images" in was.keys() - ignored:
            moved += [
                f"the image of {name} has changed"
                for name in was["images"] | now["images"]
                if not same_image(was["images"].get(name), now["images"].get(name), pixels)
            ]
        lines += [f"{env_id}, episode {index + 1}: {each}" for each in moved]
    return lines


def same_image(was: list[int] | None, now: list[int] | None, pixels: float = _PIXELS) -> bool:
    """Tell whether two sketches differ by no more than rounding does."""
    if not was or not now or len(was) != len(now):
        return False
    return math.dist(was, now) <= pixels * math.sqrt(len(was))


def read_golden(path: Path) -> Golden:
    if not path.exists():
        raise UsageError(f"there is no {path}; --write makes it")
    return read_json_file(path, Golden, _MAX_BYTES)


def _alike(was: Any, now: Any, tolerance: float) -> bool:
    if isinstance(was, dict) and isinstance(now, dict):
        return was.keys() == now.keys() and all(
            _alike(was[key], now[key], tolerance) for key in was
        )
    if isinstance(was, list) and isinstance(now, list):
        pairs = zip(was, now, strict=False)
        return len(was) == len(now) and all(_alike(*pair, tolerance) for pair in pairs)
    if isinstance(was, int | float) and isinstance(now, int | float):
        return math.isclose(was, now, rel_tol=_ROUNDING, abs_tol=tolerance)
    return bool(was == now)
