"""The server's pool of simulator processes: lends them out, watches them, replaces them."""

import asyncio
import os
import signal
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import orjson

from kinitro.results import RecordedAction
from kinitro.worker.monitor import FileMonitor, Progress
from kinitro.worker.server.nursery import Nursery
from kinitro.worker.server.simulator import Verdict

_WATCH_INTERVAL = 0.25
# Lets a simulator that is merely slow report its own timeout.
_GRACE = 1.0
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
_LARGEST_ANSWER = 1 << 30


@dataclass
class Death(Exception):
    """A simulator process crashed, hung or raised. It has been ended."""

    cause: str
    progress: Progress
    actions: list[RecordedAction]


class Slot:
    """One simulator process."""

    def __init__(self, nursery: Nursery) -> None:
        self.affinity: object = None
        self.alive = True
        self._nursery = nursery
        self._digests: set[str] = set()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._journal = tempfile.TemporaryFile(dir=_IN_MEMORY)  # noqa: SIM115 (closed by end)
        self._monitor = FileMonitor(self._journal.fileno())
        self._channel, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()
        with theirs:
            self._pid = nursery.spawn(theirs.fileno(), self._journal.fileno(), lifeline)
        os.close(lifeline)

    async def call(
        self, line: bytes, limit: float, files: dict[str, bytes]
    ) -> tuple[Verdict, bytes]:
        """Run a call. `limit` holds until the simulator announces a phase with its own."""
        if self._streams is None:
            self._streams = await asyncio.open_connection(sock=self._channel, limit=_LARGEST_ANSWER)
        self._monitor.clear(limit)
        if files and files.keys() != self._digests:
            self._digests = set(files)
            sizes = {digest: len(content) for digest, content in files.items()}
            self._streams[1].writelines([b"+%b\n" % orjson.dumps(sizes), *files.values()])
        answer = asyncio.ensure_future(self._exchange(*self._streams, line))
        try:
            # Time is counted in checks, so a pause of the whole worker is not taken for a hang.
            watched, seconds = None, 0.0
            while not (await asyncio.wait([answer], timeout=_WATCH_INTERVAL))[0]:
                progress = self._monitor.progress()
                seconds = seconds + _WATCH_INTERVAL if progress == watched else 0.0
                watched = progress
                if seconds > progress.limit + _GRACE:
                    raise self._death(f"hung for more than {progress.limit:.3g} s and was killed")
            verdict, body = answer.result()
        except (ConnectionError, asyncio.IncompleteReadError):
            raise self._death(None) from None
        finally:
            answer.cancel()
        if verdict is Verdict.RAISED:
            raise self._death(f"failed: {body.decode()}")
        if verdict is Verdict.FAULTED:
            self.end()
        return verdict, body

    @property
    def died_while_idle(self) -> bool:
        return self._streams is not None and self._streams[0].at_eof()

    def end(self) -> int:
        self.alive = False
        status = self._nursery.reap(self._pid)
        os.close(self._lifeline)
        (self._streams[1] if self._streams else self._channel).close()
        self._monitor.close()
        self._journal.close()
        return status

    @staticmethod
    async def _exchange(
        reader: asyncio.StreamReader, writer: asyncio.StreamWriter, line: bytes
    ) -> tuple[Verdict, bytes]:
        writer.write(line + b"\n")
        verdict = Verdict(int(await reader.readuntil()))
        return verdict, (await reader.readuntil())[:-1]

    def _death(self, cause: str | None) -> Death:
        progress, actions = self._monitor.progress(), self._monitor.actions()
        status = self.end()
        if cause is None:
            how = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            cause = f"crashed with {how}"
        return Death(cause, progress, actions)


class Pool:
    def __init__(self, nursery: Nursery, size: int) -> None:
        self.size = size
        self.busy = 0
        self._nursery = nursery
        self._vacancies = asyncio.Semaphore(size)
        self._idle: list[Slot] = []

    @asynccontextmanager
    async def slot(self, affinity: object) -> AsyncIterator[Slot]:
        """Lend a process, by preference one whose last call had the same `affinity`."""
        async with self._vacancies:
            slot = self._take(affinity)
            slot.affinity = affinity
            self.busy += 1
            try:
                yield slot
            except BaseException:
                if slot.alive:
                    slot.end()
                raise
            finally:
                self.busy -= 1
                if slot.alive:
                    self._idle.append(slot)

    def _take(self, affinity: object) -> Slot:
        while self._idle:
            slot = next((each for each in self._idle if each.affinity == affinity), self._idle[-1])
            self._idle.remove(slot)
            if not slot.died_while_idle:
                return slot
            slot.end()
        return Slot(self._nursery)
