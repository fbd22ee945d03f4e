"""The checks that run beside a simulator."""

import logging
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field, validate_call

from kinitro.errors import Fault, UsageError, nearest, one_line
from kinitro.worker.checks import (
    baselines,
    fairness,
    leaks,
    observations,
    projection,
    repeatability,
)
from kinitro.worker.checks.fingerprint import fingerprint
from kinitro.worker.checks.outcome import Failed, Skipped, judge
from kinitro.worker.checks.subject import Subject
from kinitro.worker.tracebacks import place_in_family
from kinitro.worker.workbench import Workbench

log = logging.getLogger("kinitro.worker")
MAX_EPISODES = 1000


def loads(subject: Subject) -> str:
    try:
        spec = subject.open().spec
    except UsageError as error:
        defaults = type(subject.options)()
        if subject.options != defaults:
            loads(Subject(subject.bench, subject.env_id, defaults))
            raise  # It loads without them, so the options are at fault.
        raise Skipped(str(error)) from error
    return f"it loads, and runs at {spec.control_hz:g} Hz"


CHECKS: dict[str, Callable[[Subject], str]] = {
    "loads": loads,
    "reset": repeatability.reset_takes_a_seed,
    "seed-repeats": repeatability.seed_repeats,
    "seeds-differ": repeatability.seeds_differ,
    "global-random": repeatability.global_random_is_unused,
    "no-history": repeatability.no_history,
    "observing": repeatability.observing_changes_nothing,
    "spec": observations.fits_the_spec,
    "shared-memory": observations.shares_no_memory,
    "stuck-channels": observations.nothing_is_stuck,
    "blank-frames": observations.no_frame_is_blank,
    "projection": projection.landmarks_project,
    "seed-hidden": fairness.seed_is_not_sent,
    "state-hidden": fairness.state_is_not_sent,
    "invalid-actions": fairness.invalid_actions_are_refused,
    "extreme-actions": fairness.valid_actions_are_taken,
    "expert": baselines.expert_succeeds,
    "idle": baselines.idle_fails,
    "random": baselines.random_fails,
    "memory": leaks.memory_levels_off,
    "descriptors": leaks.descriptors_level_off,
}
PREREQUISITES = ("loads", "reset")
"""Unless these pass, the rest would only repeat them."""
NEED_REPEATS = ("no-history", "observing")
"""These compare two plays of one seed, so unless `seed-repeats` passes they name a wrong cause."""


class Checking(Workbench):
    @validate_call
    def check(
        self,
        name: str,
        env_id: str | None = None,
        options: dict[str, Any] | None = None,
        episodes: Annotated[int, Field(ge=1, le=MAX_EPISODES)] = 10,
    ) -> dict[str, Any]:
        """Run one of the checks of `kinitro env check`."""
        if name not in CHECKS:
            raise UsageError(f"there is no check {name!r}. {nearest(name, CHECKS)}")
        subject = Subject(self, self._checked_id(env_id), self._checked_options(options), episodes)

        def run() -> str:
            try:
                return CHECKS[name](subject)
            except Fault as error:
                log.exception("%s: %s", subject.env_id, name)
                self._env = None
                raise Failed(one_line(str(error)) + place_in_family(error)) from error

        return judge(name, subject.env_id, run).model_dump()

    @validate_call
    def fingerprint(
        self, env_id: str | None = None, images: bool = False, sketches: bool = False
    ) -> list[dict[str, Any]]:
        """Numbers that change when the behaviour of `env_id` does. Golden files hold them."""
        subject = Subject(self, self._checked_id(env_id), self._checked_options(None))
        return fingerprint(subject, images, sketches)
