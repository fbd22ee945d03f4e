"""A family's workers: kept running, replaced when lost, and lent out one slot at a time."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from kinitro.errors import KinitroError
from kinitro.host.client import CallFailed, WorkerClient, allow_connections
from kinitro.host.families.catalog import Family
from kinitro.host.logs import with_tail
from kinitro.host.runtimes import Runtime
from kinitro.host.workers.shelf import Shelf
from kinitro.host.workers.worker import Worker
from kinitro.results import Description

log = logging.getLogger("kinitro")
_LONGEST_BACKOFF = 15.0


class NoWorkers(KinitroError):
    """Every worker of a fleet has failed to start."""


@dataclass(eq=False)
class _Lane:
    worker: Worker
    env_id: str | None = None


class Fleet:
    """Use it under `contextlib.aclosing`. `runtime.prepare(family)` must have run."""

    def __init__(self, runtime: Runtime, family: Family, layout: Sequence[int]) -> None:
        self.family = family
        self.shelf = Shelf()
        self._runtime = runtime
        self._layout = layout
        self._keepers: list[asyncio.Task[None]] = []
        self._failures: dict[int, int] = {}
        self._last_failure: BaseException | None = None
        self._idle: list[_Lane] = []
        self._changed = asyncio.Condition()
        self._first: Worker | None = None
        self._serving = 0
        self._closed = False
        self._last_loss = 0.0
        self._retiring: dict[Worker, int] = {}
        """Workers that are lent no more, and how many of their slots are still out."""
        allow_connections(sum(layout))

    def start(self, workers: int | None = None) -> None:
        """Launch that many of the layout's workers, or all, without waiting for them."""
        for index in range(len(self._keepers), len(self._layout[:workers])):
            self._failures[index] = 0
            self._keepers.append(asyncio.create_task(self._keep(index)))

    @asynccontextmanager
    async def lane(self, env_id: str | None = None) -> AsyncIterator[Worker]:
        """Borrow a slot, by preference one that has `env_id` loaded."""
        self.start(1)
        while True:
            lane = await self._take(env_id)
            try:
                # Workers often go together, and an episode has few attempts to spend on them.
                if lane.worker.heard_at < self._last_loss:
                    await lane.worker.check()
                if not lane.worker.lost.done():
                    yield lane.worker
                    return
            finally:
                await self._give_back(lane)

    async def call(self, method: str, /, **kwargs: Any) -> Any:
        """One call on any worker. If the method fails, the error ends with the worker's log."""
        async with self.lane(kwargs.get("env_id")) as worker:
            try:
                return await worker.call(method, **kwargs)
            except CallFailed as error:
                problem = f"{self.family.name}: {error}"
                raise CallFailed(with_tail(problem, await worker.launch.log())) from None

    async def describe(
        self, env_id: str, options: Mapping[str, Any], start_cameras: bool = False
    ) -> Description:
        arguments = {"env_id": env_id, "options": dict(options), "start_cameras": start_cameras}
        return Description.model_validate(await self.call("describe", **arguments))

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            for keeper in self._keepers:
                keeper.cancel()
        if self._keepers:
            await asyncio.wait(self._keepers)

    async def _take(self, env_id: str | None) -> _Lane:
        async with self._changed:
            await self._changed.wait_for(lambda: self._free() or self._hopeless())
            if not (free := self._free()):
                if not isinstance(self._last_failure, KinitroError):
                    assert self._last_failure is not None
                    raise self._last_failure
                raise NoWorkers(str(self._last_failure))
            lane = next((each for each in free if each.env_id == env_id), None) or next(
                (each for each in free if each.env_id is None), free[0]
            )
            self._idle.remove(lane)
        lane.env_id = env_id
        return lane

    async def _give_back(self, lane: _Lane) -> None:
        if lane.worker.lost.done():
            self._last_loss = time.monotonic()
        elif lane.worker in self._retiring:
            self._count_out(lane.worker, -1)
        else:
            self._idle.append(lane)
            async with self._changed:
                self._changed.notify()

    def _retire(self, worker: Worker, slots: int) -> None:
        self._count_out(worker, slots - self._withdraw(worker))

    def _count_out(self, worker: Worker, change: int) -> None:
        self._retiring[worker] = self._retiring.get(worker, 0) + change
        if not self._retiring[worker]:
            worker.give_up("its --ttl is nearly over")

    def _withdraw(self, worker: Worker) -> int:
        """Lend its idle slots no more, and count them."""
        idle, self._idle = self._idle, [lane for lane in self._idle if lane.worker is not worker]
        return len(idle) - len(self._idle)

    def _free(self) -> list[_Lane]:
        return [lane for lane in self._idle if not lane.worker.lost.done()]

    def _hopeless(self) -> bool:
        # A family that has never started is broken. One that has may only be restarting.
        failures = min(self._failures.values())
        if self._first is None:
            return failures >= 1
        return failures >= 2 and time.monotonic() - self._last_loss >= self._runtime.outage_seconds

    async def _keep(self, index: int) -> None:
        while not self._closed:
            try:
                await self._serve(index)
            except Exception as error:
                self._last_failure = error
                self._failures[index] += 1
                async with self._changed:
                    self._changed.notify_all()
                if self._failures[index] == 1 and self._serving:
                    log.warning("%s", error)
                if not self._closed:
                    await asyncio.sleep(
                        min(0.25 * 2 ** min(self._failures[index], 8), _LONGEST_BACKOFF)
                    )

    async def _serve(self, index: int) -> None:
        name, slots = self.family.name, self._layout[index]
        async with (
            self._runtime.launch(self.family, index, slots) as launch,
            aclosing(WorkerClient(launch.url, launch.label)) as client,
        ):
            worker = await Worker.when_ready(name, launch, client, self._runtime.start_seconds)
            self._require_same_build(worker)
            worker.shelf = self.shelf
            self._failures[index] = 0
            self._idle += [_Lane(worker) for _ in range(slots)]
            self._serving += 1
            retirement = asyncio.get_running_loop().call_later(
                launch.useful_seconds, self._retire, worker, slots
            )
            try:
                async with self._changed:
                    self._changed.notify(slots)
                await worker.watch(len(self._layout))
                log.warning("Replacing a %s worker: %s", name, worker.lost.result())
            finally:
                self._serving -= 1
                self._last_loss = time.monotonic()
                worker.give_up("the worker was taken down")
                retirement.cancel()
                self._retiring.pop(worker, None)
                self._withdraw(worker)

    def _require_same_build(self, worker: Worker) -> None:
        first = self._first = self._first or worker
        ours, theirs = first.health, worker.health
        if (ours and ours.build) != (theirs and theirs.build):
            raise KinitroError(
                f"the {self.family.name} workers at {first.client.label} and "
                f"{worker.client.label} differ in content, packages or architecture; "
                "the second is not used"
            )
