"""A policy on a server."""

from collections.abc import Sequence
from functools import partial

from kinitro.errors import UsageError
from kinitro.prediction import NoteTaker
from kinitro.protocol import TaskConfig
from kinitro.rl_interface import Action
from kinitro.worker.episode import Episode, Policy
from kinitro.worker.policies.client import DRAIN_SECONDS, Client
from kinitro.worker.policies.connection import Connection
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.http import PolicyClient
from kinitro.worker.policies.mapping import ServerMapping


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
    observes = True

    def __init__(self, client: Client, task_config: TaskConfig) -> None:
        self._client = client
        self._task_config = task_config

    def begin(self, episode: Episode) -> None:
        self._notes = NoteTaker(episode.spec.action)
        warmup = episode.limits.deadlines.warmup
        episode.ask(self._client.health, warmup)
        episode.ask(partial(self._client.reset, self._task_config, episode.spec), warmup)

    def act(self, episode: Episode) -> Sequence[Action]:
        request = self._client.encode(episode.observe())
        deadlines = episode.limits.deadlines
        allowance = deadlines.action if episode.actions else max(deadlines.action, deadlines.warmup)
        chunk = episode.ask(partial(self._client.act, request), allowance)
        self._notes.mark(chunk, len(episode.actions))
        return chunk

    def end(self, episode: Episode) -> None:
        self._notes.finish(len(episode.actions))
        episode.linger(self._client.end, DRAIN_SECONDS)
