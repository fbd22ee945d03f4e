"""What a policy knows of each episode, and the server's store of those under way."""

import asyncio
import secrets
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kinitro.miner.calling import Timing
from kinitro.protocol import EpisodeId, TaskConfig
from kinitro.rl_interface import Observation
from kinitro.spec import Spec

Address = tuple[str, int]


class Episode:
    """One episode, as `reset` and `act` are given it."""

    def __init__(self, config: TaskConfig, spec: Spec, task_id: int | None = None) -> None:
        self.id = secrets.token_hex(12)
        self.env_id = config.env_id
        self.env_name = config.env_name
        self.task_name = config.task_name
        self.task_id = task_id
        """Only the original Kinitro's evaluator sends one."""
        self.seed = config.seed
        self.spec = spec
        self.rng = np.random.default_rng(config.seed)
        """Draw from this, and the episode repeats whatever runs beside it."""
        self.step = 0
        """How many actions the policy has given in it so far."""
        self.state: Any = None
        """Whatever `reset` returned. It is the policy's to change."""
        self.history: list[Observation] = []
        """During `act`, the last `HISTORY` observations: one step apart, ending with `obs`."""


@dataclass
class Step:
    """One call of the policy on an episode, which every repeat of the request shares."""

    episode: Episode
    number: int | None
    timing: Timing = field(default_factory=Timing)


@dataclass
class Session:
    """The server's own record of an episode, which the policy cannot change."""

    episode: Episode
    has_spec: bool = True
    caller: Address | None = None
    """Where its last request came from."""
    run: str | None = None
    """Its caller's `RUN_HEADER`."""
    played: int = 0
    unsent: deque[bytes] = field(default_factory=deque)
    """The rest of a chunk, for a caller that takes one action at a time."""
    last: tuple[Step, asyncio.Task[bytes]] | None = None
    last_used: float = 0.0

    @property
    def busy(self) -> bool:
        return self.last is not None and not self.last[1].done()


class Sessions:
    """Forgets an episode left alone for `expiry` seconds, and the stalest beyond `capacity`."""

    def __init__(self, capacity: int, expiry: float) -> None:
        self._capacity = capacity
        self._expiry = expiry
        self._by_last_use: OrderedDict[EpisodeId | None, Session] = OrderedDict()

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._by_last_use.values()))

    def add(self, session: Session) -> None:
        self._by_last_use[session.episode.id] = session
        self.use(session.episode.id)
        if len(self._by_last_use) > self._capacity:
            self._by_last_use.popitem(last=False)

    def use(self, episode_id: EpisodeId | None) -> Session | None:
        if (session := self._by_last_use.get(episode_id)) is not None:
            session.last_used = time.monotonic()
            self._by_last_use.move_to_end(episode_id)
        return session

    def remove(self, episode_id: EpisodeId) -> None:
        self._by_last_use.pop(episode_id, None)

    def clear(self) -> None:
        self._by_last_use.clear()

    def expire(self) -> None:
        oldest_kept = time.monotonic() - self._expiry
        for session in self:
            if session.last_used < oldest_kept and not session.busy:
                self.remove(session.episode.id)
