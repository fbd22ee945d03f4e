"""Calls a remote service's blocking client: a few at a time, and again after a passing failure."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from kinitro.errors import KinitroError, one_line
from kinitro.host.concurrency import in_background

Returned = TypeVar("Returned")
CALL_SECONDS = 60.0
_AT_ONCE = 16


class Gone(KinitroError):
    """The service does not know the thing."""


class Passing(KinitroError):
    """The same call may well work later."""

    patience = 15.0


class Throttled(Passing):
    patience = 120.0


class ServiceCalls:
    def __init__(self, service: str) -> None:
        self._service = service
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._under_way: set[asyncio.Task[object]] = set()

    async def __call__(self, doing: str, call: Callable[[], Returned]) -> Returned:
        """`call` raises `KinitroError`, and must be safe to repeat."""
        began = time.monotonic()
        while True:
            try:
                return await self._once(call)
            except KinitroError as error:
                waited = time.monotonic() - began
                if not isinstance(error, Passing) or waited > error.patience:
                    problem = f"{self._service} could not {doing}: {one_line(str(error))}"
                    raise type(error)(problem) from None
                await asyncio.sleep(min(0.2 + waited, 10) * random.uniform(0.5, 1))

    async def settled(self) -> None:
        """Wait for calls whose callers were cancelled: one may yet create something."""
        await asyncio.gather(*self._under_way, return_exceptions=True)

    async def _once(self, call: Callable[[], Returned]) -> Returned:
        async with self._places:
            task = asyncio.create_task(asyncio.wait_for(in_background(call), CALL_SECONDS))
            self._under_way.add(task)
            task.add_done_callback(self._under_way.discard)
            try:
                return await asyncio.shield(task)
            except TimeoutError:
                raise Passing(f"no answer in {CALL_SECONDS:g} s") from None


async def poll(look: Callable[[], Awaitable[bool]], seconds: float) -> bool:
    """Look ever less often. False if `look` was not true in time."""
    began = time.monotonic()
    while not await look():
        if (waited := time.monotonic() - began) > seconds:
            return False
        await asyncio.sleep(min(0.3 + waited / 10, 5))
    return True
