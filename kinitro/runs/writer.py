"""A run folder, opened for writing: made anew, or resumed."""

import fcntl
import importlib.metadata
import logging
import os
import secrets
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import orjson

from kinitro.errors import KinitroError, UsageError, one_line
from kinitro.results import EpisodeResult
from kinitro.runs.file_format import create_tables, side_files
from kinitro.runs.plan import Plan, Slot, commitment, differences
from kinitro.runs.store import DATABASE, DETAIL_COLUMNS, SCORED, Run, explained

log = logging.getLogger("kinitro")
FAULT_LOG = "faults.log"
MAPPING_COPIES = f"mapping-{'[0-9a-f]' * 12}.json"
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
        with explained(self.run.folder), self._database as database:
            database.execute(
                "INSERT INTO failed_attempts (position, fault, result) VALUES (?, ?, ?)",
                (self.run.plan.position(slot), result.extra.fault, packed),
            )
        self.log_fault(slot, result.error, log)

    def log_fault(self, slot: Slot, error: str | None, log: str = "") -> None:
        with explained(self.run.folder):
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            descriptor = os.open(self.run.folder / FAULT_LOG, flags, 0o600)  # It may quote a seed.
            with os.fdopen(descriptor, "a", encoding="utf-8") as file:
                file.write(f"=== {slot}, {slot.entrant}: {error}\n{log}\n")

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
                _set_aside_leftovers(folder)
                _create(folder, plan)
            run = Run(folder)
            _require_same(run, plan)
            database = stack.enter_context(closing(sqlite3.connect(folder / DATABASE)))
            # Commits survive any kill. A power cut can undo the last few, which are then replayed.
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        yield RunWriter(run, database)
        _leave_one_file(database, folder)


def _require_same(run: Run, plan: Plan) -> None:
    if run.withheld:
        raise UsageError(f"{run.folder} holds one entrant's export; choose another --out")
    if changed := differences(run.plan.terms(plan), plan.terms(run.plan)):
        upgraded = run.kinitro_version != importlib.metadata.version("kinitro")
        release = f" with kinitro {one_line(run.kinitro_version)}" if upgraded else ""
        raise UsageError(
            f"{run.folder} holds a different run: {one_line('; '.join(changed[:4]))}. "
            f"Repeat its command{release} to resume it, or choose another --out"
        )


def _set_aside_leftovers(folder: Path) -> None:
    """Move what a removed run left behind. SQLite would read its episodes into the new one."""
    candidates = [*side_files(folder / DATABASE), folder / FAULT_LOG, *folder.glob(MAPPING_COPIES)]
    if leftovers := [path for path in candidates if os.path.lexists(path)]:
        # They are kept, since the run may only have been moved, and they may hold its episodes.
        aside = Path(tempfile.mkdtemp(prefix="earlier-run-", dir=folder))
        for path in leftovers:
            path.rename(aside / path.name)
        log.warning("Moved the files of an earlier run to %s", aside)


def _leave_one_file(database: sqlite3.Connection, folder: Path) -> None:
    """Out of WAL mode, the run can be read from a folder that is not writable."""
    try:
        database.executescript("PRAGMA busy_timeout = 200; PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise KinitroError(f"could not close the run: {error}") from error
        log.warning(
            "Another program has the run open, so %s alone is incomplete. "
            "To copy it, use `kinitro export`",
            folder / DATABASE,
        )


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
    for path in (partial, *side_files(partial)):
        path.unlink(missing_ok=True)
    partial.touch(mode=0o600)  # It holds the secret seed.
    with closing(sqlite3.connect(partial)) as database:
        create_tables(database)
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
