"""Writes the files of a LeRobot dataset, in version 3.0 of that format."""

import json
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from kinitro.runs.dataset.columns import Columns, Feature, Rows, arrow_column, feature
from kinitro.runs.dataset.figures import Figures, PixelSums, number_figures, pixel_figures

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
FILE_MEGABYTES = 100
FILES_IN_A_CHUNK = 1000
# Publishing rewrites all of `meta/`, so after every episode it would take quadratic time.
_GROWTH = 1.1
# LeRobot reads a prompt from the table's pandas index, which only this note restores.
_PROMPTS_AS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": held,
            "metadata": None,
        }
        for name, kind, held in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


class DatasetWriter:
    """Files are written in a hidden folder, and `publish` moves them out of it whole.

    So whenever the process ends, the dataset is as it was last published.
    """

    def __init__(self, folder: Path, columns: Columns) -> None:
        self.frames = 0
        self.episodes: list[dict[str, Any]] = []
        # Absolute, or Arrow would take a folder named like `a:b` for a URI.
        self._folder = folder.absolute()
        self._staging = self._folder / ".partial"
        self._staged: list[str] = []
        self._published = 0
        self._torn = False
        self._columns = columns
        self._features: dict[str, Feature] = {}
        self._prompts: dict[str, int] = {}
        self._numbers: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._pixels: dict[str, list[PixelSums]] = defaultdict(list)
        self._file: pq.ParquetWriter | None = None
        self._files = 0
        self._file_bytes = 0

    def add(self, parts: Sequence[Rows], notes: Mapping[str, Any]) -> None:
        """One episode. `notes` become further columns of the table of episodes."""
        self._torn = True
        first = parts[0]
        prompts = [prompt for part in parts for prompt in part.prompts]
        counters = self._counters(prompts)
        self._features = self._features or self._columns.features(first) | {
            key: feature(values.dtype.name, [1]) for key, values in counters.items()
        }
        numbers = {
            key: np.concatenate([part.numbers[key] for part in parts]) for key in first.numbers
        } | counters
        pixels = {key: [part.pixels[key] for part in parts] for key in first.pixels}
        arrays = {key: arrow_column(values) for key, values in numbers.items()} | {
            key: pa.chunked_array([part.encoded[key] for part in parts]) for key in first.encoded
        }
        chunk, file = self._append(pa.table({key: arrays[key] for key in self._features}))
        self.episodes.append(
            {
                "episode_index": len(self.episodes),
                "tasks": list(dict.fromkeys(prompts)),
                "length": len(prompts),
                "data/chunk_index": chunk,
                "data/file_index": file,
                "dataset_from_index": self.frames,
                "dataset_to_index": self.frames + len(prompts),
                "meta/episodes/chunk_index": 0,
                "meta/episodes/file_index": 0,
                **notes,
                **{
                    f"stats/{key}/{name}": figure
                    for key, figures in _figures(numbers, pixels).items()
                    for name, figure in figures.items()
                },
            }
        )
        self.frames += len(prompts)
        for key, values in numbers.items():
            self._numbers[key].append(values)
        for key, sums in pixels.items():
            self._pixels[key] += sums
        self._torn = False

    @property
    def due(self) -> bool:
        """Whether enough has been added since `publish` for it to be worth calling."""
        return len(self.episodes) >= self._published * _GROWTH

    def publish(self, robot_type: str, origin: Mapping[str, Any]) -> None:
        """Does nothing if no episode was added, or after a write that failed half way."""
        if self._torn or not self.episodes:
            return
        self._torn = True
        self._close_file()
        self._write_meta(robot_type, origin)
        # In the order of writing, so that no file tells of one that is not there yet.
        for name in self._staged:
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._staging / name).replace(self._folder / name)
        self._staged.clear()
        self._published, self._torn = len(self.episodes), False

    def close(self) -> None:
        """Discard what is not published."""
        with suppress(OSError):  # A file is open only after an error, which is being raised.
            self._close_file()
        if self._staging.exists():
            shutil.rmtree(self._staging)

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def _write_meta(self, robot_type: str, origin: Mapping[str, Any]) -> None:
        tasks = pa.table(
            {"task_index": list(self._prompts.values()), "task": list(self._prompts)},
            metadata={"pandas": json.dumps(_PROMPTS_AS_INDEX)},
        )
        pq.write_table(tasks, self._place("meta/tasks.parquet"))
        episodes = pa.Table.from_pylist(self.episodes)
        pq.write_table(episodes, self._place("meta/episodes/chunk-000/file-000.parquet"))
        numbers = {key: np.concatenate(values) for key, values in self._numbers.items()}
        rate = self._columns.spec.control_hz
        info = {
            "codebase_version": "v3.0",
            "robot_type": robot_type,
            "fps": int(rate) if rate == int(rate) else rate,
            "total_episodes": len(self.episodes),
            "total_frames": self.frames,
            "total_tasks": len(self._prompts),
            "chunks_size": FILES_IN_A_CHUNK,
            "data_files_size_in_mb": FILE_MEGABYTES,
            "splits": {"train": f"0:{len(self.episodes)}"},
            "data_path": DATA_PATH,
            "video_path": None,
            "features": self._features,
        }
        documents = {"stats": _figures(numbers, self._pixels), "info": info, "kinitro": origin}
        for name, document in documents.items():
            self._place(f"meta/{name}.json").write_text(json.dumps(document, indent=2))

    def _counters(self, prompts: Sequence[str]) -> dict[str, NDArray[Any]]:
        steps = np.arange(len(prompts), dtype=np.int64)[:, None]
        tasks = [[self._prompts.setdefault(prompt, len(self._prompts))] for prompt in prompts]
        return {
            "timestamp": (steps / self._columns.spec.control_hz).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, len(self.episodes)),
            "index": self.frames + steps,
            "task_index": np.array(tasks, np.int64),
        }

    def _append(self, table: pa.Table) -> tuple[int, int]:
        """The chunk and the file that it went into, as one row group."""
        if self._file is None or self._file_bytes + table.nbytes > FILE_MEGABYTES * 2**20:
            self._close_file()
            chunk, file = divmod(self._files, FILES_IN_A_CHUNK)
            path = self._place(DATA_PATH.format(chunk_index=chunk, file_index=file))
            self._file = pq.ParquetWriter(path, table.schema)
            self._files, self._file_bytes = self._files + 1, 0
        self._file.write_table(table)
        self._file_bytes += table.nbytes
        return divmod(self._files - 1, FILES_IN_A_CHUNK)

    def _place(self, name: str) -> Path:
        self._staged.append(name)
        path = self._staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _figures(
    numbers: Mapping[str, NDArray[Any]], pixels: Mapping[str, Sequence[PixelSums]]
) -> dict[str, Figures]:
    return {key: number_figures(values) for key, values in numbers.items()} | {
        key: pixel_figures(sums) for key, sums in pixels.items()
    }
