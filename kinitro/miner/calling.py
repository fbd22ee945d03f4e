"""Runs an author's functions away from the server's event loop, so that it always answers."""

import asyncio
import functools
import inspect
import logging
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from kinitro.errors import KinitroError, first_problem, one_line

log = logging.getLogger("kinitro.miner")
_KIT = Path(__file__).parent
_reported: set[object] = set()


class PolicyError(KinitroError):
    """The author's code raised, or gave something that cannot be sent."""


def report(error: BaseException) -> str:
    """One line about an author's error. The first from each place has its traceback logged."""
    details = traceback.TracebackException.from_exception(error)
    details.stack[:] = [
        frame
        for frame in details.stack
        if Path(frame.filename).parent != _KIT and not frame.filename.startswith("<frozen")
    ]
    place = (type(error), *((frame.filename, frame.lineno) for frame in details.stack))
    if place not in _reported:
        _reported.add(place)
        log.error("%s", "".join(details.format()).rstrip())
    where = [f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in details.stack]
    if isinstance(error, ValidationError):
        cause = f"invalid {error.title}: {first_problem(error)}"
    else:
        cause = one_line(f"{type(error).__name__}: {error}")
    return cause + "".join(where[:1])


class Caller:
    """Plain functions run on a pool of threads. Coroutines share one loop of their own."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "policy")

    async def call(
        self,
        function: Callable[..., Any],
        *arguments: object,
        on_start: Callable[[], None] = lambda: None,
    ) -> Any:
        """Call `function`, and `on_start` just before it, once its thread or loop is free."""

        def start() -> Any:
            on_start()
            return function(*arguments)

        if inspect.iscoroutinefunction(function):
            return await _on_policy_loop(start)
        result = await asyncio.get_running_loop().run_in_executor(self._threads, _guarded, start)
        return await _on_policy_loop(lambda: result) if inspect.iscoroutine(result) else result


async def _on_policy_loop(start: Callable[[], Awaitable[Any]]) -> Any:
    running = asyncio.run_coroutine_threadsafe(_awaited(start), _policy_loop())
    return await asyncio.wrap_future(running)


@functools.cache
def _policy_loop() -> asyncio.AbstractEventLoop:
    """An `async def` that runs a model blocks its loop, so that must not be the server's."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="policy-loop", daemon=True).start()
    return loop


def _guarded(start: Callable[[], Any]) -> Any:
    try:
        return start()
    except BaseException as error:  # Even sys.exit() ends only its own episode.
        raise PolicyError(report(error)) from None


async def _awaited(start: Callable[[], Awaitable[Any]]) -> Any:
    try:
        return await start()
    except BaseException as error:
        raise PolicyError(report(error)) from None
