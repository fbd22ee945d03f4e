"""Plays one planned episode to a verdict: retries our faults, and never the policy's."""

import asyncio
import hashlib
import time
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from kinitro.errors import Blame, Fault, first_problem
from kinitro.host.client import CallFailed, Unreachable
from kinitro.host.policies.entrants import Contender
from kinitro.host.workers.fleet import Fleet
from kinitro.host.workers.foreign import foreign_arguments, foreign_result
from kinitro.metadata import Deadlines
from kinitro.protocol import RUN_HEADER
from kinitro.results import UNSCORED_FAULTS, Details, EpisodeResult, RecordedAction
from kinitro.runs.plan import Slot, policy_seed
from kinitro.runs.writer import RunWriter

ATTEMPTS = 3


def broke_in_play(replayed: EpisodeResult) -> bool:
    """A simulator that failed before its first action says nothing about the actions."""
    return replayed.extra.fault == "environment" and bool(replayed.extra.actions)


class Referee:
    def __init__(self, writer: RunWriter, fleet: Fleet, contender: Contender, slot: Slot) -> None:
        self._writer = writer
        self._plan = writer.run.plan
        self._family = self._plan.families[slot.family]
        self._fleet = fleet
        self._contender = contender
        self._slot = slot
        action, warmup = self._plan.deadlines(slot.family)
        self._deadlines = {
            "action_timeout": action or Deadlines().action,
            "warmup_timeout": warmup or Deadlines().warmup,
        }
        self._details = Details(
            env_id=slot.env_id,
            task_id=slot.episode,
            seed=self._plan.scene_seed(slot),
            version=self._family.version,
            privileged=self._family.privileged,
        )

    async def settle(self) -> EpisodeResult:
        """Run the episode, retrying infrastructure failures up to three times.

        A result with an environment or platform fault could not be scored. One that is an
        outage is returned at once, for the caller to wait out.
        """
        failure = self._writer.last_failure(self._slot)
        unexamined = failure is not None and failure.extra.fault in UNSCORED_FAULTS
        if failure and unexamined and (verdict := await self._examine(failure)):
            return verdict
        if self._contender.forfeit:
            return await self._forfeit(self._contender.forfeit)
        for _ in range(ATTEMPTS):
            result, log = await self._attempt()
            if result.extra.outage or result.extra.fault not in UNSCORED_FAULTS:
                return result
            self._writer.note_failure(self._slot, result, log)
            if verdict := await self._examine(result):
                return verdict
        return result

    async def _attempt(self) -> tuple[EpisodeResult, str]:
        plan, slot = self._plan, self._slot
        if not self._family.verifiable and (outage := await self._outage_seen_from_host()):
            return outage, ""
        arguments = {
            "task_id": slot.episode,
            "action_timeout": plan.action_timeout,
            "warmup_timeout": plan.warmup_timeout,
            "policy_seed": policy_seed(slot.env_id, slot.episode),
            "record": True,
            **self._scene(),
            **self._contender.arguments,
        }
        if self._family.verifiable:
            arguments |= self._deadlines
        if self._contender.endpoint is None:
            return await self._call("evaluate", arguments)
        arguments["policy_trusted"] = self._contender.process is not None
        arguments["pauses_url"] = self._contender.pauses_url
        if self._family.verifiable:
            run = self._writer.run
            name = hashlib.sha256(f"{run.path!a} {run.created}".encode()).hexdigest()[:16]
            arguments["policy_headers"] = {RUN_HEADER: name} | arguments.get("policy_headers", {})
        try:
            return await self._call("evaluate", arguments)
        except asyncio.CancelledError:
            # Resuming may show the policy this scene again, so the run must say so.
            error = "the run was stopped while this episode was under way"
            stopped = EpisodeResult.faulted("platform", error, 0, self._details)
            self._writer.note_failure(slot, stopped, "")
            raise

    async def _outage_seen_from_host(self) -> EpisodeResult | None:
        """A hand-written Actor does not say when its policy failed, so ask the server first."""
        if not self._contender.reachable_from_host:
            return None
        began = time.monotonic()
        try:
            await self._contender.health(self._deadlines["warmup_timeout"])
        except Fault as error:
            waited = time.monotonic() - began
            details = self._details.model_copy(
                update={"outage": True, "seconds": {"policy": waited}}
            )
            return EpisodeResult.faulted(
                error.blame, self._contender.redact(str(error)), waited, details
            )
        return None

    async def _forfeit(self, reason: str) -> EpisodeResult:
        """Score zero with no call to the policy. The scene is still set, so that it verifies."""
        details = self._details
        for _ in range(ATTEMPTS if self._family.verifiable else 0):
            result, _ = await self._call("replay", self._scene() | {"record": True})
            details = result.extra.model_copy(update={"task_id": self._slot.episode})
            if details.fault is None:
                break
        if details.fault:
            return result
        return EpisodeResult.faulted(
            "policy", reason, 0, details.model_copy(update={"outage": True})
        )

    async def _examine(self, crash: EpisodeResult) -> EpisodeResult | None:
        """Replay the actions that led to a crash. None allows another attempt."""
        actions = crash.extra.actions
        if not actions or not self._family.verifiable:
            return None
        if breaks := await self._breaks(actions):
            # A simulator that fails as soon with nobody touching it is broken by itself.
            idle = await self._idle_action()
            if idle is None or await self._breaks([idle] * len(actions)) is not False:
                return crash
            # Whatever killed one simulator may have killed the next, so once is not proof.
            breaks = await self._breaks(actions)
        if breaks is None:
            return crash
        if not breaks:
            return None
        error = f"its actions break the simulator each time: {crash.error}"
        details = crash.extra.model_copy(update={"crashed": True})
        return EpisodeResult.faulted("policy", error, crash.time_taken, details)

    async def _idle_action(self) -> RecordedAction | None:
        """None if no worker could say."""
        for _ in range(ATTEMPTS):
            with suppress(Unreachable, CallFailed):  # The episode is then left unscored.
                spec = await self._fleet.describe(self._slot.env_id, self._family.options)
                return spec.action.idle().model_dump()
        return None

    async def _breaks(self, actions: list[RecordedAction]) -> bool | None:
        """Whether these actions break the simulator. None if they could not be tried."""
        # A remote policy saw pictures, and drawing them may be what crashed.
        observe = bool(self._contender.endpoint)
        arguments = self._scene() | {"actions": actions, "observe": observe, "record": True}
        for _ in range(ATTEMPTS):
            result, _ = await self._call("replay", arguments)
            if result.extra.fault is None:
                return False
            if broke_in_play(result):
                return True
        return None

    def _scene(self) -> dict[str, Any]:
        return {
            "env_id": self._slot.env_id,
            "seed": self._details.seed,
            "options": self._family.options,
            "max_timesteps": self._plan.max_steps,
            "use_images": self._plan.images,
        }

    async def _call(self, method: str, arguments: dict[str, Any]) -> tuple[EpisodeResult, str]:
        """The result, and the worker's log if that may explain it."""
        async with self._fleet.lane(self._slot.env_id) as worker:
            began = time.monotonic()
            fault: tuple[Blame, str] | None = None
            try:
                if self._family.verifiable:
                    result = EpisodeResult.model_validate(await worker.call(method, **arguments))
                else:
                    own = await foreign_arguments(worker, arguments, self._deadlines)
                    answer = await worker.call(method, **own)
                    result = foreign_result(answer, self._details, time.monotonic() - began)
            except Unreachable as error:
                fault = "platform", str(error)
            except CallFailed as error:
                fault = "environment", str(error)
            except ValidationError as error:
                fault = "environment", f"{method}() gave an invalid result: {first_problem(error)}"
            if fault:
                result = EpisodeResult.faulted(*fault, time.monotonic() - began, self._details)
            ours = result.extra.fault in UNSCORED_FAULTS and not result.extra.outage
            log = await worker.launch.log() if ours else ""
        result.error = result.error and self._contender.redact(result.error)
        return result, self._contender.redact(log)
