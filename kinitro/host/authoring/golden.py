"""Golden trajectories: a file of each id's behaviour, which may change only with the version."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kinitro.errors import KinitroError, UsageError
from kinitro.host.families.catalog import Catalog
from kinitro.host.families.golden import Golden, changes, read_golden
from kinitro.host.runtimes import RuntimeOptions, open_runtime
from kinitro.host.workers.identity import files_digest
from kinitro.host.workers.survey import list_ids, open_fleet

__all__ = ["Behaviour", "default_file", "measure", "read_golden"]
_CHANGES_SHOWN = 10


@dataclass(frozen=True)
class Behaviour:
    """A family as it plays now."""

    played: Golden
    exact: bool
    skipped: dict[str, str]
    """Why each of these ids cannot load here."""

    def changes(self, golden: Golden) -> list[str]:
        """A line for each part of each id, of those in both, that has moved."""
        return [
            line
            for env_id, episodes in self.played.ids.items()
            if env_id in golden.ids
            for line in changes(env_id, golden.ids[env_id], episodes, self.exact)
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
            kept = {key: old.ids[key] for key in old.ids if key in ids or key in self.skipped}
            for key in ids.keys() & old.unsketched:
                kept[key] = ids[key][0] | kept[key][0], ids[key][1] | kept[key][1]
            ids = ids | kept
        # One line for each id, so that a diff names the ids that moved.
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in ids.items())
        head = json.dumps(self.played.model_dump(exclude={"ids"}))[1:-1]
        try:
            path.write_text(f'{{{head}, "ids": {{\n{lines}\n}}}}\n')
        except OSError as error:
            raise KinitroError(f"cannot write {path}: {error.strerror}") from error

    def _refuse_changes(self, golden: Golden) -> None:
        if moved := self.changes(golden):
            problem = 'behaviour has changed. If that is meant, raise "version" in metadata.json'
            raise KinitroError("\n  ".join([f"{problem} and use --write", *moved[:_CHANGES_SHOWN]]))


def default_file(name: str) -> Path:
    """Find where a family keeps its golden trajectories."""
    if (path := Catalog().family(name).golden_file) is None:
        raise UsageError(f"{name} has no folder here, so name the golden file")
    return path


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
                    # Rendering every step is slow, so only the first id does.
                    played[env_id] = await fleet.call(
                        "fingerprint", env_id=env_id, images=not played, sketches=True
                    )
                except UsageError as error:
                    skipped[env_id] = str(error)
    if not played:
        raise KinitroError(f"no id of {family.name} can load here: {skipped[env_ids[0]]}")
    metadata = health.staged.metadata
    now = Golden(version=metadata.version, files_digest=files_digest(family, health), ids=played)
    return Behaviour(now, metadata.replay == "exact", skipped)
