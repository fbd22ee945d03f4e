"""Follows the memory of a host and its workers through a run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from kinitro.metadata import STAGED_METADATA, StagedFamily, read_json_file


class Growth(NamedTuple):
    """Peak megabytes in the first third of a process's life, and in the last."""

    name: str
    early: float
    late: float


class MemoryLog:
    def __init__(self) -> None:
        self._megabytes: dict[tuple[str, int], list[float]] = defaultdict(list)

    def sample(self, host: psutil.Process, workers: Sequence[psutil.Process]) -> None:
        with suppress(psutil.NoSuchProcess):  # The run, or a family's part of it, just ended.
            self._megabytes["the host", host.pid].append(host.memory_info().rss / 1e6)
            for worker in workers:
                staged = read_json_file(Path(worker.cwd(), STAGED_METADATA), StagedFamily)
                processes = [worker, *worker.children(recursive=True)]
                # Private pages: a share of the common ones would grow as another worker ends.
                private = sum(each.memory_full_info().uss for each in processes)
                self._megabytes[f"a {staged.family} worker", worker.pid].append(private / 1e6)

    def growth(self) -> Iterator[Growth]:
        for (name, _), samples in self._megabytes.items():
            third = len(samples) // 3 + 1
            yield Growth(name, max(samples[:third]), max(samples[-third:]))
