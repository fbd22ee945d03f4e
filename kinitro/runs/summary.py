"""A run's figures: for each id, for each family, and overall."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, Field

from kinitro.errors import Blame
from kinitro.results import UNSCORED_FAULTS
from kinitro.runs.plan import Plan, Slot, family_of
from kinitro.runs.statistics import Interval, bootstrap, mean_of_means, wilson

Level = Literal["id", "family", "overall"]
KEYS_QUERY = """
    SELECT DISTINCT entrant, env_id, metric.key, CASE WHEN success THEN metric.value END
    FROM episodes, json_each(details, '$.metrics') AS metric
    WHERE instr(details, '_key"') AND metric.key GLOB '*_key' AND metric.type IN ('text', 'null')
"""
"""Gives `Key`s. The first test spares other runs the cost of parsing every record."""
TOTALS_QUERY = """
    SELECT entrant, env_id, :metric, total(json_extract(details, '$.metrics.' || :metric))
    FROM episodes WHERE fault IS NULL GROUP BY entrant, env_id
"""
"""Gives `Total`s."""


class Tally(NamedTuple):
    """`episodes` of them that ended alike."""

    entrant: str
    env_id: str
    fault: Blame | None
    success: bool
    score: float
    episodes: int


class Key(NamedTuple):
    """A value of a metric that names a solution, such as a route. None where there was none."""

    entrant: str
    env_id: str
    metric: str
    value: str | None


class Total(NamedTuple):
    """A numeric metric, summed over the episodes with no fault."""

    entrant: str
    env_id: str
    metric: str
    value: float


class SummaryRow(BaseModel):
    entrant: str
    level: Level
    name: str = Field(description='The id, the family, or "overall".')
    planned: int
    scored: int = Field(description="The denominator. Below `planned`, the run is incomplete.")
    successes: int
    success_rate: float | None = None
    success_interval: Interval | None = None
    mean_score: float | None = None
    score_interval: Interval | None = None
    faults: dict[Blame, int] = Field(description="Episodes that ended in each kind of fault.")
    failed_attempts: dict[Blame, int] = Field(description="Retried or not.")
    privileged: bool
    verifiable: bool
    distinct: dict[str, int] = Field(
        default={}, description="For each text metric named *_key, its values among successes."
    )
    means: dict[str, float] = Field(
        default={}, description="Of the family's `summary_metrics`. A policy fault counts as zero."
    )

    @property
    def complete(self) -> bool:
        return self.scored == self.planned


def summarise(
    plan: Plan,
    tallies: Iterable[Tally],
    failed_attempts: Iterable[tuple[Slot, Blame]],
    keys: Iterable[Key] = (),
    totals: Iterable[Total] = (),
) -> list[SummaryRow]:
    by_id: dict[tuple[str, str], list[Tally]] = defaultdict(list)
    for tally in tallies:
        by_id[tally.entrant, tally.env_id].append(tally)
    attempts = Counter((slot.entrant, slot.env_id, blame) for slot, blame in failed_attempts)
    found: dict[str, dict[str, set[tuple[str, str | None]]]] = defaultdict(lambda: defaultdict(set))
    for key in keys:
        found[key.env_id][key.metric].add((key.entrant, key.value))
    sums = {total[:3]: total.value for total in totals}

    def distinct(entrant: str, env_ids: Sequence[str]) -> dict[str, int]:
        values: dict[str, set[str | None]] = defaultdict(set)
        for env_id in env_ids:
            for metric, finds in found[env_id].items():
                values[metric].update(value for finder, value in finds if finder == entrant)
        return {metric: len(values[metric] - {None}) for metric in sorted(values)}

    def row(entrant: str, level: Level, name: str, groups: Sequence[Sequence[str]]) -> SummaryRow:
        """Each group of ids weighs the same."""
        env_ids = [env_id for group in groups for env_id in group]
        families = [plan.families[family_of(group[0])] for group in groups]
        ended = [[each for env_id in group for each in by_id[entrant, env_id]] for group in groups]
        scored = [[each for each in group if each.fault not in UNSCORED_FAULTS] for group in ended]
        summary = SummaryRow(
            entrant=entrant,
            level=level,
            name=name,
            planned=len(env_ids) * plan.episodes,
            scored=sum(each.episodes for group in scored for each in group),
            successes=sum(each.episodes for group in scored for each in group if each.success),
            faults={
                blame: sum(
                    each.episodes for group in ended for each in group if each.fault == blame
                )
                for blame in get_args(Blame)
            },
            failed_attempts={
                blame: sum(attempts[entrant, env_id, blame] for env_id in env_ids)
                for blame in UNSCORED_FAULTS
            },
            privileged=any(family.privileged for family in families),
            verifiable=all(family.verifiable for family in families),
            distinct=distinct(entrant, env_ids),
        )
        # With a whole family unscored, a mean of the others would pass for the overall figure.
        if all(scored):
            _add_rates(summary, scored)
            for metric in families[0].summary_metrics if len(groups) == 1 else ():
                total = sum(sums.get((entrant, env_id, metric), 0) for env_id in env_ids)
                summary.means[metric] = total / summary.scored
        return summary

    rows = []
    for entrant in plan.entrants:
        for name, family in plan.families.items():
            rows += [row(entrant, "id", env_id, [[env_id]]) for env_id in family.env_ids]
            rows.append(row(entrant, "family", name, [family.env_ids]))
        groups = [family.env_ids for family in plan.families.values()]
        rows.append(row(entrant, "overall", "overall", groups))
    return rows


def adds_something(level: Level, name: str, env_ids: Sequence[str]) -> bool:
    """False for a row that, in a table of `env_ids`, would only repeat the one above it."""
    families = Counter(map(family_of, env_ids))
    if level == "family":
        return families[name] > 1
    return level == "id" or len(families) > 1


def _add_rates(row: SummaryRow, groups: Sequence[Sequence[Tally]]) -> None:
    successes: list[Counter[float]] = [Counter() for _ in groups]
    scores: list[Counter[float]] = [Counter() for _ in groups]
    for index, group in enumerate(groups):
        for tally in group:
            successes[index][float(tally.success)] += tally.episodes
            scores[index][tally.score] += tally.episodes
    row.success_rate, row.mean_score = mean_of_means(successes), mean_of_means(scores)
    overall = row.level == "overall"
    row.success_interval = bootstrap(successes) if overall else wilson(row.successes, row.scored)
    row.score_interval = row.success_interval if scores == successes else bootstrap(scores)
