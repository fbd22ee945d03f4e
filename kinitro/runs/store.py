"""A stored run, opened for reading."""

import hashlib
import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from kinitro.errors import KinitroError, UsageError, first_problem, one_line
from kinitro.results import Details, EpisodeResult, RecordedAction
from kinitro.runs.file_format import require_format, unpacked
from kinitro.runs.hashes import Withheld, hash_plan, hash_results, hash_rows
from kinitro.runs.plan import Plan, Slot
from kinitro.runs.summary import SummaryRow, read_summary

DATABASE = "run.sqlite"
DETAIL_COLUMNS = ("env_id", "seed", "fault", "timesteps", "total_reward", "trajectory_sha256")
SCORED = "coalesce(fault, 'policy') = 'policy'"
"""The SQL test for an episode that counts."""
_JSON_OBJECT = TypeAdapter(dict[str, Any])
_WITHHELD = TypeAdapter(list[Withheld])


class StoredEpisode(NamedTuple):
    position: int
    slot: Slot
    result: EpisodeResult


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, zlib.error, orjson.JSONDecodeError) as error:
        raise KinitroError(f"the run in {folder} cannot be used: {error}") from error
    except ValidationError as error:
        raise _damaged(folder, first_problem(error)) from error


def _damaged(path: Path, problem: str) -> KinitroError:
    return KinitroError(f"the run in {path} is damaged: {one_line(problem)}")


class Run:
    """A run's folder, or a file that `export` wrote.

    It holds no file open, so it can be kept, and read while the run goes on.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        given = Path(folder).absolute()
        self.path = given.parent if given.name == DATABASE and given.is_file() else given
        """The run's folder, or the exported file."""
        exported = self.path.is_file()
        self.database = self.path if exported else self.path / DATABASE
        self.folder = given.with_name(f"{given.stem}-files") if exported else self.path
        """Where its videos and its report go by default."""
        if not self.database.is_file():
            raise UsageError(
                f"{folder} is not a run folder or an exported run: it has no {DATABASE}"
            )
        with self.snapshot() as database:
            tables = require_format(database, self.database)
            rows = database.execute("SELECT * FROM run LIMIT 2").fetchall()
            if len(rows) != 1:
                raise _damaged(self.path, "it has two plans" if rows else "it has no plan")
            self._row = rows[0]
            plan = _JSON_OBJECT.validate_python(orjson.loads(self._row["plan"]))
            self.plan = Plan.model_validate(plan | {"seed": self._row["seed"]})
            others = "SELECT * FROM withheld ORDER BY rank"
            self.withheld = _WITHHELD.validate_python(
                list(map(tuple, database.execute(others))) if "withheld" in tables else []
            )
            """In one entrant's export, the hashes of the other entrants."""
        if problem := self.plan.problem():
            raise _damaged(self.path, problem)
        self.commitment = str(self._row["seed_sha256"])
        self.created = str(self._row["created"])
        self.kinitro_version = str(self._row["kinitro_version"])
        self.round_size = len(self.plan.entrants) + len(self.withheld)
        """How many entrants the whole run has, counting those that an export leaves out."""
        self.older = any(family.golden is None for family in self.plan.families.values())
        """Whether a release up to 0.2.1 began it."""
        self.replayed: list[str] = []
        """The families whose identity a comparison has inferred from replays."""

    def query(
        self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()
    ) -> Iterator[sqlite3.Row]:
        with self.snapshot() as database:
            yield from database.execute(sql, parameters)

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Open a read-only connection whose queries all see the run at one moment."""
        address = f"{self.database.as_uri()}?mode=ro"
        with explained(self.path), closing(sqlite3.connect(address, uri=True)) as database:
            database.row_factory = sqlite3.Row
            # The file may be a stranger's.
            database.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")
            database.execute("BEGIN")
            yield database

    @property
    def plan_sha256(self) -> str:
        """The hash of the plan. It is safe to publish while the seed is secret."""
        return hash_plan(self._row, self.withheld)

    def results_sha256(self) -> str:
        """Hash the plan and all that is stored so far. It is as safe to publish as the plan's."""
        entrants = len(self.plan.entrants)
        with self.snapshot() as database:
            hashes = hash_rows(database, entrants, self.plan.size // entrants)
        return hash_results(self.plan_sha256, hashes, self.withheld)

    def corruption(self) -> str | None:
        """Check SQLite's own structures, which could show two queries different rows."""
        [(verdict,)] = self.query("PRAGMA integrity_check(1)")
        return None if verdict == "ok" else str(verdict)

    def concurrency(self) -> dict[str, int]:
        """Find the most episodes that each entrant's server had at once, where that is recorded."""
        rows = self.query(
            "SELECT entrant, max(json_extract(details, '$.policy_concurrency')) AS most "
            "FROM episodes GROUP BY entrant HAVING typeof(most) = 'integer' ORDER BY min(position)"
        )
        return dict(map(tuple, rows))

    @property
    def last_played(self) -> str | None:
        """When the latest episode ended, in ISO 8601. None if no episode records that."""
        [(latest,)] = self.query("SELECT max(json_extract(details, '$.ended_at')) FROM episodes")
        return None if latest is None else str(latest)

    @property
    def scored(self) -> int:
        [(count,)] = self.query(
            f"SELECT count(*) FROM episodes WHERE {SCORED} AND position BETWEEN 0 AND ?",
            [self.plan.size - 1],
        )
        return int(count)

    @property
    def complete(self) -> bool:
        return self.scored == self.plan.size

    def episodes(self, where: str = "1", parameters: Sequence[Any] = ()) -> Iterator[StoredEpisode]:
        """In plan order, without their actions. `where` is an SQL condition."""
        for row in self.query(
            f"SELECT * FROM episodes WHERE {where} ORDER BY position", parameters
        ):
            with explained(self.path):
                yield _from_row(row)

    def episode(self, position: int) -> StoredEpisode:
        [found] = self.episodes("position = ?", [position])
        return found

    def records(self) -> Iterator[tuple[int, StoredEpisode | KinitroError]]:
        """Every row by position; for one that cannot be read, the reason."""
        for row in self.query("SELECT * FROM episodes ORDER BY position"):
            record: StoredEpisode | KinitroError
            try:
                with explained(self.path):
                    record = _from_row(row)
                if problem := _ambiguity(row):
                    record = _damaged(self.path, problem)
            except KinitroError as error:
                record = error
            yield row["position"], record

    def results(self) -> Iterator[EpisodeResult]:
        return (episode.result for episode in self.episodes())

    def actions(self, position: int) -> list[RecordedAction] | None:
        """None if the episode has no record of them."""
        rows = list(self.query("SELECT actions FROM actions WHERE position = ?", [position]))
        with explained(self.path):
            return orjson.loads(unpacked(rows[0][0])) if rows else None

    def failed_attempt(self, attempt: int) -> EpisodeResult:
        """By its id in the table `failed_attempts`, with its actions."""
        [(packed,)] = self.query("SELECT result FROM failed_attempts WHERE id = ?", [attempt])
        with explained(self.path):
            return EpisodeResult.model_validate_json(unpacked(packed))

    def replaced_faults(self) -> dict[int, list[int]]:
        """Find the failed attempts that `--retry-faults` noted: their ids, by position."""
        found: dict[int, list[int]] = {}
        for position, attempt in self.query(
            "SELECT position, id FROM failed_attempts WHERE fault = 'policy'"
        ):
            found.setdefault(position, []).append(attempt)
        return found

    def files(self, digests: Iterable[str]) -> dict[str, bytes]:
        """The content of file options as it was when the run began, by SHA-256."""
        contents = {}
        for digest in digests:
            rows = list(self.query("SELECT content FROM files WHERE sha256 = ?", [digest]))
            content = rows[0][0] if rows else None
            if not isinstance(content, bytes) or hashlib.sha256(content).hexdigest() != digest:
                raise KinitroError(f"the run's copy of file {digest[:12]} is edited or missing")
            contents[digest] = content
        return contents

    def summary(self) -> list[SummaryRow]:
        """For each entrant: a row for each id and each family, then one overall."""
        return read_summary(self.plan, self.query)


def _ambiguity(row: sqlite3.Row) -> str | None:
    """Find a value that a summary's SQL would read one way, and Python another."""
    if row["success"] not in (0, 1) or not isinstance(row["score"], float):
        return "its success or its score is not stored as a number"
    repeats = []

    def note_repeats(pairs: list[tuple[str, Any]]) -> None:
        repeats.append(len(dict(pairs)) < len(pairs))

    json.loads(row["details"], object_pairs_hook=note_repeats)
    return "its details hold a key twice" if any(repeats) else None


def _from_row(row: sqlite3.Row) -> StoredEpisode:
    details = _JSON_OBJECT.validate_python(orjson.loads(row["details"]))
    details |= {name: row[name] for name in DETAIL_COLUMNS}
    result = EpisodeResult(
        task_name=f"robotics:{row['env_id']}",
        score=row["score"],
        success=row["success"],
        time_taken=row["time_taken"],
        error=row["error"],
        extra=Details.model_validate(
            details | {"task_id": row["episode"], "entrant": row["entrant"]}
        ),
    )
    return StoredEpisode(
        row["position"], Slot(row["entrant"], row["env_id"], row["episode"]), result
    )
