"""Starts workers for one family of a stored run."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from kinitro.attachments import digests_in
from kinitro.errors import KinitroError, UsageError
from kinitro.host.families.trust import family_for_run
from kinitro.host.runtimes import Runtime
from kinitro.host.workers.fleet import Fleet
from kinitro.host.workers.survey import open_fleet, survey
from kinitro.runs.plan import FamilyRecord, differences
from kinitro.runs.store import Run, StoredEpisode


@dataclass(frozen=True)
class Reopened:
    fleet: Fleet
    changes: list[str]
    """How these workers differ from the run's. If they do, trajectories may too."""
    present: FamilyRecord
    """The family as it is installed. It, and never the run, says how strict a replay is."""
    other_files: str | None = None
    """Says so if the family's files differ from the run's and its identity does not show it."""

    @property
    def exact(self) -> bool:
        return self.present.metadata is None or self.present.metadata.replay == "exact"


@asynccontextmanager
async def reopen(
    run: Run, name: str, runtime: Runtime, at_once: int, folders: Sequence[str] = ()
) -> AsyncIterator[Reopened]:
    """`folders` are those of families that the catalog does not find."""
    family = family_for_run(run.path, name, runtime.families(), folders)
    recorded = run.plan.families[name]
    async with open_fleet(runtime, family, at_once, chosen=False) as fleet:
        fleet.start()
        await shelve_files(run, fleet)
        try:
            present = await survey(fleet, recorded.env_ids, recorded.options)
        except UsageError as error:
            raise KinitroError(f"cannot verify here: {name} has changed: {error}") from error
        if not present.verifiable:
            raise KinitroError(f"cannot verify here: {name} now runs an episode loop of its own")
        before, after = _build(run, recorded, present), _build(run, present, recorded)
        files = None if "content" in before else _other_files(recorded, present)
        yield Reopened(fleet, differences(before, after), present, files)


def _other_files(recorded: FamilyRecord, present: FamilyRecord) -> str | None:
    then, now = recorded.files_digest, present.files_digest
    if not then or not now or then == now:
        return None
    return (
        "files differ from those that the run recorded "
        f"(files_digest was {then[:12]} and is now {now[:12]})"
    )


async def shelve_files(run: Run, fleet: Fleet) -> None:
    """Give a fleet the content of a stored run's file options."""
    options = run.plan.families[fleet.family.name].options
    async with fleet.lane() as worker:
        file_options = worker.health.file_options if worker.health else []
    # A real run holds a file's content. A path would have us read a file of this machine.
    if paths := [name for name in file_options if isinstance(options.get(name), str)]:
        raise KinitroError(f"the run is edited: its option {paths[0]} names a path")
    fleet.shelf.contents |= run.files(digests_in(options))


def _build(run: Run, family: FamilyRecord, beside: FamilyRecord) -> dict[str, Any]:
    packages = family.machine.packages if family.machine else {}
    return family.build(beside) | {
        "horizon": family.horizon(run.plan.max_steps),
        # It decides no score, but the trajectory hash covers the way that it writes numbers.
        "package orjson": packages.get("orjson"),
    }


def scene_of(run: Run, stored: StoredEpisode) -> dict[str, Any]:
    """The arguments that set a stored episode's scene again."""
    return {
        "env_id": stored.slot.env_id,
        "seed": stored.result.extra.seed,
        "options": run.plan.families[stored.slot.family].options,
        "max_timesteps": run.plan.max_steps,
    }
