"""Writes a run's whole evidence, or one entrant's, to a single file."""

import hashlib
import json
import os
import sqlite3
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson

from kinitro.attachments import digests_in
from kinitro.errors import KinitroError, UsageError
from kinitro.runs.entries import Entry, RunLike, entries_of, open_runs
from kinitro.runs.file_format import WITHHELD_TABLE, create_tables, side_files
from kinitro.runs.hashes import Withheld, hash_entrant, hash_rows, row_range
from kinitro.runs.store import DATABASE, Run
from kinitro.runs.writer import MAPPING_COPIES


def export(
    run: RunLike,
    out: str | os.PathLike[str],
    *,
    entrant: str | None = None,
    overwrite: bool = False,
) -> Run:
    """Write `run` as it is at this moment to the file `out`, and open that file.

    With `entrant`, the others are left out but for their hashes. An existing file is replaced only
    with `overwrite`. The file holds the run's secret seed, so only its owner can read it.
    """
    [run] = open_runs(run)
    entry = None if entrant is None else entries_of(run, [entrant])[0]
    path = Path(out)
    _require_free(path, run, overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Under another name first, so that a kill leaves a whole file or none.
        with tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as scratch:
            (partial := Path(scratch, DATABASE)).touch(mode=0o600)
            with run.snapshot() as source, closing(sqlite3.connect(partial)) as target:
                create_tables(target)
                _copy(run, entry if len(run.plan.entrants) > 1 else None, source, target)
                target.commit()
            partial.replace(path)
    except OSError as error:
        raise KinitroError(f"cannot write {path}: {error.strerror}") from error
    return Run(path)


def _require_free(path: Path, run: Run, overwrite: bool) -> None:
    if not path.name or path.is_dir():
        raise UsageError(f"--out names the file to write, and {path} is a folder")
    if path.exists() and (path.name == DATABASE or path.samefile(run.database)):
        raise UsageError(f"{path} is a run itself; choose another --out")
    if beside := [each for each in side_files(path) if os.path.lexists(each)]:
        raise UsageError(f"SQLite would read {beside[0]} as part of {path}; choose another --out")
    if os.path.lexists(path) and not overwrite:
        raise UsageError(f"{path} exists already; choose another --out, or pass --overwrite")


def _copy(
    run: Run, entry: Entry | None, source: sqlite3.Connection, target: sqlite3.Connection
) -> None:
    row = dict(source.execute("SELECT * FROM run").fetchone())
    entrants, withheld = run.plan.entrants, run.withheld
    first, bounds = 0, row_range(0, 1, run.plan.size)
    if entry is not None:
        each = run.plan.size // len(entrants)
        rank = list(entrants).index(entry.entrant)
        first, bounds = rank * each, row_range(rank, len(entrants), each)
        withheld = _others(run, rank, row["seed"], hash_rows(source, len(entrants), each))
        entrants = {entry.entrant: entrants[entry.entrant]}
        row["plan"] = json.dumps(orjson.loads(row["plan"]) | {"entrants": entrants})
    _insert(target, "run", [list(row.values())])
    for table in ("episodes", "actions", "failed_attempts"):
        rows = source.execute(f"SELECT * FROM {table} WHERE position BETWEEN ? AND ?", bounds)
        moved = (dict(each) | {"position": each["position"] - first} for each in rows)
        _insert(target, table, (list(each.values()) for each in moved))
    if withheld:
        target.execute(WITHHELD_TABLE)
        _insert(target, "withheld", withheld)
    _insert(target, "files", _files(run, source, entrants.values()).items())


def _others(run: Run, kept: int, seed: str, results: Sequence[str]) -> list[Withheld]:
    """Add the run's entrants, but for the one at `kept`, to those that it withholds already."""
    taken = {other.rank for other in run.withheld}
    ranks = [rank for rank in range(len(results) + len(taken)) if rank not in taken]
    return run.withheld + [
        Withheld(ranks[index], hash_entrant(seed, *entrant), results[index])
        for index, entrant in enumerate(run.plan.entrants.items())
        if index != kept
    ]


def _files(run: Run, source: sqlite3.Connection, policies: Iterable[str]) -> dict[str, bytes]:
    """Gather the content of file options, and the mappings of these policies, by SHA-256."""
    files = dict(map(tuple, source.execute("SELECT * FROM files")))
    for path in run.folder.glob(MAPPING_COPIES):
        if path.is_file() and not path.is_symlink():
            content = path.read_bytes()
            files[hashlib.sha256(content).hexdigest()] = content
    options = {each for family in run.plan.families.values() for each in digests_in(family.options)}
    named = " ".join(policies)
    return {
        digest: content
        for digest, content in files.items()
        if digest in options or f"(mapping {str(digest)[:12]})" in named
    }


def _insert(database: sqlite3.Connection, table: str, rows: Iterable[Sequence[Any]]) -> None:
    columns = len(database.execute(f"SELECT * FROM {table}").description)
    database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * columns)})", rows)
