"""Where an episode has got to, written so that it outlives a crash or a hang.

A simulator process writes to a file that its supervisor also holds: a header that says what is
running and by when it must end, then one line for each action taken.
"""

import mmap
import os
import struct
import time
from typing import Literal, NamedTuple, get_args

import orjson

from kinitro.results import RecordedAction

Phase = Literal["call", "load", "reset", "step", "observe", "expert", "policy"]
_PHASES: tuple[Phase, ...] = get_args(Phase)
_PHASE_CODES = {phase: code for code, phase in enumerate(_PHASES)}
_HEADER = struct.Struct("ddqq")


class Progress(NamedTuple):
    since: float
    limit: float
    phase: Phase
    steps: int


class Monitor:
    """Stands in where nobody supervises, as under a debugger."""

    def enter(self, phase: Phase, steps: int, limit: float) -> None:
        """Announce a phase that must end within `limit` seconds."""

    def note(self, action: bytes) -> None:
        """Keep an action, as JSON, that the simulator is about to take."""


class FileMonitor(Monitor):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        os.ftruncate(descriptor, _HEADER.size)
        self._header = mmap.mmap(descriptor, _HEADER.size)

    def clear(self, limit: float) -> None:
        """Get ready for a call. Both processes share the file's offset."""
        os.ftruncate(self._descriptor, _HEADER.size)
        os.lseek(self._descriptor, _HEADER.size, os.SEEK_SET)
        self.enter("call", 0, limit)

    def enter(self, phase: Phase, steps: int, limit: float) -> None:
        # One copy: pack_into would zero the header first, in the supervisor's sight.
        self._header[:] = _HEADER.pack(time.monotonic(), limit, _PHASE_CODES[phase], steps)

    def note(self, action: bytes) -> None:
        os.write(self._descriptor, action + b"\n")

    def progress(self) -> Progress:
        since, limit, code, steps = _HEADER.unpack(self._header[:])
        return Progress(since, limit, _PHASES[code], steps)

    def actions(self) -> list[RecordedAction]:
        size = os.fstat(self._descriptor).st_size
        *whole_lines, _cut_short = os.pread(self._descriptor, size, _HEADER.size).split(b"\n")
        return [orjson.loads(line) for line in whole_lines]

    def close(self) -> None:
        self._header.close()
