"""Golden trajectories: a file of each id's behaviour, which may change only with the version."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from kinitro.errors import KinitroError, UsageError
from kinitro.host.families.catalog import Catalog
from kinitro.host.runtimes import RuntimeOptions, open_runtime
from kinitro.host.workers.survey import list_ids, open_fleet
from kinitro.metadata import read_json_file

# Processors round differently, and renderers may differ by a few levels of a mean colour.
_ROUNDING, _TOLERANT, _SHADES = 1e-6, 0.05, 3
_CHANGES_SHOWN = 10
_MAX_BYTES = 16 << 20


class Golden(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    ids: dict[str, tuple[dict[str, Any], dict[str, Any]]]
    """Each one's fingerprint: two episodes."""


@dataclass(frozen=True)
class Behaviour:
    """A family as it plays now."""

    played: Golden
    exact: bool
    skipped: dict[str, str]
    """Why each of these ids cannot load here."""

    def changes(self, golden: Golden) -> list[str]:
        """A line for each part of each id, of those in both, that has moved."""
        tolerance = _ROUNDING if self.exact else _TOLERANT
        return [
            f"{env_id}, episode {index + 1}: {name} was {was.get(name)}, and is {now.get(name)}"
            for env_id, episodes in self.played.ids.items()
            if env_id in golden.ids
            for index, (was, now) in enumerate(zip(golden.ids[env_id], episodes, strict=True))
            for name in sorted(was.keys() | now.keys())
            if not _alike(
                was.get(name), now.get(name), _SHADES if name == "pictures" else tolerance
            )
        ]

    def hold_to(self, golden: Golden) -> None:
        if (version := self.played.version) != golden.version:
            raise KinitroError(f"the version was {golden.version} and is {version}; use --write")
        if differing := self.played.ids.keys() ^ (golden.ids.keys() - self.skipped):
            raise KinitroError(f"{min(differing)} has been added or removed; use --write")
        self._refuse_changes(golden)

    def write(self, path: Path) -> None:
        ids = self.played.ids
        if path.exists() and (old := read_golden(path)).version >= self.played.version:
            self._refuse_changes(old)
            # The old numbers stay, or changes within the tolerance could add up unseen.
            ids = ids | {key: old.ids[key] for key in old.ids if key in ids or key in self.skipped}
        # One line for each id, so that a diff names the ids that moved.
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in ids.items())
        try:
            path.write_text(f'{{"version": {self.played.version}, "ids": {{\n{lines}\n}}}}\n')
        except OSError as error:
            raise KinitroError(f"cannot write {path}: {error.strerror}") from error

    def _refuse_changes(self, golden: Golden) -> None:
        if moved := self.changes(golden):
            problem = 'behaviour has changed. If that is meant, raise "version" in metadata.json'
            raise KinitroError("\n  ".join([f"{problem} and use --write", *moved[:_CHANGES_SHOWN]]))


def read_golden(path: Path) -> Golden:
    if not path.exists():
        raise UsageError(f"there is no {path}; --write makes it")
    return read_json_file(path, Golden, _MAX_BYTES)


async def measure(name: str, runtime: str | RuntimeOptions = "process") -> Behaviour:
    played: dict[str, Any] = {}
    skipped = {}
    async with open_runtime(runtime) as place:
        family = Catalog(place.families()).family(name)
        async with open_fleet(place, family) as fleet:
            env_ids = await list_ids(fleet)
            async with fleet.lane() as worker:
                health = worker.health
            if not (health and health.platform_loop):
                raise UsageError(f"{family.name} has a hand-written Actor, and no trajectories")
            for env_id in env_ids:
                try:
                    # A family's ids share their cameras, and starting a renderer is the slow part.
                    played[env_id] = await fleet.call(
                        "fingerprint", env_id=env_id, images=not played
                    )
                except UsageError as error:
                    skipped[env_id] = str(error)
    if not played:
        raise KinitroError(f"no id of {family.name} can load here: {skipped[env_ids[0]]}")
    metadata = health.staged.metadata
    return Behaviour(
        Golden(version=metadata.version, ids=played), metadata.replay == "exact", skipped
    )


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
