"""A run folder, opened for reading."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from pydantic import ValidationError

from kinitro.errors import KinitroError, UsageError, first_problem
from kinitro.results import Details, EpisodeResult, RecordedAction
from kinitro.runs.hashes import Withheld, hash_entrants, hash_plan, hash_results
from kinitro.runs.plan import Plan, Slot
from kinitro.runs.summary import KEYS_QUERY, TOTALS_QUERY, Key, SummaryRow, Tally, Total, summarise

DATABASE = "run.sqlite"
FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"KNTR")
DETAIL_COLUMNS = ("env_id", "seed", "fault", "timesteps", "total_reward", "trajectory_sha256")
SCORED = "coalesce(fault, 'policy') = 'policy'"
"""The SQL test for an episode that counts."""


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
        raise KinitroError(f"the run in {folder} is damaged: {first_problem(error)}") from error


class Run:
    """Holds no file open, so it can be kept, and read while the run goes on."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        if not (self.folder / DATABASE).is_file():
            raise UsageError(f"{folder} is not a run folder: it has no {DATABASE}")
        [(application, version)] = self.query(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        )
        if application != APPLICATION_ID:
            raise KinitroError(f"{self.folder / DATABASE} was not written by kinitro")
        if version != FORMAT_VERSION:
            raise KinitroError(
                f"the run in {folder} has format {version}, and this kinitro reads "
                f"format {FORMAT_VERSION}; upgrade kinitro"
            )
        with explained(self.folder):
            if not (rows := list(self.query("SELECT * FROM run"))):
                raise KinitroError(f"the run in {folder} is damaged: it has no plan")
            self.plan = Plan.model_validate(
                orjson.loads(rows[0]["plan"]) | {"seed": rows[0]["seed"]}
            )
        self.commitment: str = rows[0]["seed_sha256"]
        self.created: str = rows[0]["created"]
        self.kinitro_version: str = rows[0]["kinitro_version"]
        self._row = rows[0]
        self.withheld: list[Withheld] = []

    def query(
        self, sql: str, parameters: Sequence[Any] | dict[str, Any] = ()
    ) -> Iterator[sqlite3.Row]:
        with self.snapshot() as database:
            yield from database.execute(sql, parameters)

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Open a read-only connection whose queries all see the run at one moment."""
        address = f"{(self.folder / DATABASE).as_uri()}?mode=ro"
        with explained(self.folder), closing(sqlite3.connect(address, uri=True)) as database:
            database.row_factory = sqlite3.Row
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
            hashes = hash_entrants(database, entrants, self.plan.size // entrants)
        return hash_results(self.plan_sha256, hashes, self.withheld)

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
            with explained(self.folder):
                yield _from_row(row)

    def episode(self, position: int) -> StoredEpisode:
        [found] = self.episodes("position = ?", [position])
        return found

    def records(self) -> Iterator[tuple[int, StoredEpisode | KinitroError]]:
        """Every row by position; for one that cannot be read, the reason."""
        for row in self.query("SELECT * FROM episodes ORDER BY position"):
            record: StoredEpisode | KinitroError
            try:
                with explained(self.folder):
                    record = _from_row(row)
            except KinitroError as error:
                record = error
            yield row["position"], record

    def results(self) -> Iterator[EpisodeResult]:
        return (episode.result for episode in self.episodes())

    def actions(self, position: int) -> list[RecordedAction] | None:
        """None if the episode has no record of them."""
        rows = list(self.query("SELECT actions FROM actions WHERE position = ?", [position]))
        with explained(self.folder):
            return orjson.loads(zlib.decompress(rows[0][0])) if rows else None

    def failed_attempt(self, attempt: int) -> EpisodeResult:
        """By its id in the table `failed_attempts`, with its actions."""
        [(packed,)] = self.query("SELECT result FROM failed_attempts WHERE id = ?", [attempt])
        with explained(self.folder):
            return EpisodeResult.model_validate_json(zlib.decompress(packed))

    def files(self, digests: Iterable[str]) -> dict[str, bytes]:
        """The content of file options as it was when the run began, by SHA-256."""
        contents = {}
        for digest in digests:
            rows = list(self.query("SELECT content FROM files WHERE sha256 = ?", [digest]))
            if not rows or hashlib.sha256(rows[0][0]).hexdigest() != digest:
                raise KinitroError(f"the run's copy of file {digest[:12]} is edited or missing")
            contents[digest] = rows[0][0]
        return contents

    def summary(self) -> list[SummaryRow]:
        """For each entrant: a row for each id and each family, then one overall."""
        # Scores are binned, so that the bootstrap's cost does not grow with the run.
        tallies = self.query(
            "SELECT entrant, env_id, fault, success, avg(score), count(*) FROM episodes "
            "GROUP BY entrant, env_id, fault, success, round(score, 2)"
        )
        failed = self.query("SELECT position, fault FROM failed_attempts")
        metrics = {name for each in self.plan.families.values() for name in each.summary_metrics}
        return summarise(
            self.plan,
            [Tally(*row) for row in tallies],
            [(self.plan.slot(position), fault) for position, fault in failed],
            (Key(*row) for row in self.query(KEYS_QUERY)),
            (Total(*row) for name in metrics for row in self.query(TOTALS_QUERY, {"metric": name})),
        )


def _from_row(row: sqlite3.Row) -> StoredEpisode:
    details = orjson.loads(row["details"]) | {name: row[name] for name in DETAIL_COLUMNS}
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
