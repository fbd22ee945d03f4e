"""A policy on a server."""

import math
from collections import deque
from collections.abc import Sequence
from functools import partial

from kinitro.errors import PolicyFault, UsageError
from kinitro.prediction import NoteTaker
from kinitro.protocol import TaskConfig
from kinitro.rl_interface import Action, Observation
from kinitro.spec import Spec
from kinitro.worker.episode import Episode, Policy
from kinitro.worker.policies.client import DRAIN_SECONDS, Client, require_ready
from kinitro.worker.policies.connection import Connection
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.http import PolicyClient
from kinitro.worker.policies.mapping import ServerMapping

MAX_HISTORY_BYTES = 48 << 20


def open_client(endpoint: Endpoint, mapping: ServerMapping | None = None) -> Client:
    """The client for an endpoint's protocol. It connects on its first call."""
    if not endpoint.dialect:
        if mapping is not None:
            raise UsageError("a mapping is only for openpi and vla-eval servers")
        return PolicyClient(Connection(endpoint))
    if mapping is None:
        raise UsageError(
            f"{endpoint.dialect} servers do not say what they take or give, so name the cameras, "
            "state and action in a file and pass --policy-mapping FILE (see docs/policy-guide.md)"
        )
    from kinitro.worker.policies.dialects import DIALECTS  # Most runs need no websockets.

    return DIALECTS[endpoint.dialect](endpoint, mapping)


class RemotePolicy(Policy):
    """With `trusted`, the server is Kinitro's own kit, and its word on queueing is taken."""

    observes = True

    def __init__(self, client: Client, task_config: TaskConfig, trusted: bool = False) -> None:
        self._client = client
        self._task_config = task_config
        self._trusted = trusted
        self._history: deque[Observation] = deque(maxlen=0)
        self._chunk_tail: deque[Action] = deque()

    @property
    def in_outage(self) -> bool:
        return not self._client.has_sent_observation

    def begin(self, episode: Episode) -> None:
        self._notes = NoteTaker(episode.spec.action)
        warmup = episode.limits.deadlines.warmup
        health = episode.ask(self._client.health, warmup, "--warmup-timeout")
        require_ready(health)
        _require_room(health.history, episode.spec)
        self._history = deque(maxlen=health.history - 1)
        # One episode's first action may hold up the others' steps for that long.
        self._queue_allowance = warmup if self._trusted and (health.concurrency or 1) > 1 else 0.0
        reset = partial(self._client.reset, self._task_config, episode.spec)
        episode.ask(reset, warmup, "--warmup-timeout")

    def act(self, episode: Episode) -> Sequence[Action]:
        observation = episode.observe()
        if self._chunk_tail:
            self._history.append(observation)
            return [self._chunk_tail.popleft()]
        step, deadlines = len(episode.actions), episode.limits.deadlines
        request = self._client.encode(observation, step, self._history)
        self._history.append(observation)
        allowance, flag = deadlines.action, "--action-timeout"
        if not step and deadlines.warmup > allowance:
            allowance, flag = deadlines.warmup, "--warmup-timeout"
        ask = partial(self._client.act, request, queue_allowance=self._queue_allowance)
        chunk = episode.ask(ask, allowance, flag)
        self._notes.mark(chunk, step)
        # The steps that the next request's history covers are played one by one, and observed.
        unobserved = max(len(chunk) - (self._history.maxlen or 0), 1)
        self._chunk_tail.extend(chunk[unobserved:])
        return chunk[:unobserved]

    def end(self, episode: Episode) -> None:
        self._notes.finish(len(episode.actions))
        episode.linger(self._client.end, DRAIN_SECONDS)


def _require_room(history: int, spec: Spec) -> None:
    """Refuse a history so large that the worker could run out of memory, and earn a retry."""
    cameras = spec.observation.cameras.values()
    size = history * sum(math.prod(each.shape[:2]) * (7 if each.depth else 3) for each in cameras)
    if history > 1 and size > MAX_HISTORY_BYTES:
        raise PolicyFault(
            f"a history of {history} observations holds {size >> 20} MiB of images, and the limit "
            f"is {MAX_HISTORY_BYTES >> 20}; ask for fewer, or use smaller images"
        )
