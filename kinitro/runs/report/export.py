"""A report's tables as CSV."""

import csv
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import get_args

from kinitro.errors import Blame, one_line
from kinitro.results import UNSCORED_FAULTS
from kinitro.runs.disclosure import Redaction
from kinitro.runs.output import replacing
from kinitro.runs.plan import family_of
from kinitro.runs.report.standings import Standing

_EPISODE_COLUMNS = (
    *("entrant", "episode", "env_id", "index", "privileged", "verifiable", "scored", "success"),
    *("score", "fault", "error", "timesteps", "total_reward", "seconds", "policy_seconds"),
    *("trajectory_sha256", "metrics", "started_at", "ended_at", "fault_retries"),
)
_SUMMARY_COLUMNS = (
    *("entrant", "level", "name", "complete", "privileged", "verifiable", "planned", "scored"),
    *("successes", "success_rate", "success_low", "success_high"),
    *("mean_score", "score_low", "score_high", *(f"{blame}_faults" for blame in get_args(Blame))),
    *("retried", "blind_rate", "families"),
)


def as_text(text: str) -> str:
    """So that no spreadsheet takes it for a formula."""
    return _inert(one_line(text))


def _inert(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def write_episodes(path: Path, standings: Sequence[Standing], seeds: bool) -> None:
    """A row for each planned episode, played or not."""
    rows = chain.from_iterable(_episodes(each, seeds) for each in standings)
    _write(path, (*_EPISODE_COLUMNS, "seed") if seeds else _EPISODE_COLUMNS, rows)


def write_summary(path: Path, standings: Sequence[Standing]) -> None:
    families = (family for each in standings for family in each.entry.run.plan.families.values())
    means = sorted({metric for family in families for metric in family.summary_metrics})
    keys = sorted({metric for each in standings for metric in each.headline.distinct})
    rows = (
        (
            *(as_text(standing.entry.label), row.level, as_text(row.name)),
            *map(int, (row.complete, row.privileged, row.verifiable)),
            *(row.planned, row.scored, row.successes),
            *(row.success_rate, *(row.success_interval or (None, None))),
            *(row.mean_score, *(row.score_interval or (None, None))),
            *row.faults.values(),
            *(row.retried, row.blind_rate, row.families),
            *map(row.distinct.get, keys),
            *map(row.means.get, means),
        )
        for standing in standings
        for row in standing.rows.values()
    )
    counted = [f"distinct_{one_line(key)}" for key in keys]
    _write(path, [*_SUMMARY_COLUMNS, *counted, *(f"mean_{name}" for name in means)], rows)


def _write(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(chain([columns], rows))


def _episodes(standing: Standing, seeds: bool) -> Iterator[Sequence[object]]:
    entry = standing.entry
    plan, label = entry.run.plan, as_text(entry.label)
    rows = entry.run.query(
        "SELECT position, seed, success, score, fault, error, timesteps, total_reward, time_taken, "
        "trajectory_sha256, json_extract(details, '$.seconds.policy') AS policy_seconds, "
        "json_extract(details, '$.metrics') AS metrics, "
        "json_extract(details, '$.started_at') AS started_at, "
        "json_extract(details, '$.ended_at') AS ended_at, "
        "coalesce(json_extract(details, '$.fault_retries'), 0) AS fault_retries "
        "FROM episodes WHERE position BETWEEN ? AND ? ORDER BY position",
        entry.positions,
    )
    row, position = next(rows, None), entry.positions[0]
    for env_id in plan.env_ids:
        family, shown = plan.families[family_of(env_id)], as_text(env_id)
        marks = int(family.privileged), int(family.verifiable)
        for index in range(plan.episodes):
            cells: list[object] = [label, f"{shown}#{index}", shown, index, *marks]
            if row is not None and row["position"] == position:
                cells += _played(row, None if seeds else standing.redact)
                row = next(rows, None)
            else:
                cells += [0] + [None] * (len(_EPISODE_COLUMNS) - len(cells) - 1)
            yield [*cells, plan.scene_seed(plan.slot(position))] if seeds else cells
            position += 1


def _played(row: sqlite3.Row, redact: Redaction | None) -> list[object]:
    """Return the cells from `scored` on. With `redact`, none of them describes the scene."""
    if redact:
        # Metrics can hold the solution. A reward or a hash would confirm a guess at the scene.
        error = row["error"] and redact(row["error"], row["seed"])
        reward = sha256 = metrics = None
    else:
        error, reward = row["error"], row["total_reward"]
        sha256, metrics = row["trajectory_sha256"], row["metrics"]
    unscored = row["fault"] in UNSCORED_FAULTS
    cells = [
        *((0, None, None) if unscored else (1, row["success"], row["score"])),
        *(row["fault"], error and one_line(error), row["timesteps"], reward),
        *(row["time_taken"], row["policy_seconds"]),
        *(sha256, metrics, row["started_at"], row["ended_at"], row["fault_retries"]),
    ]
    # A family with a loop of its own, or whoever sent the run, may have written any of them.
    return [_inert(cell) if isinstance(cell, str) else cell for cell in cells]
