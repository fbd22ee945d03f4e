"""The two hashes that an operator publishes: of a run's plan, and of its results.

Both are taken over the values as stored, never over today's models of them, so that no later
release changes a published hash. Each entrant is hashed alone and then the list, so that one
entrant's export can be checked without the others' episodes.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson

# The columns after the position. One that a later format adds must not join them for old runs.
_HASHED = {
    "episodes": "entrant, env_id, episode, seed, score, success, fault, error, timesteps, "
    "total_reward, trajectory_sha256, time_taken, details",
    "actions": "actions",
    "failed_attempts": "id, fault, result",
}
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1


class Withheld(NamedTuple):
    """What an export keeps of an entrant that it leaves out."""

    rank: int
    """Its place in the whole run's list of entrants, from 0."""
    entrant_sha256: str
    results_sha256: str


def _of_bytes(content: bytes) -> list[str]:
    return [hashlib.sha256(content).hexdigest()]


_encode = json.JSONEncoder(separators=(",", ":"), default=_of_bytes).encode


def _sha256(values: Iterable[Any]) -> str:
    """Hash one line of compact ASCII JSON for each value."""
    total = hashlib.sha256()
    for value in values:
        total.update(f"{_encode(value)}\n".encode())
    return total.hexdigest()


def hash_entrant(seed: str, name: str, source: str) -> str:
    """Hash who an entrant is: its name, and its URL or file."""
    return _sha256([seed, name, source])


def hash_plan(row: sqlite3.Row, withheld: Sequence[Withheld]) -> str:
    """Hash the row of the table `run`."""
    plan = orjson.loads(row["plan"])
    entrants = [hash_entrant(row["seed"], *each) for each in plan["entrants"].items()]
    for other in withheld:
        entrants.insert(other.rank, other.entrant_sha256)
    facts = (row[name] for name in ("seed", "seed_sha256", "kinitro_version", "created"))
    return _sha256(["plan", plan | {"entrants": entrants}, *facts])


def row_range(rank: int, entrants: int, each: int) -> tuple[int, int]:
    """Give an entrant's first and last position. Rows outside the plan go with the nearest."""
    first = rank * each
    return first if rank else _LOWEST, first + each - 1 if rank < entrants - 1 else _HIGHEST


def hash_rows(database: sqlite3.Connection, entrants: int, each: int) -> list[str]:
    """Hash the rows of each of `entrants`, who have `each` planned episodes."""

    def rows(rank: int) -> Iterable[Any]:
        for table, columns in _HASHED.items():
            yield table
            found = database.execute(
                f"SELECT position - ?, {columns} FROM {table} "
                "WHERE position BETWEEN ? AND ? ORDER BY position, rowid",
                [rank * each, *row_range(rank, entrants, each)],
            )
            yield from map(tuple, found)

    return [_sha256(rows(rank)) for rank in range(entrants)]


def hash_results(plan_sha256: str, entrants: Sequence[str], withheld: Sequence[Withheld]) -> str:
    hashes = list(entrants)
    for other in withheld:
        hashes.insert(other.rank, other.results_sha256)
    return _sha256(["results", plan_sha256, *hashes])
