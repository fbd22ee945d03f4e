"""Calls an author's functions for each episode: in turn if it asks for that, and once a step."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any
from weakref import WeakValueDictionary

from starlette.exceptions import HTTPException

from kinitro.miner.batching import Batcher
from kinitro.miner.calling import Caller, PolicyError, PolicyThread, Timing
from kinitro.miner.definition import Definition
from kinitro.miner.episodes import Address, Episode, Session, Sessions, Step
from kinitro.miner.original import ASSUMED_SPEC, PartialResetRequest
from kinitro.miner.replies import encode_actions, reply_body
from kinitro.protocol import ActRequest, EpisodeId
from kinitro.rl_interface import Observation
from kinitro.spec import Spec

MAX_KEPT_EPISODES = 8192
_SHUTDOWN_SECONDS = 5
_ABANDONED_SECONDS = 60
"""After this, an open connection proves nothing: a proxy may be holding it."""


class Runner:
    def __init__(
        self, policy: Definition, thread: PolicyThread, is_connected: Callable[[Address], bool]
    ) -> None:
        self._is_connected = is_connected
        self._policy = policy
        self._one_at_a_time = policy.concurrency == 1
        # It is held until the function returns, even if the caller gave up long before.
        self._turn: AbstractAsyncContextManager[None] = (
            asyncio.Lock() if self._one_at_a_time else nullcontext()
        )
        self._sessions = Sessions(MAX_KEPT_EPISODES, policy.expiry_seconds)
        # What an `/act` with no id means: the original Kinitro's callers send neither id nor spec.
        self._last_without_spec: EpisodeId | None = None
        self._specs: WeakValueDictionary[str, Spec] = WeakValueDictionary()
        self._caller = Caller(thread, policy.concurrency)
        self._batcher = Batcher(self._act_batch, policy.max_batch)

    @property
    def busy(self) -> bool:
        return self._caller.calls_under_way > 0

    async def reset(
        self, request: PartialResetRequest, caller: Address | None, run: str | None
    ) -> Episode:
        # Equal specs become one object, which is how the batcher tells them.
        spec = request.spec or ASSUMED_SPEC
        spec = self._specs.setdefault(spec.model_dump_json(), spec)
        episode = Episode(request.task_config.completed(), spec, request.task_config.task_id)
        async with self._turn:
            if self._one_at_a_time:  # Its state may be anywhere, so the episode before must end.
                self._require_free(caller, run)
                self._sessions.clear()
            if self._policy.reset is not None:
                episode.state = await self._caller.call(self._policy.reset, episode)
            self._sessions.add(Session(episode, request.spec is not None, caller, run))
            if request.spec is None:
                self._last_without_spec = episode.id
        return episode

    def act(self, request: ActRequest, caller: Address | None) -> tuple[Step, asyncio.Task[bytes]]:
        """Start the request's step, or find the one that it repeats. The task gives the reply."""
        named = request.episode_id
        session = self._session(self._last_without_spec if named is None else named)
        session.caller = caller
        if request.step is not None:
            if session.last is not None and session.last[0].number == request.step:
                return session.last
            if request.step != session.played or session.busy:
                raise HTTPException(409, _out_of_order(request.step, session))
        history = _history(request, self._policy.history, session.played)
        step = Step(session.episode, request.step)
        session.last = step, asyncio.create_task(self._play(session, step, history))
        return session.last

    def end(self, episode_id: EpisodeId) -> None:
        self._sessions.remove(episode_id)
        self._batcher.stop_expecting(episode_id)

    def expire(self) -> None:
        self._sessions.expire()

    async def shut_down(self) -> None:
        if self._policy.on_shutdown is not None:
            # The author's error has been logged, and a policy that hangs must not keep us alive.
            with suppress(PolicyError, TimeoutError):
                async with asyncio.timeout(_SHUTDOWN_SECONDS):
                    await self._caller.call(self._policy.on_shutdown, serial=True)

    def _require_free(self, caller: Address | None, run: str | None) -> None:
        """Make a second run wait, where it would otherwise end the first one's episode."""
        if any(
            session.has_spec  # The original Kinitro's callers never say that an episode is over.
            and (run is None or run != session.run)
            and session.caller is not None
            and session.caller != caller
            and self._is_connected(session.caller)
            and time.monotonic() - session.last_used < _ABANDONED_SECONDS
            for session in self._sessions
        ):
            problem = "this policy plays one episode at a time, and is playing another caller's"
            raise HTTPException(503, problem, {"Retry-After": "1"})

    def _session(self, episode_id: EpisodeId | None) -> Session:
        if (session := self._sessions.use(episode_id)) is None:
            problem = "unknown or expired episode_id: send the one from /reset"
            if self._one_at_a_time:
                problem += ". This policy plays one episode at a time, so each /reset ends the last"
            raise HTTPException(404, problem)
        return session

    async def _play(self, session: Session, step: Step, history: list[Observation]) -> bytes:
        episode = session.episode
        async with self._turn:
            self._session(episode.id)  # A reset may have taken its turn first.
            if not session.unsent:
                episode.history = history
                try:
                    result = await self._act(step)
                finally:
                    episode.history = []  # An idle episode holds no images.
                    self._sessions.use(episode.id)
                session.unsent += encode_actions(result, episode.spec if session.has_spec else None)
        count = len(session.unsent) if session.has_spec else 1
        session.played += count
        episode.step = session.played
        return reply_body([session.unsent.popleft() for _ in range(count)])

    async def _act(self, step: Step) -> Any:
        if self._policy.act_batch is not None:
            return await self._batcher.act(step)
        assert self._policy.act is not None
        return await self._caller.call(
            self._policy.act, step.episode.history[-1], step.episode, timing=step.timing
        )

    async def _act_batch(self, steps: list[Step]) -> Any:
        assert self._policy.act_batch is not None
        episodes = [step.episode for step in steps]
        timing = Timing()
        for step in steps:
            step.timing = timing
        observations = [episode.history[-1] for episode in episodes]
        return await self._caller.call(
            self._policy.act_batch,
            observations,
            episodes,
            serial=True,
            timing=timing,
        )


def _out_of_order(number: int, session: Session) -> str:
    if session.busy:
        return f"step {number} is out of order: the request before it is not answered yet"
    return f"step {number} is out of order: {session.played} actions have been given"


def _history(request: ActRequest, length: int, played: int) -> list[Observation]:
    """Return exactly `length` observations, repeating the episode's first before it began."""
    needed = min(length - 1, played)
    if len(request.history) < needed:
        raise HTTPException(
            422,
            f"history: the policy has HISTORY = {length}, so step {played} needs the {needed} "
            f"observations before obs; got {len(request.history)}",
        )
    known = [*request.history[len(request.history) - needed :], request.obs]
    # Copies, since a policy may change each observation in place.
    return [*(known[0].model_copy(deep=True) for _ in range(length - len(known))), *known]
