"""Gathers the requests of concurrent episodes into calls of `act_batch`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from kinitro.miner.calling import PolicyError
from kinitro.miner.episodes import Step
from kinitro.protocol import EpisodeId

LONGEST_WAIT = 0.05


class _Request(NamedTuple):
    step: Step
    answer: asyncio.Future[Any]


class Batcher:
    """One call runs at a time, on episodes that have the same spec.

    Starting with the first request to arrive would split the episodes into two groups that take
    turns, at half the throughput. So the next call waits for the episodes that the last one
    answered, for no longer than that call took. A lone episode never waits.
    """

    def __init__(self, act_batch: Callable[[list[Step]], Awaitable[Any]], size: int) -> None:
        self._act_batch = act_batch
        self._size = size
        self._waiting: list[_Request] = []
        self._expected: set[EpisodeId] = set()
        self._expected_until = 0.0
        self._gathered = asyncio.Event()
        self._runner: asyncio.Task[None] | None = None

    async def act(self, step: Step) -> Any:
        request = _Request(step, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self.stop_expecting(step.episode.id)
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return await request.answer

    def stop_expecting(self, episode_id: EpisodeId) -> None:
        self._expected.discard(episode_id)
        if self._complete:
            self._gathered.set()

    @property
    def _complete(self) -> bool:
        return not self._expected or len(self._waiting) >= self._size

    async def _run(self) -> None:
        while self._waiting:
            if not self._complete:
                self._gathered.clear()
                with suppress(TimeoutError):  # The stragglers join the call after this one.
                    async with asyncio.timeout(self._expected_until - time.monotonic()):
                        await self._gathered.wait()
            batch = self._take()
            began = time.monotonic()
            await self._answer(batch)
            ended = time.monotonic()
            self._expected = {request.step.episode.id for request in batch}
            self._expected_until = ended + min(ended - began, LONGEST_WAIT)

    def _take(self) -> list[_Request]:
        spec = self._waiting[0].step.episode.spec
        batch: list[_Request] = []
        left: list[_Request] = []
        for request in self._waiting:
            fits = len(batch) < self._size and request.step.episode.spec is spec
            (batch if fits else left).append(request)
        self._waiting = left
        return batch

    async def _answer(self, batch: list[_Request]) -> None:
        try:
            results = await self._act_batch([request.step for request in batch])
            if not isinstance(results, list | tuple) or len(results) != len(batch):
                got = len(results) if isinstance(results, list | tuple) else type(results).__name__
                raise PolicyError(
                    f"act_batch must return a list of {len(batch)}, one for each episode; got {got}"
                )
        except Exception as error:
            for request in batch:
                if not request.answer.cancelled():
                    request.answer.set_exception(error)
        else:
            for request, result in zip(batch, results, strict=True):
                if not request.answer.cancelled():
                    request.answer.set_result(result)
