"""Judges a stored episode against the plan, and against its own replay."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from kinitro.errors import UsageError
from kinitro.results import EpisodeResult, RecordedAction
from kinitro.runs.plan import FamilyRecord, Plan, Slot, differences
from kinitro.runs.store import StoredEpisode

Verdict = Literal["edited", "missing", "cannot verify here", "unverifiable"]
TOLERANT_SCORE = 0.01
"""How far a score may move in a family whose replay is `tolerant`."""


class Finding(BaseModel):
    verdict: Verdict
    entrant: str | None = None
    episode: str | None = None
    detail: str

    @classmethod
    def about(cls, slot: Slot, verdict: Verdict, detail: str) -> "Finding":
        return cls(verdict=verdict, entrant=slot.entrant, episode=str(slot), detail=detail)


class Verification(BaseModel):
    planned: int
    verified: int = 0
    findings: list[Finding] = []
    plan_sha256: str = ""
    results_sha256: str = ""
    withheld_entrants: int = Field(default=0, description="Those that an export leaves out.")
    differences: list[str] = Field(default=[], description="From the run's build to the one here.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.findings and self.verified == self.planned


def published_hash(flag: str, typed: str) -> str:
    """Read a hash as people paste it: in either case, wrapped, or after `sha256:`."""
    digits = "".join(typed.split()).lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise UsageError(f"{flag} takes all 64 hexadecimal digits of a hash, got {typed[:80]!r}")
    return digits


def departures_from_plan(plan: Plan, stored: StoredEpisode) -> Iterator[str]:
    """What is wrong with a record on any machine, with no replay."""
    result, extra = stored.result, stored.result.extra
    if not 0 <= stored.position < plan.size or plan.slot(stored.position) != stored.slot:
        yield "the plan has no such episode at that position"
        return
    family = plan.families[stored.slot.family]
    if extra.fault and (result.score or result.success):
        yield "it has both a fault and a score"
    if extra.seed != plan.scene_seed(stored.slot):
        yield "its seed does not follow from the run's seed"
    if not family.verifiable:  # Its own loop reports the rest as it likes.
        return
    if extra.privileged != family.privileged:
        yield "it and the plan disagree on whether the policy was sent the full state"
    if extra.version != family.version:
        yield f"it was played on version {extra.version}, and the plan says {family.version}"
    if extra.crashed and extra.fault != "policy":
        yield "it is said to break the simulator, and is not a policy fault"
    if extra.outage and (not extra.fault or extra.timesteps):
        yield "it is marked as an outage, but was played"


def departures_from_retries(
    result: EpisodeResult, replaced: Sequence[EpisodeResult]
) -> Iterator[str]:
    """Check an episode's count of retries against the policy faults noted as replaced.

    A fault is noted before its replacement is stored. After a kill between the two, the episode
    is still that fault, and the next `--retry-faults` notes it again.
    """

    def attempt(each: EpisodeResult) -> tuple[object, ...]:
        return each.extra.ended_at, each.extra.fault_retries, each.extra.fault, each.error

    noted = len(set(map(attempt, replaced)) - {attempt(result)})
    if noted != result.extra.fault_retries:
        yield (
            f"its count of retries is {result.extra.fault_retries}, but the run holds "
            f"{noted} of its policy faults that --retry-faults replaced"
        )


def departures_from_family(plan: Plan, name: str, present: FamilyRecord) -> Iterator[Finding]:
    """Check what the plan says of a family against the family that is installed."""
    recorded = plan.families[name]
    if "privileged" in present.options.keys() - recorded.options.keys():
        yield Finding(verdict="edited", detail=f"the option privileged of {name} is gone")
    # The digest covers the family's files and the platform's, so these cannot honestly differ.
    then, now = (
        (each.metadata, each.behaviour, each.options.keys(), set(each.default_options))
        for each in (recorded, present)
    )
    files = {recorded.files_digest, present.files_digest} - {None}
    if recorded.digest == present.digest and (then != now or len(files) > 1):
        detail = f"the plan's metadata of {name} is not that of the content which it names"
        yield Finding(verdict="edited", detail=detail)
        return
    here = present.horizon(plan.max_steps)
    if plan.horizon(name) != here:
        detail = f"the horizon of {name} was {plan.horizon(name)} and is now {here}"
        yield Finding(verdict="cannot verify here", detail=detail)


def stored_differences(recorded: FamilyRecord, present: FamilyRecord) -> list[str]:
    """List what else the plan says of a family that is not so here. None of it excuses a replay."""
    then, now = (
        each.metadata.model_dump(exclude={"version"}) if each.metadata else {}
        for each in (recorded, present)
    )
    lines = []
    for key in then | now:
        if changed := differences(_leaves(key, then.get(key)), _leaves(key, now.get(key))):
            more = f", with {len(changed) - 1} more in {key}" if changed[1:] else ""
            lines.append(f"metadata {changed[0]}{more}")
    lines += [
        f"option {name} is stored as being at its default, and is not"
        for name in recorded.default_options
        if name not in present.default_options
    ]
    return lines


def _leaves(path: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {path: value}
    return {
        name: leaf
        for key, each in value.items()
        for name, leaf in _leaves(f"{path}.{key}", each).items()
    }


def departures_from_replay(
    stored: EpisodeResult, actions: list[RecordedAction], replayed: EpisodeResult, exact: bool
) -> Iterator[str]:
    before, after = stored.extra, replayed.extra
    if before.crashed:
        if after.fault != "environment":
            yield "its actions are said to break the simulator, and do not"
        return
    if after.fault:
        yield f"its actions cannot be played: {replayed.error}"
        return
    if before.fault and after.finished:
        yield "it is marked as a policy fault, but its actions finish the episode"
    pairs: dict[str, tuple[Any, Any]] = {"step count": (before.timesteps, len(actions))}
    if exact:
        if after.actions != actions:
            yield "its actions are not the ones that a simulator could have taken"
        if not before.fault and not after.finished:
            yield "its actions stop before the episode ends"
        pairs = {
            "trajectory hash": (before.trajectory_sha256, after.trajectory_sha256),
            "step count": (before.timesteps, after.timesteps),
            "total reward": (before.total_reward, after.total_reward),
            **{
                f"metric {name}": (before.metrics.get(name), after.metrics.get(name))
                for name in before.metrics | after.metrics
            },
        }
    if not before.fault:
        pairs["success"] = stored.success, replayed.success
        if exact or abs(stored.score - replayed.score) > TOLERANT_SCORE:
            pairs["score"] = stored.score, replayed.score
    for name, (was, now) in pairs.items():
        if not _same(was, now):
            yield f"its {name} is stored as {str(was)[:16]} but replays as {str(now)[:16]}"


def _same(was: object, now: object) -> bool:
    # NumPy picks its routines by CPU model, which can move a reward's last digits.
    if isinstance(was, float) and isinstance(now, float):
        return math.isclose(was, now, rel_tol=1e-9, abs_tol=1e-12)
    return was == now
