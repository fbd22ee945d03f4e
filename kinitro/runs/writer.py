"""A run folder, opened for writing: made anew, or resumed."""

import fcntl
import importlib.metadata
import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import orjson

from kinitro.errors import KinitroError, UsageError
from kinitro.results import EpisodeResult
from kinitro.runs.plan import Plan, Slot, commitment, differences
from kinitro.runs.store import (
    APPLICATION_ID,
    DATABASE,
    DETAIL_COLUMNS,
    FORMAT_VERSION,
    SCORED,
    Run,
    explained,
)

FAULT_LOG = "faults.log"
_IN_COLUMNS = {*DETAIL_COLUMNS, "task_id", "actions"}


def new_folder_name() -> Path:
    return Path("runs") / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class RunWriter:
    def __init__(self, run: Run, database: sqlite3.Connection) -> None:
        self.run = run
        self._database = database

    def unscored(self) -> Iterator[int]:
        """The positions still to play, in order."""
        done = bytearray(self.run.plan.size)
        with explained(self.run.folder):
            for (position,) in self._database.execute(
                f"SELECT position FROM episodes WHERE {SCORED} AND position BETWEEN 0 AND ?",
                [len(done) - 1],
            ):
                done[position] = 1
        return (position for position, flag in enumerate(done) if not flag)

    def keep_files(self, contents: Mapping[str, bytes]) -> None:
        """The content of file options, by SHA-256."""
        with explained(self.run.folder), self._database as database:
            database.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", contents.items())

    def commit(self, slot: Slot, result: EpisodeResult) -> None:
        """Store an episode with its actions, or neither."""
        position, extra = self.run.plan.position(slot), result.extra
        row = (
            *(position, *slot, extra.seed, result.score, result.success, extra.fault, result.error),
            *(extra.timesteps, extra.total_reward, extra.trajectory_sha256, result.time_taken),
            extra.model_dump_json(exclude=_IN_COLUMNS),
        )
        with explained(self.run.folder), self._database as database:
            database.execute(f"REPLACE INTO episodes VALUES ({', '.join('?' * len(row))})", row)
            if extra.actions is None:
                database.execute("DELETE FROM actions WHERE position = ?", [position])
            else:
                packed = zlib.compress(orjson.dumps(extra.actions), 1)
                database.execute("REPLACE INTO actions VALUES (?, ?)", (position, packed))

    def note_failure(self, slot: Slot, result: EpisodeResult, log: str) -> None:
        """Keep a failed attempt, so that its actions are examined even after a restart."""
        packed = zlib.compress(result.model_dump_json().encode(), 1)
        with explained(self.run.folder):
            with self._database as database:
                database.execute(
                    "INSERT INTO failed_attempts (position, fault, result) VALUES (?, ?, ?)",
                    (self.run.plan.position(slot), result.extra.fault, packed),
                )
            (path := self.run.folder / FAULT_LOG).touch(mode=0o600)  # A log may quote a seed.
            with path.open("a", encoding="utf-8") as file:
                file.write(f"=== {slot}, {slot.entrant}: {result.error}\n{log}\n")

    def last_failure(self, slot: Slot) -> EpisodeResult | None:
        with explained(self.run.folder):
            [(attempt,)] = self._database.execute(
                "SELECT max(id) FROM failed_attempts WHERE position = ?",
                [self.run.plan.position(slot)],
            )
        return None if attempt is None else self.run.failed_attempt(attempt)


@contextmanager
def open_for_writing(folder: Path, plan: Plan) -> Iterator[RunWriter]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise KinitroError(
            f"cannot make the folder {folder.absolute()}: {error.strerror}. Choose another --out"
        ) from error
    with ExitStack() as stack:
        with explained(folder):
            stack.enter_context(_exclusive(folder))
            if not (folder / DATABASE).exists():
                _create(folder, plan)
            run = Run(folder)
            if changed := differences(run.plan.terms(plan), plan.terms(run.plan)):
                raise UsageError(
                    f"{folder} holds a different run: {'; '.join(changed[:4])}. "
                    "Repeat its command to resume it, or choose another --out"
                )
            database = stack.enter_context(closing(sqlite3.connect(folder / DATABASE)))
            # Commits survive any kill. A power cut can undo the last few, which are then replayed.
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        yield RunWriter(run, database)
        _leave_one_file(database)


def _leave_one_file(database: sqlite3.Connection) -> None:
    """Out of WAL mode, the run can be read from a folder that is not writable."""
    try:
        database.executescript("PRAGMA busy_timeout = 200; PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:  # Someone is reading it; no harm.
            raise KinitroError(f"could not close the run: {error}") from error


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KinitroError(f"another kinitro is writing to {folder}") from None
        yield
    finally:
        os.close(descriptor)


def _create(folder: Path, plan: Plan) -> None:
    """Under another name first, so that a kill leaves a whole run or none."""
    partial = folder / f"{DATABASE}.new"
    partial.unlink(missing_ok=True)
    partial.touch(mode=0o600)  # It holds the secret seed.
    with closing(sqlite3.connect(partial)) as database:
        database.executescript(
            f"PRAGMA journal_mode = MEMORY; PRAGMA application_id = {APPLICATION_ID};"
            f"PRAGMA user_version = {FORMAT_VERSION}; BEGIN;"
            + (Path(__file__).parent / "schema.sql").read_text()
        )
        database.execute(
            "INSERT INTO run VALUES (?, ?, ?, ?, ?)",
            (
                plan.model_dump_json(),
                str(plan.seed),
                commitment(plan.seed),
                importlib.metadata.version("kinitro"),
                datetime.now(UTC).isoformat(timespec="seconds"),
            ),
        )
        database.commit()
    partial.rename(folder / DATABASE)
