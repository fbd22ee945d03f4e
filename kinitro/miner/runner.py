"""Calls an author's functions for each episode: in turn if it asks for that, and once a step."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any
from weakref import WeakValueDictionary

from starlette.exceptions import HTTPException

from kinitro.miner.batching import Batcher
from kinitro.miner.calling import Caller
from kinitro.miner.definition import Definition
from kinitro.miner.episodes import Episode, Session, Sessions, Step
from kinitro.miner.replies import encode_reply
from kinitro.protocol import ActRequest, EpisodeId, ResetRequest
from kinitro.rl_interface import Observation
from kinitro.spec import Spec

MAX_KEPT_EPISODES = 8192


class Runner:
    def __init__(self, policy: Definition) -> None:
        self._policy = policy
        self._one_at_a_time = policy.concurrency == 1
        # It is held until the function returns, even if the caller gave up long before.
        self._turn: AbstractAsyncContextManager[None] = (
            asyncio.Lock() if self._one_at_a_time else nullcontext()
        )
        self._sessions = Sessions(MAX_KEPT_EPISODES, policy.expiry_seconds)
        self._specs: WeakValueDictionary[str, Spec] = WeakValueDictionary()
        self._caller = Caller(policy.concurrency)
        self._batcher = Batcher(self._act_batch, policy.max_batch)

    async def reset(self, request: ResetRequest) -> Episode:
        # Equal specs become one object, which is how the batcher tells them.
        spec = self._specs.setdefault(request.spec.model_dump_json(), request.spec)
        episode = Episode(request.task_config, spec)
        async with self._turn:
            if self._one_at_a_time:  # Its state may be anywhere, so the episode before must end.
                self._sessions.clear()
            if self._policy.reset is not None:
                episode.state = await self._caller.call(self._policy.reset, episode)
            self._sessions.add(Session(episode))
        return episode

    def act(self, request: ActRequest) -> tuple[Step, asyncio.Task[bytes]]:
        """Start the request's step, or find the one that it repeats. The task gives the reply."""
        session = self._session(request.episode_id)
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
            episode.history = history
            try:
                result = await self._act(step)
            finally:
                episode.history = []  # An idle episode holds no images.
                self._sessions.use(episode.id)
            reply, count = encode_reply(result, episode.spec)
        session.played += count
        episode.step = session.played
        return reply

    async def _act(self, step: Step) -> Any:
        if self._policy.act_batch is not None:
            return await self._batcher.act(step)
        assert self._policy.act is not None
        return await self._caller.call(
            self._policy.act, step.episode.history[-1], step.episode, on_start=lambda: _mark([step])
        )

    async def _act_batch(self, steps: list[Step]) -> Any:
        assert self._policy.act_batch is not None
        episodes = [step.episode for step in steps]
        observations = [episode.history[-1] for episode in episodes]
        return await self._caller.call(
            self._policy.act_batch, observations, episodes, on_start=lambda: _mark(steps)
        )


def _mark(steps: list[Step]) -> None:
    now = time.monotonic()
    for step in steps:
        step.called_at = now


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
