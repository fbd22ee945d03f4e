"""A file of golden trajectories, and what counts as a change from it."""

import math
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from kinitro.errors import UsageError
from kinitro.metadata import read_json_file

# Processors round differently, and renderers may differ by a few levels of a mean colour.
_ROUNDING, _TOLERANT, _SHADES = 1e-6, 0.05, 3
_MAX_BYTES = 16 << 20


class Golden(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    files_digest: str | None = None
    """Of the family's own files when they last played these trajectories."""
    ids: dict[str, tuple[dict[str, Any], dict[str, Any]]]
    """Each one's fingerprint: two episodes."""


def changes(
    env_id: str,
    before: Sequence[dict[str, Any]],
    after: Sequence[dict[str, Any]],
    exact: bool,
    ignored: Set[str] = frozenset(),
) -> list[str]:
    """Give a line for each part of an id's fingerprint that has moved."""
    tolerance = _ROUNDING if exact else _TOLERANT
    return [
        f"{env_id}, episode {index + 1}: {name} was {was.get(name)}, and is {now.get(name)}"
        for index, (was, now) in enumerate(zip(before, after, strict=True))
        for name in sorted((was.keys() | now.keys()) - ignored)
        if not _alike(was.get(name), now.get(name), _SHADES if name == "pictures" else tolerance)
    ]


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
