"""The entrants of one or more runs, side by side, and whether they may be set side by side."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from kinitro.errors import UsageError, nearest, one_line
from kinitro.runs.disclosure import shown_option
from kinitro.runs.plan import Plan, Slot, commitment, family_of
from kinitro.runs.statistics import Floats
from kinitro.runs.store import SCORED, Run

RunLike = Run | str | os.PathLike[str]
_VARY = ("ids", "seed", "episodes", "version", "max-steps", "deadlines", "images", "options")
_SYNONYMS = {
    "seeds": "seed",
    "versions": "version",
    "horizon": "max-steps",
    "action-timeout": "deadlines",
    "warmup-timeout": "deadlines",
    "no-images": "images",
}


@dataclass(frozen=True, eq=False)
class Entry:
    """One entrant of one run."""

    run: Run
    entrant: str
    label: str
    """Its name, with its run's where that is needed to tell it from another."""

    @cached_property
    def positions(self) -> tuple[int, int]:
        """Its first and last."""
        plan = self.run.plan
        first = plan.position(Slot(self.entrant, plan.env_ids[0], 0))
        return first, first + len(plan.env_ids) * plan.episodes - 1

    @cached_property
    def outcomes(self) -> dict[str, Floats]:
        """For each id, a row of success and score for each episode; NaN if it is unscored."""
        plan, (first, last) = self.run.plan, self.positions
        rows = self.run.query(
            f"SELECT position, success, score FROM episodes WHERE {SCORED} "
            "AND position BETWEEN ? AND ?",
            self.positions,
        )
        scored = np.fromiter(map(tuple, rows), np.dtype((float, 3)))
        table = np.full((last - first + 1, 2), np.nan)
        table[scored[:, 0].astype(int) - first] = scored[:, 1:]
        return dict(zip(plan.env_ids, table.reshape(-1, plan.episodes, 2), strict=True))

    @cached_property
    def marks(self) -> dict[str, str]:
        """What a reader of its figures must be told: a word, and what that means here."""
        plan, marks = self.run.plan, {}
        if unscored := sum(int(np.isnan(each[:, 0]).sum()) for each in self.outcomes.values()):
            planned = len(plan.env_ids) * plan.episodes
            marks["incomplete"] = f"{unscored:,} of its {planned:,} episodes went unscored"
        [(retried,)] = self.run.query(
            "SELECT count(*) FROM episodes WHERE position BETWEEN ? AND ? "
            "AND json_extract(details, '$.fault_retries') > 0",
            self.positions,
        )
        if retried:
            marks["retried faults"] = (
                f"--retry-faults played {retried:,} of its episodes again after a policy fault"
            )
        if plan.privileged:
            marks["privileged"] = "it was sent the simulator's full state"
        if foreign := [name for name, family in plan.families.items() if not family.verifiable]:
            marks["unverifiable"] = f"{', '.join(foreign)} runs an episode loop of its own"
        return marks


def open_runs(runs: RunLike | Sequence[RunLike]) -> list[Run]:
    given = [runs] if isinstance(runs, Run | str | os.PathLike) else runs
    if not given:
        raise UsageError("no run was given")
    return [run if isinstance(run, Run) else Run(run) for run in given]


def entries_of(runs: RunLike | Sequence[RunLike], names: Sequence[str] = ()) -> list[Entry]:
    """Every entrant of each run, or those in `names`, in that order."""
    found = [(run, entrant) for run in open_runs(runs) for entrant in run.plan.entrants]
    uses = Counter(entrant for _, entrant in found)
    taken: Counter[str] = Counter()
    entries = []
    for run, entrant in found:
        label = one_line(entrant if uses[entrant] == 1 else f"{run.path.name}:{entrant}")
        taken[label] += 1
        entries.append(Entry(run, entrant, label + f" ({taken[label]})" * (taken[label] > 1)))
    chosen = []
    for name in names:
        if not (named := [entry for entry in entries if name in (entry.entrant, entry.label)]):
            raise UsageError(f"there is no entrant {name!r}. {nearest(name, uses)}")
        chosen += named
    return list(dict.fromkeys(chosen)) or entries


class Mismatch(NamedTuple):
    """A way in which two runs set different tests."""

    name: str
    """What `--vary` calls it."""
    detail: str
    permitted: bool


def mismatches(entries: Sequence[Entry], vary: Iterable[str] = ()) -> list[Mismatch]:
    runs = list(dict.fromkeys(entry.run for entry in entries))
    options = {key for run in runs for each in run.plan.families.values() for key in each.options}
    permitted = set()
    for typed in (name.strip() for text in vary for name in text.split(",")):
        dashed = typed.replace("_", "-")
        name = typed if typed in options else _SYNONYMS.get(dashed, dashed)
        if name not in (*_VARY, *options):
            raise UsageError(f"--vary knows no {typed!r}. {nearest(typed, [*_VARY, *options])}")
        permitted |= options if name == "options" else {name}
    found: dict[str, dict[str, list[str]]] = {}
    named: set[object] = set()
    for one, other in combinations(runs, 2):
        for name, title, values in _differences(one.plan, other.plan):
            # Once for each run and for each pair of values, or many runs would fill pages.
            if named.isdisjoint(keys := [(title, other), (title, *sorted(values))]):
                clauses = found.setdefault(name, {})
                where = f"{one.path.name} and {other.path.name}"
                clauses.setdefault(where, []).append(f"{title} ({' against '.join(values)})")
            named.update(keys)
    return [Mismatch(name, _in_words(each), name in permitted) for name, each in found.items()]


def _in_words(clauses: dict[str, list[str]]) -> str:
    # Each part is cut short alone, so that none is lost.
    return "; ".join(
        f"{one_line(where)} differ in {', '.join(map(one_line, each))}"
        for where, each in clauses.items()
    )


def _differences(one: Plan, other: Plan) -> Iterable[tuple[str, str, list[str]]]:
    """Yield each one's `--vary` name, its title, and the values to show."""
    if unshared := sorted(set(one.env_ids) ^ set(other.env_ids)):
        more = f" and {len(unshared) - 3} more" * (len(unshared) > 3)
        yield "ids", "ids", [f"only one has {', '.join(unshared[:3])}{more}"]
    if one.seed != other.seed:
        yield "seed", "seed", [f"commitment {commitment(plan.seed)[:12]}" for plan in (one, other)]
    shared = dict.fromkeys(family_of(each) for each in one.env_ids if each in other.env_ids)
    ours, theirs = _terms(one, other, shared), _terms(other, one, shared)
    for term in ours | theirs:
        if ours.get(term) != theirs.get(term):
            name, title = term
            yield name, title, [shown_option(name, terms.get(term)) for terms in (ours, theirs)]


def _terms(plan: Plan, beside: Plan, families: Iterable[str]) -> dict[tuple[str, str], Any]:
    """By `--vary` name and title. Limits are those in force, whether given or by default."""
    terms: dict[tuple[str, str], Any] = {
        ("episodes", "episodes for each id"): plan.episodes,
        ("images", "whether images were sent"): plan.images,
    }
    for name in families:
        family, other = plan.families[name], beside.families[name]
        options = family.options_beside(other)
        action, warmup = plan.deadlines(name)
        terms |= {("version", f"{name} {key}"): each for key, each in family.build(other).items()}
        terms |= {(key, f"{name} option {key}"): value for key, value in options.items()}
        terms |= {
            ("max-steps", f"{name} horizon"): plan.horizon(name),
            ("deadlines", f"{name} action deadline"): action,
            ("deadlines", f"{name} warm-up deadline"): warmup,
        }
    return terms
