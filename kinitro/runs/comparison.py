"""Sets entrants against each other, episode by episode."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import get_args

from pydantic import BaseModel, Field
from pydantic.dataclasses import dataclass

from kinitro.errors import Blame, UsageError
from kinitro.runs.caveats import caveats
from kinitro.runs.entries import Entry, RunLike, entries_of, mismatches
from kinitro.runs.matchups import Verdict, matchup_documents
from kinitro.runs.statistics import Interval
from kinitro.runs.summary import Level


@dataclass(slots=True, kw_only=True)  # A quarter of a model's memory, and there can be very many.
class Difference:
    baseline: float = Field(description="Overall, the mean of the families' means.")
    candidate: float
    difference: float = Field(description="The candidate's less the baseline's.")
    interval: Interval = Field(description="It leaves out zero just when `p_value` is below 0.05.")
    won: int = Field(description="Episodes in which the candidate did better.")
    lost: int
    test: str
    p_value: float
    p_adjusted: float = Field(description="By Holm's method, among all rows of this level.")
    verdict: Verdict


@dataclass(slots=True, kw_only=True)
class ComparisonRow:
    level: Level
    name: str
    planned: int = Field(description="Episodes that either side was to play.")
    pairs: int = Field(description="The denominator: those scored on both sides.")
    baseline_faults: int = Field(description="Pairs in which it scored zero for a policy fault.")
    candidate_faults: int
    success: Difference | None = None
    score: Difference | None = None


class Matchup(BaseModel):
    baseline: str
    candidate: str
    rows: list[ComparisonRow]
    left_out: list[str] = Field(description="Ids that only one of the two played.")

    @property
    def partial_credit(self) -> bool:
        return any(row.score != row.success for row in self.rows)


class Side(BaseModel):
    label: str
    run: str
    entrant: str
    marks: dict[str, str] = Field(description="Such as incomplete, each with its meaning.")
    faults: dict[Blame, int]
    withheld_entrants: int = Field(default=0, description="Those that its export leaves out.")


class Comparison(BaseModel):
    entrants: list[Side]
    varied: dict[str, str] = Field(description="The differences that `vary` let through.")
    caveats: list[str] = Field(default=[], description="What else a reader must be told.")
    matchups: list[Matchup]


def compare(
    runs: RunLike | Sequence[RunLike],
    *,
    entrants: Sequence[str] = (),
    vary: Iterable[str] = (),
    all_pairs: bool = False,
) -> Comparison:
    """Set each entrant against the first. The arguments are `kinitro compare`'s."""
    comparison, pairs = pair_up(runs, entrants, vary, all_pairs)
    comparison.matchups = match(pairs)
    return comparison


def pair_up(
    runs: RunLike | Sequence[RunLike], entrants: Sequence[str], vary: Iterable[str], all_pairs: bool
) -> tuple[Comparison, list[tuple[Entry, Entry]]]:
    """Return a comparison with no matchups yet, and each one's baseline and candidate."""
    entries = entries_of(runs, entrants)
    if len(entries) < 2:
        raise UsageError(f"{entries[0].label} is the only entrant; give another run or entrant")
    found = mismatches(entries, vary)
    if refused := [each for each in found if not each.permitted]:
        reasons = "".join(f"\n  {each.detail}" for each in refused)
        flags = " ".join(f"--vary {each.name}" for each in refused)
        raise UsageError(f"these runs cannot be compared:{reasons}\nIf that is meant, add {flags}")
    pairs = combinations(entries, 2) if all_pairs else ((entries[0], each) for each in entries[1:])
    varied = {each.name: each.detail for each in found}
    sides = list(map(_side, entries))
    comparison = Comparison(entrants=sides, varied=varied, caveats=caveats(entries), matchups=[])
    return comparison, list(pairs)


def match(
    pairs: Sequence[tuple[Entry, Entry]], levels: Sequence[Level] = get_args(Level)
) -> list[Matchup]:
    """Compare each pair of a baseline and a candidate."""
    return list(map(Matchup.model_validate, matchup_documents(pairs, levels)))


def _side(entry: Entry) -> Side:
    counts = entry.run.query(
        "SELECT fault, count(*) FROM episodes WHERE fault NOT NULL "
        "AND position BETWEEN ? AND ? GROUP BY fault",
        entry.positions,
    )
    return Side(
        label=entry.label,
        run=str(entry.run.path),
        entrant=entry.entrant,
        marks=entry.marks,
        faults=dict.fromkeys(get_args(Blame), 0) | dict(map(tuple, counts)),
        withheld_entrants=len(entry.run.withheld),
    )
