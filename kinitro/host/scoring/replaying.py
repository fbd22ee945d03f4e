"""Replays one stored episode as it was played, and judges its record."""

from collections.abc import Iterator
from typing import Any

from kinitro import prediction
from kinitro.errors import KinitroError, UsageError
from kinitro.host.client import Unreachable
from kinitro.host.scoring.referee import ATTEMPTS, broke_in_play
from kinitro.host.workers.reopen import Reopened, scene_of
from kinitro.results import UNSCORED_FAULTS, Details, EpisodeResult, RecordedAction
from kinitro.runs.store import Run, StoredEpisode
from kinitro.runs.verification import Finding, departures_from_replay


class _NotReplayed(KinitroError):
    """A worker's own mishap, which says nothing about the record."""


async def check_episode(run: Run, stored: StoredEpisode, reopened: Reopened) -> Finding | None:
    """Give None if the episode's actions earn what is stored."""
    slot, extra = stored.slot, stored.result.extra
    try:
        actions = run.actions(stored.position)
    except KinitroError as error:
        return Finding.about(slot, "edited", str(error))
    if actions is None and extra.outage:
        actions = []
    if not isinstance(actions, list):
        return Finding.about(slot, "edited", "its actions are gone")
    scene = scene_of(run, stored) | {"actions": actions, "record": True}
    problem, trouble, hashes = "", "", set()
    for observing in _ways_to_observe(extra, actions):
        images = {"use_images": run.plan.images} if observing else {}
        try:
            replayed = await _replay(reopened, scene | observing | images, extra.crashed)
        except UsageError as error:
            if not observing:
                problem = f"its actions cannot be read: {error}"
                return Finding.about(slot, "edited", _with_other_files(problem, reopened))
            trouble = str(error)
        except _NotReplayed as error:
            trouble = str(error)
        else:
            departures = departures_from_replay(stored.result, actions, replayed, reopened.exact)
            if not (problem := "; ".join(departures)):
                return None
            trouble = ""
            hashes.add(replayed.extra.trajectory_sha256)
    if trouble:
        return Finding.about(slot, "cannot verify here", f"the replay failed: {trouble}")
    doubts = reopened.changes[:3]
    if extra.observed_steps is None and len(hashes) > 1:
        doubts.append("observing changes this simulator, and the run does not say when it observed")
    if doubts:
        return Finding.about(slot, "cannot verify here", f"{'; '.join(doubts)} ({problem})")
    problem = _with_other_files(problem, reopened)
    return Finding.about(slot, "edited" if reopened.exact else "cannot verify here", problem)


def _with_other_files(problem: str, reopened: Reopened) -> str:
    """Name the other possible cause first, since a long line is cut short.

    The recorded digest is the run's own word, so it changes no verdict.
    """
    if reopened.other_files is None:
        return problem
    return f"the family's {reopened.other_files}, so it may be what changed: {problem}"


def _ways_to_observe(extra: Details, actions: list[RecordedAction]) -> Iterator[dict[str, Any]]:
    """Yield arguments to try in turn. The first renders nothing, which nearly always suffices."""
    yield {}
    unrecorded = extra.observed_steps is None and "observe" in extra.seconds
    steps = _chunk_starts(actions) if unrecorded else extra.observed_steps
    if steps and int(steps, 16):
        yield {"observe": True, "observed_steps": steps}
    if extra.crashed:  # It may have been found while observing every step.
        yield {"observe": True}


def _chunk_starts(actions: list[RecordedAction]) -> str:
    """Guess an older run's observed steps: all but those that its notes put inside a chunk."""
    mask = step = 0
    while step < len(actions):
        mask |= 1 << step
        match actions[step]:
            case {"extra": {prediction.CHUNK_NOTE: {"steps": int(steps)}}} if steps > 1:
                step += steps
            case _:
                step += 1
    return f"{mask:x}"


async def _replay(reopened: Reopened, arguments: dict[str, Any], crashed: bool) -> EpisodeResult:
    for _ in range(ATTEMPTS):
        try:
            answer = await reopened.fleet.call("replay", **arguments)
        except Unreachable as error:
            trouble = str(error)
            continue
        replayed = EpisodeResult.model_validate(answer)
        if replayed.extra.fault not in UNSCORED_FAULTS or (crashed and broke_in_play(replayed)):
            return replayed
        trouble = replayed.error or ""
    raise _NotReplayed(trouble)
