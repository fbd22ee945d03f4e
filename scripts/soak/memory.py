"""Follows the memory of a host and its workers through a run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from kinitro.metadata import STAGED_METADATA, StagedFamily, read_json_file

_BUSY_CPU_SECONDS = 0.1


class Growth(NamedTuple):
    """Peak megabytes in the first third of the work, and in the last."""

    name: str
    early: float
    late: float


class MemoryLog:
    """A family's workers count as one, since each holds whichever tasks fell to it."""

    def __init__(self) -> None:
        self._megabytes: dict[str, list[float]] = defaultdict(list)
        self._cpu_seconds: dict[int, float] = {}

    def sample(self, host: psutil.Process, workers: Sequence[psutil.Process]) -> None:
        with suppress(psutil.NoSuchProcess):  # The run, or a family's part of it, just ended.
            self._megabytes["the host"].append(_allocated_megabytes(host))
            for worker in workers:
                processes = [worker, *worker.children(recursive=True)]
                if self._has_worked(worker.pid, processes):
                    staged = read_json_file(Path(worker.cwd(), STAGED_METADATA), StagedFamily)
                    held = sum(map(_allocated_megabytes, processes))
                    self._megabytes[f"a {staged.family} worker"].append(held)

    def growth(self) -> Iterator[Growth]:
        for name, samples in self._megabytes.items():
            third = len(samples) // 3 + 1
            yield Growth(name, max(samples[:third]), max(samples[-third:]))

    def _has_worked(self, worker: int, processes: Sequence[psutil.Process]) -> bool:
        """Since the last sample. A later family's first worker idles until its turn."""
        now = sum(each.cpu_times().user for each in processes)
        before, self._cpu_seconds[worker] = self._cpu_seconds.get(worker, now), now
        return now - before > _BUSY_CPU_SECONDS


def _allocated_megabytes(process: psutil.Process) -> float:
    """Not USS or PSS: libraries' pages join those whenever another worker that maps them ends."""
    memory = process.memory_info()
    return float(memory.rss - memory.shared) / 1e6
