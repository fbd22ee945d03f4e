"""Compares every episode of a disturbed run with the calm run's."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import kinitro
from kinitro.results import EpisodeResult
from kinitro.runs.store import StoredEpisode


class Period(NamedTuple):
    start: datetime
    end: datetime


class Differences(NamedTuple):
    excused: list[StoredEpisode]
    """Lost to a policy fault while the policy itself was being killed."""
    unexplained: list[StoredEpisode]


def differences(calm: kinitro.Run, rough: kinitro.Run, kills: Sequence[Period]) -> Differences:
    found = Differences([], [])
    for expected, stored in zip(calm.results(), rough.episodes(), strict=True):
        if _outcome(expected) != _outcome(stored.result):
            excused = any(_was_in_flight(stored.result, kill) for kill in kills)
            (found.excused if excused else found.unexplained).append(stored)
    return found


def _outcome(result: EpisodeResult) -> tuple[object, ...]:
    details = result.extra
    played = details.trajectory_sha256, details.timesteps, details.total_reward, details.metrics
    return result.score, result.success, details.fault, *played


def _was_in_flight(result: EpisodeResult, kill: Period) -> bool:
    details = result.extra
    if details.fault != "policy" or details.outage or details.crashed:
        return False
    assert details.started_at is not None and details.ended_at is not None
    started, ended = map(datetime.fromisoformat, (details.started_at, details.ended_at))
    return started <= kill.end and kill.start <= ended
