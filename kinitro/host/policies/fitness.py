"""Examines a policy's server by sending it the same recorded observations several times.

The policy's actions move nothing, so any change in its answers comes from the server itself.
"""

import logging
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from kinitro.errors import Fault, InvalidAction, PolicyFault, one_line
from kinitro.metadata import Deadlines
from kinitro.protocol import Health, TaskConfig
from kinitro.rl_interface import Action, Observation
from kinitro.spec import Spec
from kinitro.worker.policies.client import DRAIN_SECONDS, Client, require_ready
from kinitro.worker.policies.http import PolicyClient

log = logging.getLogger("kinitro")
Status = Literal["ok", "warn", "fail", "skip"]
Verdict = tuple[Status, str]
Chunks = list[list[Action]]
# Batches of different sizes round differently on a GPU.
TOLERANCE = 1e-4
_CROWD = 8
# Past the deadlines, so that a slow server is measured and not merely cut off.
_GRACE_SECONDS = 10.0
EPISODE_SECONDS = 2.0
"""A policy whose actions take longer than this in all is examined on fewer observations."""
_FEWEST_OBSERVATIONS = 3
_BLOCKED: Verdict = ("skip", "fix the failure above first")


@dataclass(frozen=True)
class Finding:
    name: str
    status: Status
    message: str


class Script(NamedTuple):
    config: TaskConfig
    observations: Sequence[Observation]


class Examination:
    def __init__(
        self,
        open_client: Callable[[], Client],
        spec: Spec,
        deadlines: Deadlines,
        script: Script,
        other: Script,
    ) -> None:
        self._open_client = open_client
        self._spec = spec
        self._deadlines = deadlines
        self._script, self._other = script, other
        self._warm_up_limit = max(deadlines.action, deadlines.warmup)
        self._length = len(script.observations)
        self._health = Health()
        self._seeded = True
        self._warm_ups: list[float] = []
        self._latencies: list[float] = []
        self._baseline: Chunks = []
        self._repeats = False

    def findings(self) -> Iterator[Finding]:
        checks = {
            "protocol": self._protocol,
            "channels": self._channels,
            "repeatability": self._repeatability,
            "state after an episode": self._state_after,
            "state between episodes": self._state_between,
            "latency": self._latency,
            "latency in a crowd": self._latency_in_a_crowd,
        }
        blocked = False
        for name, check in checks.items():
            try:
                status, message = _BLOCKED if blocked else check()
            except Fault as error:
                status, message, blocked = "fail", str(error), True
            yield Finding(name, status, one_line(message))

    def _protocol(self) -> Verdict:
        with closing(self._open_client()) as client:
            self._health = client.health(_GRACE_SECONDS)
            require_ready(self._health)
            self._seeded = isinstance(client, PolicyClient)
        self._play(self._other, first=True)
        [self._baseline] = self._play(self._script)
        encodings = ", ".join(self._health.encodings) if self._seeded else client.endpoint.dialect
        facts = [f"speaks {encodings}", f"takes {self._health.concurrency or 1} at a time"]
        if self._health.history > 1:
            facts.append(f"asks for its last {self._health.history} observations")
        if self._length < len(self._script.observations):
            facts.append(f"is slow, so gets only {self._length} observations an episode here")
        return "ok", "; ".join(facts)

    def _channels(self) -> Verdict:
        clipped: set[str] = set()
        for step, chunk in enumerate(self._baseline):
            for action in chunk:
                try:
                    admitted = self._spec.action.admit(action).continuous
                except InvalidAction as error:
                    raise InvalidAction(f"request {step}: {error}") from None
                clipped |= {key for key in admitted if admitted[key] != action.continuous[key]}
        if clipped:
            return "warn", f"values beyond the bounds are clipped, in {', '.join(sorted(clipped))}"
        longest = max(map(len, self._baseline))
        return "ok", "the actions fit the spec" + f", in chunks of up to {longest}" * (longest > 1)

    def _repeatability(self) -> Verdict:
        # After the same episode as the baseline was, so that a leak from it would cancel out.
        self._play(self._other)
        if not (difference := self._difference(self._play(self._script)[0])):
            self._repeats = True
            return "ok", "the same seed and observations give the same actions"
        if not self._seeded:
            return "warn", f"{difference}. This protocol cannot seed a policy, so reruns will vary"
        return "fail", (
            f"{difference}. Draw randomness from the episode's seed, and clear all state at reset"
        )

    def _state_after(self) -> Verdict:
        if not self._repeats:
            return "skip", "only a repeatable policy can be tested"
        if difference := self._difference(self._play(self._script)[0]):
            return "fail", f"after a different episode, {difference}. Clear all state at reset"
        return "ok", "an episode does not depend on the one before"

    def _state_between(self) -> Verdict:
        if (self._health.concurrency or 1) == 1:
            return "skip", "it is given one episode at a time"
        if not self._repeats:
            return "skip", "only a repeatable policy can be tested"
        self._play(self._other)
        if difference := self._difference(self._play(self._script, self._other)[0]):
            return "fail", (
                f"beside another episode, {difference}. "
                "Keep state for each episode, or declare a concurrency of 1"
            )
        return "ok", "an episode does not depend on one beside it"

    def _latency(self) -> Verdict:
        warm_up, allowed = max(self._warm_ups), self._warm_up_limit
        if warm_up > allowed:
            return "fail", f"a reset or first action took {warm_up:.2f} s, and may take {allowed:g}"
        status, message = self._timeliness()
        if self._deadlines.action >= Deadlines().action:
            message += ". For a competition's own deadline, pass --action-timeout"
        return status, message

    def _latency_in_a_crowd(self) -> Verdict:
        if (crowd := min(self._health.concurrency or 1, _CROWD)) == 1:
            return "skip", "it is given one episode at a time"
        self._latencies.clear()
        with ThreadPoolExecutor(crowd) as threads:
            list(threads.map(self._play, [self._script] * crowd))
        status, message = self._timeliness()
        advice = "" if status == "ok" else ". Batch requests, or declare a lower concurrency"
        return status, f"with {crowd} episodes at once, {message}{advice}"

    def _timeliness(self) -> Verdict:
        if not self._latencies:
            return "ok", f"the only action came within {max(self._warm_ups) * 1000:.1f} ms"
        slowest, deadline = max(self._latencies), self._deadlines.action
        message = (
            f"median {statistics.median(self._latencies) * 1000:.1f} ms, "
            f"slowest {slowest * 1000:.1f} ms of {len(self._latencies)}; "
            f"the deadline is {deadline:g} s"
        )
        if slowest > deadline:
            return "fail", message
        return (
            ("warn", f"{message}, with little to spare")
            if slowest > deadline / 2
            else ("ok", message)
        )

    def _play(self, *scripts: Script, first: bool = False) -> list[Chunks]:
        """Return the answers in each episode, when they take turns.

        The `first` play keeps to JSON, repeats a step, and decides how long the others are.
        """
        answers: list[Chunks] = [[] for _ in scripts]
        with ExitStack() as stack:
            clients = [self._begin(stack, script, first) for script in scripts]
            ids = [client.episode_id for client in clients if isinstance(client, PolicyClient)]
            if ids and (self._health.concurrency or 1) > 1 and len({*ids} - {None}) < len(ids):
                raise PolicyFault("it declares concurrency, so /reset must give a new episode_id")
            for index in range(self._length):
                if (
                    first
                    and index >= _FEWEST_OBSERVATIONS
                    and sum(self._latencies) > EPISODE_SECONDS
                ):
                    self._length = index
                    break
                for client, script, chunks in zip(clients, scripts, answers, strict=True):
                    if index < len(script.observations):
                        chunks.append(self._ask(client, script, chunks, repeat=first and not index))
        return answers

    def _ask(self, client: Client, script: Script, before: Chunks, repeat: bool) -> list[Action]:
        index, step = len(before), sum(map(len, before))
        # The recording has one observation for each request, so a long history repeats its first.
        wanted = range(index - min(self._health.history - 1, step), index)
        history = [script.observations[max(earlier, 0)] for earlier in wanted]
        request = client.encode(script.observations[index], step, history)
        limit = self._deadlines.action if index else self._warm_up_limit
        with _timed(self._latencies if index else self._warm_ups, limit) as allowance:
            chunk = client.act(request, allowance)
        if repeat and self._health.accepts_repeats and client.act(request, allowance) != chunk:
            raise PolicyFault("it declares accepts_repeats, but a repeated step got another answer")
        return chunk

    def _begin(self, stack: ExitStack, script: Script, plain: bool) -> Client:
        client = stack.enter_context(closing(self._open_client()))
        stack.callback(client.end, DRAIN_SECONDS)
        client.health(_GRACE_SECONDS)
        if plain and isinstance(client, PolicyClient):
            client.binary = False
        with _timed(self._warm_ups, self._warm_up_limit) as allowance:
            client.reset(script.config, self._spec, allowance)
        return client

    def _difference(self, again: Chunks) -> str | None:
        for step, (first, second) in enumerate(zip(self._baseline, again, strict=True)):
            if len(first) != len(second):
                return f"request {step} got {len(first)} actions, then {len(second)}"
            for pair in zip(first, second, strict=True):
                one, two = map(self._spec.action.admit, pair)
                if (one.discrete, one.extra) != (two.discrete, two.extra):
                    return f"request {step} got another choice or text the second time"
                for key in sorted(one.continuous.keys() | two.continuous):
                    # As sent, since clipping would hide a difference.
                    was, now = (action.continuous.get(key, np.nan) for action in pair)
                    if not np.allclose(was, now, TOLERANCE, TOLERANCE):
                        shown = " and then ".join(str(np.round(v, 4).tolist()) for v in (was, now))
                        return f"request {step} got {key} = {shown}"
        return None


@contextmanager
def _timed(times: list[float], limit: float) -> Iterator[float]:
    """Yield a call's allowance, and add its time to `times`. A long wait is announced."""
    message = "Still waiting for the policy, which has %g s (--warmup-timeout, --action-timeout)"
    notice = threading.Timer(_GRACE_SECONDS, log.info, (message, limit))
    notice.daemon = True
    notice.start()
    began = time.perf_counter()
    try:
        yield limit + _GRACE_SECONDS
        times.append(time.perf_counter() - began)
    finally:
        notice.cancel()
