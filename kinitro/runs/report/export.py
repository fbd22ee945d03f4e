"""A report's tables as CSV."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import get_args

import orjson

from kinitro.errors import Blame, one_line
from kinitro.results import UNSCORED_FAULTS
from kinitro.runs.disclosure import names_a_seed, without_seed
from kinitro.runs.entries import Entry
from kinitro.runs.plan import family_of
from kinitro.runs.report.standings import Standing

_EPISODE_COLUMNS = (
    *("entrant", "episode", "env_id", "index", "privileged", "verifiable", "scored", "success"),
    *("score", "fault", "error", "timesteps", "total_reward", "seconds", "policy_seconds"),
    *("trajectory_sha256", "metrics"),
)
_SUMMARY_COLUMNS = (
    *("entrant", "level", "name", "complete", "privileged", "verifiable", "planned", "scored"),
    *("successes", "success_rate", "success_low", "success_high"),
    *("mean_score", "score_low", "score_high", *(f"{blame}_faults" for blame in get_args(Blame))),
)


def as_text(text: str) -> str:
    """So that no spreadsheet takes it for a formula."""
    line = one_line(text)
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


def write_episodes(path: Path, entries: Sequence[Entry], seeds: bool) -> None:
    """A row for each planned episode, played or not."""
    rows = chain.from_iterable(_episodes(entry, seeds) for entry in entries)
    _write(path, [*_EPISODE_COLUMNS, *["seed"] * seeds], rows)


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
            *map(row.distinct.get, keys),
            *map(row.means.get, means),
        )
        for standing in standings
        for row in standing.rows.values()
    )
    counted = [f"distinct_{one_line(key)}" for key in keys]
    _write(path, [*_SUMMARY_COLUMNS, *counted, *(f"mean_{name}" for name in means)], rows)


def _write(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(chain([columns], rows))


def _episodes(entry: Entry, seeds: bool) -> Iterator[Sequence[object]]:
    plan, label = entry.run.plan, as_text(entry.label)
    rows = entry.run.query(
        "SELECT position, seed, success, score, fault, error, timesteps, total_reward, time_taken, "
        "json_extract(details, '$.seconds.policy'), trajectory_sha256, "
        "json_extract(details, '$.metrics') FROM episodes WHERE position BETWEEN ? AND ? "
        "ORDER BY position",
        entry.positions,
    )
    row, position = next(rows, None), entry.positions[0]
    for env_id in plan.env_ids:
        family, shown = plan.families[family_of(env_id)], as_text(env_id)
        marks = int(family.privileged), int(family.verifiable)
        for index in range(plan.episodes):
            cells: list[object] = [label, f"{shown}#{index}", shown, index, *marks]
            if row is not None and row[0] == position:
                _, seed, success, score, fault, error, *figures, sha256, metrics = row
                cells += (0, None, None) if fault in UNSCORED_FAULTS else (1, success, score)
                if not seeds:
                    error, metrics = error and without_seed(error, seed), _seedless(metrics, seed)
                # A family with a loop of its own writes the hash too.
                if sha256 and not sha256.isalnum():
                    sha256 = as_text(sha256)
                cells += (fault, error and as_text(error), *figures, sha256, metrics)
                row = next(rows, None)
            else:
                cells += [0] + [None] * (len(_EPISODE_COLUMNS) - len(cells) - 1)
            yield [*cells, plan.scene_seed(plan.slot(position))] if seeds else cells
            position += 1


def _seedless(metrics: str | None, seed: int) -> str | None:
    if metrics is None or not (names_a_seed(metrics) or str(seed) in metrics):
        return metrics
    kept = {
        name: value
        for name, value in orjson.loads(metrics).items()
        if not names_a_seed(name) and str(seed) not in str(value)
    }
    return orjson.dumps(kept).decode()
