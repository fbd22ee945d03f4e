"""Replays a stored run in fresh workers, and reports whatever does not match."""

import os
from collections.abc import Callable, Iterator, Sequence

from kinitro.errors import KinitroError, UsageError
from kinitro.host.client import Unreachable
from kinitro.host.concurrency import blocking, together
from kinitro.host.runtimes import RuntimeOptions, open_runtime
from kinitro.host.scoring.referee import ATTEMPTS, broke_in_play
from kinitro.host.workers.reopen import Reopened, reopen, scene_of
from kinitro.host.workers.survey import worker_count
from kinitro.results import UNSCORED_FAULTS, EpisodeResult
from kinitro.runs.plan import commitment
from kinitro.runs.store import Run, StoredEpisode
from kinitro.runs.verification import (
    Finding,
    Verification,
    departures_from_plan,
    departures_from_replay,
)


async def verify_async(
    run: Run | str | os.PathLike[str],
    *,
    workers: int | None = None,
    runtime: str | RuntimeOptions = "process",
    families: Sequence[str] = (),
    on_episode: Callable[[], None] | None = None,
) -> Verification:
    """Check every episode of a run. The arguments are `kinitro verify`'s."""
    run = run if isinstance(run, Run) else Run(run)
    report = Verification(planned=run.plan.size)
    sound = _screen(run, report.findings)

    async def check(positions: Iterator[int], reopened: Reopened) -> None:
        for position in positions:
            if finding := await _replay(run, run.episode(position), reopened):
                report.findings.append(finding)
            else:
                report.verified += 1
            if on_episode:
                on_episode()

    async with open_runtime(runtime) as place:
        for name, positions in sound.items():
            at_once = min(worker_count(place, workers), len(positions))
            async with reopen(run, name, place, at_once, families) as reopened:
                # Workers share one queue, so they change task together and seldom.
                queue = iter(positions)
                await together(check(queue, reopened) for _ in range(at_once))
    return report


verify = blocking(verify_async)


def _screen(run: Run, findings: list[Finding]) -> dict[str, list[int]]:
    """Note what needs no replay to be wrong. Gives the positions left, for each family."""
    plan = run.plan
    if commitment(plan.seed) != run.commitment:
        findings.append(Finding(verdict="edited", detail="the seed does not match its commitment"))
    sound: dict[str, list[int]] = {}
    present = set()
    for position, stored in run.records():
        present.add(position)
        if isinstance(stored, KinitroError):
            slot = plan.slot(position % plan.size)
            findings.append(Finding.about(slot, "edited", str(stored)))
        elif problem := next(departures_from_plan(plan, stored), None):
            findings.append(Finding.about(stored.slot, "edited", problem))
        elif stored.result.extra.fault in UNSCORED_FAULTS:
            findings.append(Finding.about(stored.slot, "missing", "it was never scored"))
        elif plan.families[stored.slot.family].verifiable:
            sound.setdefault(stored.slot.family, []).append(position)
    for position in range(plan.size):
        if position not in present:
            findings.append(Finding.about(plan.slot(position), "missing", "it is not in the run"))
    for name, family in plan.families.items():
        if not family.verifiable:
            detail = f"{name} runs an episode loop of its own, so it has no actions to replay"
            findings.append(Finding(verdict="unverifiable", detail=detail))
    for positions in sound.values():
        positions.sort(key=lambda position: position % (plan.size // len(plan.entrants)))
    return sound


async def _replay(run: Run, stored: StoredEpisode, reopened: Reopened) -> Finding | None:
    try:
        actions = run.actions(stored.position)
    except KinitroError as error:
        return Finding.about(stored.slot, "edited", str(error))
    if actions is None:
        return Finding.about(stored.slot, "edited", "its actions are gone")
    arguments = scene_of(run, stored) | {"actions": actions, "record": True}
    if stored.result.extra.crashed:
        arguments |= {"observe": True, "use_images": run.plan.images}
    for _ in range(ATTEMPTS):
        try:
            replayed = EpisodeResult.model_validate(
                await reopened.fleet.call("replay", **arguments)
            )
        except UsageError as error:
            return Finding.about(stored.slot, "edited", f"its actions cannot be read: {error}")
        except Unreachable as error:
            trouble = str(error)
            continue
        # A worker's own mishap says nothing about the record.
        if replayed.extra.fault not in UNSCORED_FAULTS or (
            stored.result.extra.crashed and broke_in_play(replayed)
        ):
            break
        trouble = replayed.error or ""
    else:
        return Finding.about(stored.slot, "cannot verify here", f"the replay failed: {trouble}")
    metadata = run.plan.families[stored.slot.family].metadata
    exact = metadata is None or metadata.replay == "exact"
    problem = "; ".join(departures_from_replay(stored.result, actions, replayed, exact))
    if not problem:
        return None
    if reopened.changes:
        detail = f"{'; '.join(reopened.changes[:3])} ({problem})"
        return Finding.about(stored.slot, "cannot verify here", detail)
    return Finding.about(stored.slot, "edited" if exact else "cannot verify here", problem)
