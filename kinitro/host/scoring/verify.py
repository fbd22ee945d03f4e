"""Replays a stored run in fresh workers, and reports whatever does not match."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from kinitro.errors import KinitroError
from kinitro.host.concurrency import blocking, together
from kinitro.host.families.trust import family_for_run
from kinitro.host.runtimes import Runtime, RuntimeOptions, open_runtime
from kinitro.host.scoring.replaying import check_episode
from kinitro.host.workers.reopen import Reopened, reopen
from kinitro.host.workers.survey import open_fleet, worker_count
from kinitro.results import UNSCORED_FAULTS
from kinitro.runs.plan import commitment
from kinitro.runs.store import Run, StoredEpisode
from kinitro.runs.verification import (
    Finding,
    Verification,
    departures_from_family,
    departures_from_plan,
    departures_from_retries,
    published_hash,
    stored_differences,
)


async def verify_async(
    run: Run | str | os.PathLike[str],
    *,
    plan_hash: str | None = None,
    results_hash: str | None = None,
    workers: int | None = None,
    runtime: str | RuntimeOptions = "process",
    families: Sequence[str] = (),
    on_episode: Callable[[], None] | None = None,
) -> Verification:
    """Check every episode of a run, or of an exported file.

    `plan_hash` and `results_hash` are those that its operator published. `families` are the
    folders of families outside the project. `workers` and `runtime` are as for `evaluate`.
    """
    run = Run(run.path if isinstance(run, Run) else run)  # As the file is now.
    report = Verification(
        planned=run.plan.size,
        plan_sha256=run.plan_sha256,
        results_sha256=run.results_sha256(),
        withheld_entrants=len(run.withheld),
    )
    for name, found, published in (
        ("plan", report.plan_sha256, plan_hash),
        ("results", report.results_sha256, results_hash),
    ):
        if published is not None and published_hash(f"--{name}-hash", published) != found:
            detail = f"the {name} hash is {found}, which is not the published one"
            report.findings.append(Finding(verdict="edited", detail=detail))
    sound = _screen(run, report.findings)

    async def check(positions: Iterator[int], reopened: Reopened) -> None:
        for position in positions:
            if finding := await check_episode(run, run.episode(position), reopened):
                report.findings.append(finding)
            else:
                report.verified += 1
            if on_episode:
                on_episode()

    async with open_runtime(runtime) as place:
        for name, family in run.plan.families.items():
            if not family.verifiable:
                report.findings.append(await _check_own_loop(run, name, place, families))
        for name, positions in sound.items():
            at_once = min(worker_count(place, workers), len(positions))
            async with reopen(run, name, place, at_once, families) as reopened:
                report.findings += departures_from_family(run.plan, name, reopened.present)
                stored = stored_differences(run.plan.families[name], reopened.present)
                changes = filter(None, [*reopened.changes, reopened.other_files, *stored])
                report.differences += [f"{name} {change}" for change in changes]
                # Workers share one queue, so they change task together and seldom.
                queue = iter(positions)
                await together(check(queue, reopened) for _ in range(at_once))
    return report


verify = blocking(verify_async)


async def _check_own_loop(run: Run, name: str, place: Runtime, folders: Sequence[str]) -> Finding:
    """Ask the installed family whether it runs its own episode loop, as the plan says."""
    claim = f"the plan says that {name} runs an episode loop of its own"
    try:
        family = family_for_run(run.path, name, place.families(), folders)
        async with open_fleet(place, family, chosen=False) as fleet, fleet.lane() as worker:
            platform_loop = worker.platform_loop
    except KinitroError as error:
        return Finding(verdict="unverifiable", detail=f"{claim}, which was not checked: {error}")
    if platform_loop:
        return Finding(verdict="edited", detail=f"{claim}, and the installed one does not")
    detail = f"{name} runs an episode loop of its own, so it has no actions to replay"
    return Finding(verdict="unverifiable", detail=detail)


def _problem(run: Run, stored: StoredEpisode, replaced: Sequence[int]) -> str | None:
    try:
        faults = list(map(run.failed_attempt, replaced))
    except KinitroError as error:
        return str(error)
    problems = chain(
        departures_from_plan(run.plan, stored), departures_from_retries(stored.result, faults)
    )
    return next(problems, None)


def _screen(run: Run, findings: list[Finding]) -> dict[str, list[int]]:
    """Note what needs no replay to be wrong. Gives the positions left, for each family."""
    plan = run.plan
    if commitment(plan.seed) != run.commitment:
        findings.append(Finding(verdict="edited", detail="the seed does not match its commitment"))
    if corruption := run.corruption():
        findings.append(Finding(verdict="edited", detail=f"the file is corrupt: {corruption}"))
    sound: dict[str, list[int]] = {}
    present, replaced = set(), run.replaced_faults()
    for position, stored in run.records():
        present.add(position)
        if isinstance(stored, KinitroError):
            slot = plan.slot(position % plan.size)
            findings.append(Finding.about(slot, "edited", str(stored)))
        elif problem := _problem(run, stored, replaced.get(position, [])):
            findings.append(Finding.about(stored.slot, "edited", problem))
        elif stored.result.extra.fault in UNSCORED_FAULTS:
            findings.append(Finding.about(stored.slot, "missing", "it was never scored"))
        elif plan.families[stored.slot.family].verifiable:
            sound.setdefault(stored.slot.family, []).append(position)
    for position in range(plan.size):
        if position not in present:
            findings.append(Finding.about(plan.slot(position), "missing", "it is not in the run"))
    for positions in sound.values():
        positions.sort(key=lambda position: position % (plan.size // len(plan.entrants)))
    return sound
