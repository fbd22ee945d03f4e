"""Records experts' successful episodes as a LeRobot dataset."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, closing
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from kinitro.errors import KinitroError, UsageError
from kinitro.host.concurrency import blocking
from kinitro.host.families.catalog import Catalog
from kinitro.host.runtimes import RuntimeOptions, open_runtime
from kinitro.host.workers.fleet import Fleet
from kinitro.host.workers.survey import open_fleet, survey, worker_count
from kinitro.runs.plan import MAX_EPISODES, FamilyRecord, draw_seed
from kinitro.spec import Spec

try:
    from kinitro.host.demos.demonstrator import FAILURES_IN_A_ROW, Demonstrator
    from kinitro.runs.dataset.columns import Columns
    from kinitro.runs.dataset.writer import DatasetWriter
except ModuleNotFoundError as error:
    raise KinitroError(
        f"demonstrations need the demos extra ({error}): pip install 'kinitro[demos]'"
    ) from None

_NOTES = {"env_id", "seed", "trajectory_sha256"}


class Tally(BaseModel):
    env_id: str
    episodes: int
    frames: int
    failed: int = Field(description="The expert's attempts that did not succeed, and are left out.")


class Demos(BaseModel):
    """What was recorded, and from what. A dataset keeps this as `meta/kinitro.json`."""

    seed: int
    episodes: int = Field(description="Asked for, for each id.")
    max_steps: int | None
    complete: bool
    summary: list[Tally]
    families: dict[str, FamilyRecord]
    spec: Spec


async def record_demos_async(
    envs: str | Sequence[str],
    out: str | os.PathLike[str],
    *,
    episodes: int = 50,
    seed: int | None = None,
    workers: int | None = None,
    runtime: str | RuntimeOptions = "process",
    max_steps: int | None = None,
    options: Mapping[str, Any] | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Demos:
    """Record `episodes` successes of each id. The arguments are `kinitro demos`'s.

    If it fails or is interrupted, `out` is a readable dataset of the episodes so far.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise UsageError(f"episodes must be from 1 to {MAX_EPISODES:,}, got {episodes}")
    folder, seed = Path(out), draw_seed() if seed is None else seed
    try:
        _require_unused(folder)
        async with AsyncExitStack() as stack:
            place = await stack.enter_async_context(open_runtime(runtime))
            at_once = min(worker_count(place, workers), episodes)
            cast: list[Demonstrator] = []
            for family, globs in Catalog(place.families()).select(envs).items():
                fleet = await stack.enter_async_context(open_fleet(place, family, at_once))
                fleet.start()
                record = await survey(fleet, globs, options or {}, True, built_in=["expert"])
                for env_id in record.env_ids:
                    columns = await _columns(fleet, record, env_id)
                    cast.append(Demonstrator(fleet, record, columns, seed, max_steps))
                    cast[0].columns.require_same(columns)
            return await _record(folder, cast, episodes, at_once, on_progress)
    except OSError as error:
        raise KinitroError(f"cannot record into {folder}: {error.strerror or error}") from error


record_demos = blocking(record_demos_async)


def _require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists already; a dataset needs a new or empty folder")


async def _columns(fleet: Fleet, family: FamilyRecord, env_id: str) -> Columns:
    if not family.verifiable:
        raise UsageError(f"{fleet.family.name} runs a loop of its own, which shows no observations")
    if family.privileged:
        raise UsageError("demonstrations hold what a scored policy sees; leave out `privileged`")
    told = await fleet.describe(env_id, family.options)
    return Columns(env_id, Spec(**{name: getattr(told, name) for name in Spec.model_fields}))


async def _record(
    folder: Path,
    cast: Sequence[Demonstrator],
    episodes: int,
    at_once: int,
    on_progress: Callable[[int, int], None] | None,
) -> Demos:
    _require_unused(folder)  # Again, since starting the workers may have taken minutes.
    writer = DatasetWriter(folder, cast[0].columns)

    def publish() -> Demos:
        demos = _account(writer, cast, episodes)
        writer.publish("+".join(demos.families), demos.model_dump(mode="json"))
        return demos

    try:
        for demonstrator in cast:
            # One more than the workers can play, so that they go on while pictures are compressed.
            async with aclosing(demonstrator.successes(episodes, at_once + 1)) as successes:
                async for shown in successes:
                    writer.add(shown.parts, shown.details.model_dump(include=_NOTES))
                    if writer.due:
                        publish()
                    if on_progress:
                        on_progress(len(writer.episodes), episodes * len(cast))
    finally:
        with closing(writer):
            demos = publish()
    if short := [tally.env_id for tally in demos.summary if tally.episodes < episodes]:
        hint = "; is --max-steps too low?" if demos.max_steps else ""
        raise KinitroError(
            f"the expert failed {FAILURES_IN_A_ROW} times in a row on {', '.join(short)}{hint}"
        )
    return demos


def _account(writer: DatasetWriter, cast: Sequence[Demonstrator], episodes: int) -> Demos:
    kept, frames = Counter[str](), Counter[str]()
    for episode in writer.episodes:
        kept[episode["env_id"]] += 1
        frames[episode["env_id"]] += episode["length"]
    failed = {each.columns.env_id: each.failed for each in cast}
    return Demos(
        seed=cast[0].seed,
        episodes=episodes,
        max_steps=cast[0].max_steps,
        complete=len(writer.episodes) == episodes * len(cast),
        summary=[
            Tally(env_id=env_id, episodes=kept[env_id], frames=frames[env_id], failed=count)
            for env_id, count in failed.items()
        ],
        families={each.fleet.family.name: each.family for each in cast},
        spec=cast[0].columns.spec,
    )
