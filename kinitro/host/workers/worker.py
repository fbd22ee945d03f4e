"""One started worker: waits for it, calls it, and notices when it is lost."""

import asyncio
import secrets
import time
from contextlib import suppress
from typing import Any

from kinitro.attachments import digests_in
from kinitro.errors import KinitroError
from kinitro.host.client import NeedsFiles, Unreachable, WorkerClient
from kinitro.host.logs import with_tail
from kinitro.host.runtimes.base import Launch, require_content
from kinitro.host.workers.shelf import Shelf
from kinitro.results import WorkerHealth

_WATCH_INTERVAL = 3.0
_CHECKS_A_SECOND = 50
_HEALTH_PATIENCE = 10.0
_QUICK_FAILURES = 5
# A gateway may drop a quiet connection and tell neither end.
_REJOIN_SECONDS = 60.0
# Another server's methods keep no deadline that we know of. This is affinetes' default.
_FOREIGN_CALL_SECONDS = 1800.0


class Worker:
    def __init__(self, launch: Launch, client: WorkerClient, health: WorkerHealth | None) -> None:
        self.launch = launch
        self.client = client
        self.health = health
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.shelf = Shelf()
        self._calls: set[asyncio.Timeout] = set()
        self._received: list[str] = []
        """Attempts whose answers have come, and that the worker has not yet been told of."""
        self.heard_at = time.monotonic()

    @classmethod
    async def when_ready(
        cls, family: str, launch: Launch, client: WorkerClient, patience: float
    ) -> "Worker":
        began = time.monotonic()
        while True:
            try:
                health = await client.health(_HEALTH_PATIENCE)
            except Unreachable as error:
                waited = time.monotonic() - began
                if ending := await launch.ending():
                    problem = f"the {family} worker died while starting ({ending})"
                elif waited > patience:
                    problem = f"the {family} worker was not ready after {patience:g} s: {error}"
                else:
                    await asyncio.sleep(launch.pause_seconds + waited / 50)
                    continue
                raise KinitroError(with_tail(problem, await launch.log())) from None
            if launch.expected:
                require_content(launch.image, health.staged if health else None, launch.expected)
            return cls(launch, client, health)

    @property
    def platform_loop(self) -> bool:
        """False for a hand-written `evaluate()`, and for a server that is not ours."""
        return self.health is not None and self.health.platform_loop

    async def call(self, method: str, /, **kwargs: Any) -> Any:
        """Raises `Unreachable` if the worker is lost meanwhile, however long the call takes."""
        if self.health and self.health.file_options and kwargs.get("options"):
            kwargs["options"] = self.shelf.by_content(kwargs["options"], self.health.file_options)
        if self.lost.done():
            raise Unreachable(self.lost.result())
        # In this task, so that a result is stored and freed before the next is read. Hundreds of
        # them alive at once would cost more in garbage collection than all the rest.
        try:
            async with asyncio.timeout(None) as call:
                self._calls.add(call)
                return await self._call(method, kwargs)
        except TimeoutError:
            raise Unreachable(self.lost.result()) from None
        finally:
            self._calls.discard(call)

    async def watch(self, among: int = 1) -> None:
        """Return once it is lost. The more workers it is `among`, the less often it is asked."""
        interval = max(_WATCH_INTERVAL, among / _CHECKS_A_SECOND)
        while not (await asyncio.wait([self.lost], timeout=interval))[0]:
            # Another server may rightly be silent while it works.
            if self.health and time.monotonic() - self.heard_at >= interval:
                await self.check()

    def give_up(self, reason: str) -> None:
        if not self.lost.done():
            self.lost.set_result(reason)
            for call in self._calls:
                call.reschedule(0)

    async def check(self) -> None:
        """Give it up unless it answers."""
        began, tries = time.monotonic(), 0
        while not self.lost.done():
            with suppress(Unreachable):  # Judged below.
                await self.client.get("/health", _HEALTH_PATIENCE)
                self.heard_at = time.monotonic()
                return
            tries += 1
            if ending := await self.launch.ending():
                self.give_up(f"the worker at {self.client.label} ended: {ending}")
            elif tries > 1 and time.monotonic() - began >= self.launch.grace_seconds:
                self.give_up(f"the worker at {self.client.label} stopped answering")
            else:
                await asyncio.sleep(min(0.1 * 2**tries, 4))

    async def _call(self, method: str, kwargs: dict[str, Any]) -> Any:
        """Asking again with the same `attempt_id` joins the attempt, so a cut loses nothing."""
        if self.health is None:
            return await self._call_foreign(method, kwargs)
        quick_failures = 0
        # The worker keeps an attempt's answer, so other methods get an id only once they are cut.
        joinable = method == "evaluate"
        while True:
            began = time.monotonic()
            if joinable and "attempt_id" not in kwargs:
                kwargs["attempt_id"] = secrets.token_hex(16)
                # The worker then forgets those, and so never an answer that was lost on its way.
                kwargs["received_attempts"], self._received = self._received, []
            try:
                result = await self._ask(method, kwargs, _REJOIN_SECONDS if joinable else None)
            except TimeoutError:
                continue
            except Unreachable:
                quick_failures += time.monotonic() - began < 1
                joinable = True
                await self.check()
                if quick_failures > _QUICK_FAILURES:
                    raise
                await asyncio.sleep(0.05 * 2**quick_failures)
            else:
                self.heard_at = time.monotonic()
                if joinable:
                    self._received.append(kwargs["attempt_id"])
                return result

    async def _call_foreign(self, method: str, kwargs: dict[str, Any]) -> Any:
        try:
            async with asyncio.timeout(_FOREIGN_CALL_SECONDS):
                return await self.client.call(method, **kwargs)
        except TimeoutError:
            self.give_up(f"{method} had no answer in {_FOREIGN_CALL_SECONDS:g} s")
            raise Unreachable(self.lost.result()) from None
        except Unreachable:
            await self.check()
            raise

    async def _ask(self, method: str, kwargs: dict[str, Any], patience: float | None) -> Any:
        with suppress(NeedsFiles):  # They are sent below.
            async with asyncio.timeout(patience):
                return await self.client.call(method, **kwargs)
        for digest in digests_in(kwargs["options"]) & self.shelf.contents.keys():
            await self.client.send_file(self.shelf.contents[digest])
        async with asyncio.timeout(patience):
            return await self.client.call(method, **kwargs)
