"""Runs an author's functions away from the server's event loop, so that it always answers."""

import asyncio
import inspect
import logging
import sysconfig
import threading
import time
import traceback
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from pydantic import ValidationError

from kinitro.errors import KinitroError, first_problem, one_line

log = logging.getLogger("kinitro.miner")
_KIT = Path(__file__).parent
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_reported: set[object] = set()


class PolicyError(KinitroError):
    """The author's code raised, or gave something that cannot be sent."""


def report(error: BaseException) -> str:
    """Describe an author's error in one line. The first from each place logs its traceback."""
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
    if isinstance(error, ValidationError):
        cause = f"invalid {error.title}: {first_problem(error)}"
    else:
        cause = one_line(f"{type(error).__name__}: {error}")
    own = [frame for frame in details.stack if not _is_library(Path(frame.filename))]
    if not (frames := own or details.stack):
        return cause
    return f"{cause} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"


def _is_library(file: Path) -> bool:
    return (
        file.name.startswith("<")
        or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
        or file.is_relative_to(_STANDARD_LIBRARY)
        or file.is_relative_to(_KIT.parent)
    )


class PolicyThread:
    """The thread that imported the policy, which runs its coroutines and its serial calls.

    What the import set for its own thread then holds, as in a script: torch's grad mode, an
    OpenGL context, an SQLite connection.
    """

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def run(self) -> NoReturn:
        while True:
            self._loop.run_forever()
            # Outside the loop, since a plain function may start a loop of its own.
            while self._calls:
                self._make(*self._calls.popleft())

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        result: Future[Any] = Future()
        self._calls.append((function, result))
        self._loop.call_soon_threadsafe(self._loop.stop)
        return result

    def submit_async(self, start: Callable[[], Awaitable[Any]]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(_awaited(start), self._loop)

    @staticmethod
    def _make(function: Callable[[], Any], result: Future[Any]) -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(function())
            except PolicyError as error:
                result.set_exception(error)


@dataclass
class Timing:
    seconds: float = 0.0
    """A call's own time, once it has returned."""
    _began: tuple[float, float] | None = None

    def begin(self) -> None:
        self._began = time.monotonic(), time.process_time()

    def elapsed(self) -> tuple[float, float]:
        """Give the seconds since the call began: by the clock, and of the whole process's CPU."""
        if self._began is None:
            return 0.0, 0.0
        return time.monotonic() - self._began[0], time.process_time() - self._began[1]

    def at_least(self) -> float:
        """Give the least that a running call's own time can be, whatever runs beside it."""
        seconds, cpu = self.elapsed()
        return seconds - cpu


class Caller:
    """Plain functions that may overlap run on a pool, and all others on the policy's thread."""

    def __init__(self, thread: PolicyThread, concurrency: int) -> None:
        self.calls_under_way = 0
        self._thread = thread
        self._pool = ThreadPoolExecutor(concurrency, "policy") if concurrency > 1 else None
        self._counting = threading.Lock()
        self._started = self._ended = 0

    async def call(
        self,
        function: Callable[..., Any],
        *arguments: object,
        serial: bool = False,
        timing: Timing | None = None,
    ) -> Any:
        """Call `function`, and add its time to `timing`. A `serial` one never overlaps itself."""
        self.calls_under_way += 1
        try:
            return await self._call(function, arguments, serial, timing or Timing())
        finally:
            self.calls_under_way -= 1

    async def _call(
        self,
        function: Callable[..., Any],
        arguments: tuple[object, ...],
        serial: bool,
        timing: Timing,
    ) -> Any:
        start = partial(function, *arguments)
        if not inspect.iscoroutinefunction(function):
            executor = self._thread if serial or self._pool is None else self._pool
            result = await asyncio.wrap_future(executor.submit(partial(self._timed, start, timing)))
            if not inspect.iscoroutine(result):
                return result
            start = partial(lambda: result)

        async def timed() -> Any:
            timing.begin()
            result = await start()
            timing.seconds += timing.elapsed()[0]
            return result

        return await asyncio.wrap_future(self._thread.submit_async(timed))

    def _timed(self, start: Callable[[], Any], timing: Timing) -> Any:
        with self._counting:
            alone_at_first = self._started == self._ended
            number = self._started = self._started + 1
        own_cpu = time.thread_time()
        timing.begin()
        try:
            return _guarded(start)
        finally:
            seconds, all_cpu = timing.elapsed()
            if not alone_at_first or self._started != number:
                # Calls that overlap take turns at the interpreter lock and at the cores.
                own_cpu = time.thread_time() - own_cpu
                seconds = max(own_cpu, seconds - (all_cpu - own_cpu))
            timing.seconds += seconds
            with self._counting:
                self._ended += 1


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
