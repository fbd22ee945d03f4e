"""The Python API: score policies on environments, and get the stored run."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kinitro.errors import UsageError, first_problem, one_line
from kinitro.host.concurrency import blocking, together
from kinitro.host.families.catalog import Catalog, Family, match_ids
from kinitro.host.policies.downtime import DEFAULT_MAX_DOWNTIME
from kinitro.host.policies.entrants import Contender, Entrant, contenders
from kinitro.host.policies.pauses import pause_reporter
from kinitro.host.runtimes import Runtime, RuntimeOptions, open_runtime
from kinitro.host.scoring.dispatch import Dispatcher
from kinitro.host.scoring.earlier_plan import (
    keep_deadlines,
    refuse_own_settings,
    require_same_identity,
    select_families,
)
from kinitro.host.workers.fleet import Fleet
from kinitro.host.workers.reopen import shelve_files
from kinitro.host.workers.survey import open_fleet, survey, worker_count
from kinitro.results import EpisodeResult
from kinitro.runs.plan import MAX_EPISODES, FamilyRecord, Plan, Slot, draw_seed
from kinitro.runs.store import DATABASE, Run
from kinitro.runs.writer import new_folder_name, open_for_writing
from kinitro.worker.policies.local import BUILT_IN
from kinitro.worker.policies.mapping import Layout

log = logging.getLogger("kinitro")
DEFAULT_EPISODES = 10


async def evaluate_async(
    envs: str | Sequence[str],
    policy: str | Entrant | Sequence[str | Entrant],
    *,
    episodes: int | None = None,
    seed: int | None = None,
    seed_from: str | os.PathLike[str] | None = None,
    plan_from: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    runtime: str | RuntimeOptions = "process",
    max_steps: int | None = None,
    action_timeout: float | None = None,
    warmup_timeout: float | None = None,
    images: bool = True,
    options: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    allow_dead: bool = False,
    max_downtime: float = DEFAULT_MAX_DOWNTIME,
    retry_faults: bool = False,
    on_start: Callable[[Run], None] | None = None,
    on_episode: Callable[[Slot, EpisodeResult], None] | None = None,
) -> Run:
    """Score each policy on `episodes` episodes of each id. The arguments are `kinitro eval`'s.

    If `out` holds the same run already, it is resumed. Check `Run.complete`: episodes are left
    unscored if their environment kept failing, or their policy was down past `max_downtime`.
    With `plan_from`, `envs` is empty, or names the folders of families kept elsewhere.
    """
    if not 0 <= max_downtime < math.inf:
        raise UsageError(f"--max-downtime must be a number of seconds, got {max_downtime}")
    entrants = contenders([policy] if isinstance(policy, str | Entrant) else policy, max_downtime)
    sources = {name: entrant.source for name, entrant in entrants.items()}
    folder = Path(out) if out is not None else new_folder_name()
    earlier = None if plan_from is None else Run(plan_from)
    settings: dict[str, Any]
    if earlier:
        refuse_own_settings(
            {
                "--episodes": episodes,
                "--seed": seed,
                "--seed-from": seed_from,
                "--max-steps": max_steps,
                "--action-timeout": action_timeout,
                "--warmup-timeout": warmup_timeout,
                "--no-images": None if images else True,
                "-o": options or None,
            }
        )
        settings = dict(earlier.plan)
    else:
        settings = {
            "seed": _choose_seed(seed, seed_from, folder),
            "episodes": DEFAULT_EPISODES if episodes is None else episodes,
            "max_steps": max_steps,
            "action_timeout": action_timeout,
            "warmup_timeout": warmup_timeout,
            "images": images,
        }
    try:
        outline = Plan.model_validate(settings | {"entrants": sources, "families": {}})
    except ValidationError as error:
        raise UsageError(first_problem(error)) from None
    async with AsyncExitStack() as stack:
        place = await stack.enter_async_context(open_runtime(runtime))
        if earlier:
            selection = select_families(earlier, place.families(), envs)
        else:
            selection = Catalog(place.families()).select(envs)
        # Each entrant gets a place of its own, so that a slow one holds up no other.
        at_once = max(worker_count(place, workers), len(entrants))
        for entrant in entrants.values():
            await stack.enter_async_context(entrant.started())
        await together(entrant.reach(place, allow_dead) for entrant in entrants.values())
        remote = [entrant for entrant in entrants.values() if entrant.endpoint]
        if tunnelled := [entrant for entrant in remote if entrant.is_tunnelled]:
            pauses_url = await place.policy_url(stack.enter_context(pause_reporter()))
            for entrant in tunnelled:
                entrant.pauses_url = pauses_url
        fleets: dict[str, Fleet] = {}
        for family, globs in selection.items():
            useful = _useful_places(place, family, globs, outline.episodes, entrants.values())
            opening = open_fleet(place, family, min(at_once, useful or at_once), chosen=not earlier)
            fleets[family.name] = await stack.enter_async_context(opening)
        # They start side by side. Later families need only one worker until their turn comes.
        for turn, fleet in enumerate(fleets.values()):
            fleet.start(1 if turn else None)
        records: dict[str, FamilyRecord] = {}
        for family, globs in selection.items():
            fleet = fleets[family.name]
            if earlier:
                options = earlier.plan.families[family.name].options
                await shelve_files(earlier, fleet)
            record = records[family.name] = await survey(
                fleet,
                globs,
                options or {},
                start_cameras=outline.images and bool(remote),
                built_in=BUILT_IN.keys() & outline.entrants.values(),
            )
            await _fit_mappings(fleet, record, remote, outline.images)
            if record.verifiable:
                # The survey tried the first id. Loading every task would be slow.
                if len(record.env_ids) > 1:
                    await fleet.describe(record.env_ids[-1], record.options)
                for entrant in remote:
                    await entrant.reach_from(fleet, allow_dead)
        plan = outline.model_copy(update={"families": records})
        if earlier:
            require_same_identity(earlier.plan, records)
            plan = keep_deadlines(earlier.plan, plan)
        elif (folder / DATABASE).exists():
            plan = keep_deadlines(Run(folder).plan, plan)
        if plan.size > MAX_EPISODES:
            raise UsageError(f"a run has at most {MAX_EPISODES:,} episodes; this has {plan.size:,}")
        writer = stack.enter_context(open_for_writing(folder, plan))
        for entrant in remote:
            entrant.keep_mapping(folder)
        dispatcher = Dispatcher(
            writer,
            fleets,
            entrants,
            workers=at_once,
            allow_dead=allow_dead,
            retry_faults=retry_faults,
            on_episode=on_episode,
        )
        if on_start:
            on_start(writer.run)
        _report_stored_episodes(writer.run, dispatcher.episodes_left)
        _report_idle_workers(entrants.values(), min(at_once, dispatcher.episodes_left))
        await dispatcher.run()
    return writer.run


evaluate = blocking(evaluate_async)


async def _fit_mappings(
    fleet: Fleet, family: FamilyRecord, entrants: Iterable[Contender], images: bool
) -> None:
    """A mapping that names what the environment lacks is an error now, before any run."""
    if not (mappings := [entrant.mapping for entrant in entrants if entrant.mapping]):
        return
    if not family.verifiable:
        raise UsageError(f"{fleet.family.name} has a loop of its own, which speaks only HTTP")
    if not images and any(mapping.cameras for mapping in mappings):
        raise UsageError('the mapping has "cameras", so --no-images cannot be used')
    described = await fleet.describe(family.env_ids[0], family.options)
    for mapping in mappings:
        Layout(mapping, described)
        left_out = [
            each for each in family.env_ids if each.partition("/")[2] not in mapping.prompts
        ]
        if mapping.prompts and left_out:
            shown = one_line(", ".join(left_out))
            log.warning("The mapping has no prompt for these, which keep their own: %s", shown)


def _report_stored_episodes(run: Run, episodes_left: int) -> None:
    """A new model may be behind an old URL, so old scores must not pass for new ones."""
    if not (stored := run.scored):
        return
    last_played = run.last_played
    when = f"up to {last_played}" if last_played else f"in a run begun at {run.created}"
    if episodes_left:
        log.warning("Resuming: %s episodes were scored earlier, %s", f"{stored:,}", when)
    else:
        log.warning(
            "Nothing was played: this run is complete, and its episodes were scored %s. "
            "To score the policy as it is now, choose another --out",
            when,
        )


def _report_idle_workers(entrants: Iterable[Contender], workers: int) -> None:
    servers = {entrant.server: entrant for entrant in entrants}.values()
    if any(each.concurrency is None for each in servers):
        return
    used = sum(each.concurrency or 0 for each in servers)
    if used < workers and (single := [each for each in servers if each.concurrency == 1]):
        log.info(
            "%s plays one episode at a time, so only %d of %d workers are used. "
            "If it can keep episodes apart, %s",
            *(single[0].name, used, workers, single[0].how_to_raise_concurrency),
        )


def _choose_seed(seed: int | None, seed_from: str | os.PathLike[str] | None, folder: Path) -> int:
    if seed is not None and seed_from is not None:
        raise UsageError("give --seed or --seed-from, not both")
    if seed is not None:
        return seed
    if seed_from is not None:
        return Run(seed_from).plan.seed
    return Run(folder).plan.seed if (folder / DATABASE).exists() else draw_seed()


def _useful_places(
    runtime: Runtime,
    family: Family,
    globs: Sequence[str],
    episodes: int,
    entrants: Iterable[Contender],
) -> int | None:
    """How many episodes of a family could ever run at once, if that is known yet."""
    if not family.env_ids:
        return None
    each = len(match_ids(globs, family.env_ids)) * episodes
    return sum(min(each, (runtime.local and entrant.concurrency) or each) for entrant in entrants)
