"""What a report says of each entrant, in the order of the leaderboard."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kinitro.runs.comparison import Matchup, match
from kinitro.runs.disclosure import (
    CommonError,
    Redaction,
    common_errors,
    scene_redaction,
    seed_redaction,
)
from kinitro.runs.entries import Entry
from kinitro.runs.store import SCORED, StoredEpisode
from kinitro.runs.summary import Level, SummaryRow

_ERRORS_SHOWN = 8


class Spread(NamedTuple):
    """Seconds, across episodes."""

    median: float
    p95: float
    worst: float


class Latency(NamedTuple):
    step: Spread | None
    """An episode's wait for the policy, over its steps. A built-in policy has none."""
    episode: Spread
    shares: dict[str, float]
    """Of all the time taken."""


@dataclass
class Clip:
    order: int
    episode: StoredEpisode
    video: str
    poster: str
    caveat: str | None


@dataclass
class Standing:
    entry: Entry
    rows: dict[tuple[Level, str], SummaryRow]
    latency: Latency | None
    errors: list[CommonError]
    redact: Redaction
    """For its error messages on the page."""
    rank: int | None = None
    lead: Matchup | None = None
    """Over the entrant ranked next."""
    clips: list[Clip] = field(default_factory=list)

    @property
    def headline(self) -> SummaryRow:
        return self.rows["overall", "overall"]


def standings_of(entries: Sequence[Entry], ranked: bool, seeds: bool) -> list[Standing]:
    """An entrant with unscored episodes gets no rank: they might have moved it anywhere."""
    runs = {entry.run for entry in entries}
    summaries = {run: run.summary() for run in runs}
    # Even disclosed seeds are redacted from the page's messages, so that like ones fall together.
    redactions = {run: seed_redaction(run) if seeds else scene_redaction(run) for run in runs}
    errors = {run: common_errors(run, redactions[run]) for run in runs}
    standings = [
        Standing(
            entry,
            {(r.level, r.name): r for r in summaries[entry.run] if r.entrant == entry.entrant},
            _latency(entry),
            [e for e in errors[entry.run] if e.example.entrant == entry.entrant][:_ERRORS_SHOWN],
            redactions[entry.run],
        )
        for entry in entries
    ]
    if not ranked:
        return standings
    standings.sort(key=lambda each: (not each.headline.complete, -_score(each)))
    complete = [each for each in standings if each.headline.complete]
    scores = list(map(_score, complete))
    if not any(run.withheld for run in runs):  # Those that an export leaves out may be ahead.
        for standing, score in zip(complete, scores, strict=True):
            standing.rank = scores.index(score) + 1
    neighbours = [
        (above, below)
        for above, below in pairwise(complete)
        if above.entry.outcomes.keys() & below.entry.outcomes.keys()
    ]
    leads = match([(below.entry, above.entry) for above, below in neighbours], ["overall"])
    for (above, _), lead in zip(neighbours, leads, strict=True):
        above.lead = lead
    return standings


def _score(standing: Standing) -> float:
    return round(standing.headline.mean_score or 0.0, 12)


def _latency(entry: Entry) -> Latency | None:
    rows = entry.run.query(
        "SELECT time_taken, timesteps + (fault NOT NULL), "
        "json_extract(details, '$.seconds.policy'), json_extract(details, '$.seconds.step'), "
        f"json_extract(details, '$.seconds.observe') FROM episodes WHERE {SCORED} "
        "AND position BETWEEN ? AND ?",
        entry.positions,
    )
    total, steps, policy, physics, cameras = np.fromiter(map(tuple, rows), np.dtype((float, 5))).T
    if not total.sum():
        return None
    waits = (policy / np.maximum(steps, 1))[~np.isnan(policy)]
    phases = {"policy": policy, "simulation": physics, "observation": cameras}
    shares = {name: float(np.nansum(each) / total.sum()) for name, each in phases.items()}
    return Latency(
        Spread(*np.quantile(waits, [0.5, 0.95, 1]).tolist()) if len(waits) else None,
        Spread(*np.quantile(total, [0.5, 0.95, 1]).tolist()),
        shares | {"other": max(0.0, 1 - sum(shares.values()))},
    )
