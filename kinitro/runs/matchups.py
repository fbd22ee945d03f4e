"""Works out the rows of many matchups at once, as arrays, and yields them one matchup at a time."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from kinitro.errors import UsageError
from kinitro.runs.entries import Entry
from kinitro.runs.paired import Pairs, estimate, holm
from kinitro.runs.plan import family_of
from kinitro.runs.statistics import CONFIDENCE, Floats
from kinitro.runs.summary import Level

Verdict = Literal["better", "worse", "about equal", "too few episodes to tell"]
EQUAL_WITHIN = 0.05
Document = dict[str, Any]
_SUCCESS, _SCORE, _FAULT = range(3)
_FIGURES = 10


class _Row(NamedTuple):
    level: Level
    name: str
    groups: list[list[int]]
    """Each family's ids, by their place among the shared ids."""


def matchup_documents(
    pairs: Sequence[tuple[Entry, Entry]], levels: Sequence[Level] = get_args(Level)
) -> Iterator[Document]:
    """Compare each baseline with its candidate, and return each `Matchup` as a plain dict.

    A hundred entrants make a quarter of a million rows, which need not all be in memory at once.
    """
    alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, (baseline, candidate) in enumerate(pairs):
        if not (shared := tuple(filter(candidate.outcomes.__contains__, baseline.outcomes))):
            raise UsageError(f"{baseline.label} and {candidate.label} played no id in common")
        alike[shared].append(number)
    batches = [_Batch([pairs[each] for each in alike[ids]], ids, levels) for ids in alike]
    _adjust(batches)
    places = {
        number: (batch, place)
        for batch, numbers in zip(batches, alike.values(), strict=True)
        for place, number in enumerate(numbers)
    }
    return (batch.document(place) for _, (batch, place) in sorted(places.items()))


class _Batch:
    """Matchups that share the same ids."""

    def __init__(
        self, pairs: Sequence[tuple[Entry, Entry]], env_ids: Sequence[str], levels: Sequence[Level]
    ) -> None:
        self.pairs = pairs
        self.rows = [row for row in _rows(env_ids) if row.level in levels]
        sums = _sums(pairs, env_ids)
        self.counts = np.empty((len(pairs), len(self.rows), 3), int)
        """Pairs, and each side's policy faults."""
        self.figures = np.full((len(pairs), len(self.rows), 2, _FIGURES), np.nan)
        """For success and for score, `_difference`'s arguments. The last is the adjusted p."""
        for index, row in enumerate(self.rows):
            groups = np.array([sums[..., group].sum(axis=-1) for group in row.groups])
            faults = Pairs(*groups.sum(axis=0)[..., _FAULT])
            self.counts[:, index] = np.transpose([faults.size, faults.baseline, faults.candidate])
            # With a whole family unpaired, a mean of the others would pass for the overall figure.
            paired = np.all([Pairs(*group).size[:, _SUCCESS] for group in groups], axis=0)
            for measure in (_SUCCESS, _SCORE):
                self.figures[paired, index, measure] = _figures(groups[..., paired, measure])

    def document(self, place: int) -> Document:
        baseline, candidate = self.pairs[place]
        episodes = max(baseline.run.plan.episodes, candidate.run.plan.episodes)
        rows = [
            {
                "level": row.level,
                "name": row.name,
                "planned": episodes * sum(map(len, row.groups)),
                "pairs": pairs,
                "baseline_faults": theirs,
                "candidate_faults": ours,
                "success": _difference(*success),
                "score": _difference(*score),
            }
            for row, (pairs, theirs, ours), (success, score) in zip(
                self.rows, self.counts[place].tolist(), self.figures[place].tolist(), strict=True
            )
        ]
        return {
            "baseline": baseline.label,
            "candidate": candidate.label,
            "rows": rows,
            "left_out": sorted(baseline.outcomes.keys() ^ candidate.outcomes.keys()),
        }


def _rows(env_ids: Sequence[str]) -> Iterator[_Row]:
    families: dict[str, list[int]] = defaultdict(list)
    for place, env_id in enumerate(env_ids):
        families[family_of(env_id)].append(place)
    for name, places in families.items():
        yield from (_Row("id", env_ids[place], [[place]]) for place in places)
        yield _Row("family", name, [places])
    yield _Row("overall", "overall", list(families.values()))


def _sums(pairs: Sequence[tuple[Entry, Entry]], env_ids: Sequence[str]) -> Floats:
    """Return each field of `Pairs`, by matchup, measure and id."""
    entries = {entry for pair in pairs for entry in pair}
    results = {entry: _results(entry, env_ids) for entry in entries}
    sums = np.empty((len(Pairs._fields), len(pairs), 3, len(env_ids)))
    for place, pair in enumerate(pairs):
        episodes = min(entry.run.plan.episodes for entry in pair)
        sums[:, place] = Pairs.of(*(results[entry][..., :episodes] for entry in pair))
    return sums


def _results(entry: Entry, env_ids: Sequence[str]) -> Floats:
    """Return success, score and policy fault, by id and episode. NaN if it is unscored."""
    outcomes = np.array(list(entry.outcomes.values())).transpose(2, 0, 1)
    faults = outcomes[_SUCCESS] * 0
    rows = entry.run.query(
        "SELECT position - ?1 FROM episodes WHERE fault = 'policy' AND position BETWEEN ?1 AND ?2",
        entry.positions,
    )
    faults.flat[[position for (position,) in rows]] += 1
    places = {env_id: place for place, env_id in enumerate(entry.outcomes)}
    return np.array([*outcomes, faults]).take([places[each] for each in env_ids], axis=1)


def _figures(groups: Floats) -> Floats:
    found, total = estimate([Pairs(*group) for group in groups]), Pairs(*groups.sum(axis=0))
    difference = found.candidate - found.baseline
    return np.transpose([*found, difference, total.won, total.lost, found.p_value])


def _adjust(batches: Sequence[_Batch]) -> None:
    """Raise each p-value by Holm's method, among all those of its level and measure."""
    together: dict[tuple[Level, int], list[Floats]] = defaultdict(list)
    for batch in batches:
        for index, row in enumerate(batch.rows):
            for measure in (_SUCCESS, _SCORE):
                together[row.level, measure].append(batch.figures[:, index, measure, -1])
    for views in together.values():
        p_values = np.concatenate(views)
        tested = ~np.isnan(p_values)
        p_values[tested] = holm(p_values[tested])
        ends = np.cumsum(list(map(len, views)))
        for view, adjusted in zip(views, np.split(p_values, ends[:-1]), strict=True):
            view[:] = adjusted


def _difference(
    baseline: float,
    candidate: float,
    low: float,
    high: float,
    p_value: float,
    exact: float,
    difference: float,
    won: float,
    lost: float,
    p_adjusted: float,
) -> Document | None:
    if math.isnan(p_value):
        return None
    verdict: Verdict
    if p_adjusted < 1 - CONFIDENCE:
        verdict = "better" if difference > 0 else "worse"
    elif low >= -EQUAL_WITHIN and high <= EQUAL_WITHIN:
        verdict = "about equal"
    else:
        verdict = "too few episodes to tell"
    return {
        "baseline": baseline,
        "candidate": candidate,
        "difference": difference,
        "interval": (low, high),
        "won": int(won),
        "lost": int(lost),
        "test": "exact McNemar" if exact else "paired mean",
        "p_value": p_value,
        "p_adjusted": p_adjusted,
        "verdict": verdict,
    }
