"""Starts workers for one family of a stored run."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from kinitro.attachments import digests_in
from kinitro.errors import KinitroError, UsageError
from kinitro.host.families.catalog import Catalog
from kinitro.host.runtimes import Runtime
from kinitro.host.workers.fleet import Fleet
from kinitro.host.workers.survey import open_fleet, survey
from kinitro.runs.plan import differences
from kinitro.runs.store import Run, StoredEpisode


@dataclass(frozen=True)
class Reopened:
    fleet: Fleet
    changes: list[str]
    """How these workers differ from the run's. If they do, trajectories may too."""


@asynccontextmanager
async def reopen(
    run: Run, name: str, runtime: Runtime, at_once: int, folders: Sequence[str] = ()
) -> AsyncIterator[Reopened]:
    """`folders` are those of families that the catalog does not find."""
    known = Catalog(runtime.families(), folders).families
    if name not in known:
        raise KinitroError(
            f"the run needs the family {name}: work from its project, or pass --family FOLDER"
        )
    recorded = run.plan.families[name]
    async with open_fleet(runtime, known[name], at_once) as fleet:
        fleet.start()
        fleet.shelf.contents |= run.files(digests_in(recorded.options))
        try:
            present = await survey(fleet, recorded.env_ids, recorded.options)
        except UsageError as error:
            raise KinitroError(f"cannot verify here: {name} has changed: {error}") from error
        yield Reopened(fleet, differences(recorded.build(present), present.build(recorded)))


def scene_of(run: Run, stored: StoredEpisode) -> dict[str, Any]:
    """The arguments that set a stored episode's scene again."""
    return {
        "env_id": stored.slot.env_id,
        "seed": stored.result.extra.seed,
        "options": run.plan.families[stored.slot.family].options,
        "max_timesteps": run.plan.max_steps,
    }
