"""A run's figures: for each id, for each family, and overall."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from statistics import fmean
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel, Field

from kinitro.errors import Blame
from kinitro.results import UNSCORED_FAULTS
from kinitro.runs.blind import blind_rates
from kinitro.runs.plan import Plan, Slot, family_of
from kinitro.runs.statistics import Interval, Sample, interval, mean_of_means

Level = Literal["id", "family", "overall"]
_TALLIES_QUERY = """
    SELECT entrant, env_id, fault, success, avg(score), count(*),
        max(avg(score * score) - avg(score) * avg(score), 0),
        count(nullif(json_extract(details, '$.fault_retries'), 0))
    FROM episodes GROUP BY entrant, env_id, fault, success
"""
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
    """Their mean."""
    episodes: int
    variance: float = 0.0
    retried: int = 0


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
    scored: int = Field(description="Episodes that count. Below `planned`, the run is incomplete.")
    successes: int = Field(description="Among all the scored episodes, whatever their family.")
    families: int = Field(description="How many families the row averages, each weighing the same.")
    success_rate: float | None = Field(
        default=None,
        description="The mean of the families' rates. With one family, `successes` over `scored`.",
    )
    success_interval: Interval | None = None
    mean_score: float | None = None
    score_interval: Interval | None = None
    blind_rate: float | None = Field(
        default=None,
        description="The success rate that needs no perception: a lower bound, published by the "
        "family. None if an id has none, or the run's horizon or options change the task.",
    )
    faults: dict[Blame, int] = Field(description="Episodes that ended in each kind of fault.")
    failed_attempts: dict[Blame, int] = Field(description="Retried or not.")
    retried: int = Field(description="Episodes that --retry-faults played again.")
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


def read_summary(plan: Plan, query: Callable[..., Iterable[Any]]) -> list[SummaryRow]:
    """Summarise a stored run, which `query` reads."""
    failed = query("SELECT position, fault FROM failed_attempts")
    metrics = {name for each in plan.families.values() for name in each.summary_metrics}
    return summarise(
        plan,
        (Tally(*row) for row in query(_TALLIES_QUERY)),
        ((plan.slot(position), fault) for position, fault in failed),
        (Key(*row) for row in query(KEYS_QUERY)),
        (Total(*row) for name in metrics for row in query(TOTALS_QUERY, {"metric": name})),
    )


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
    blind = blind_rates(plan)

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
            families=len(groups),
            retried=sum(each.retried for group in ended for each in group),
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
            if all(env_id in blind for env_id in env_ids):
                summary.blind_rate = fmean(
                    _mean(group, [blind[each.env_id] for each in group]) for group in scored
                )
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
    row.success_rate, row.success_interval = _rate(
        tuple(
            (sum(each.episodes for each in group if each.success), _size(group)) for group in groups
        )
    )
    if all(each.score == each.success for group in groups for each in group):
        row.mean_score, row.score_interval = row.success_rate, row.success_interval
    else:
        row.mean_score, row.score_interval = _estimate(list(map(_scores, groups)))


def _size(group: Sequence[Tally]) -> int:
    return sum(each.episodes for each in group)


def _mean(group: Sequence[Tally], values: Sequence[float]) -> float:
    """Average a value for each tally over the group's episodes."""
    return fmean(values, [each.episodes for each in group])


def _scores(group: Sequence[Tally]) -> Sample:
    mean = _mean(group, [each.score for each in group])
    variance = _mean(group, [each.variance + (each.score - mean) ** 2 for each in group])
    return Sample(_size(group), mean, variance)


@lru_cache(1024)  # Most ids of a large run repeat another's counts.
def _rate(counts: tuple[tuple[int, int], ...]) -> tuple[float, Interval]:
    return _estimate([Sample.of_successes(*each) for each in counts])


def _estimate(samples: Sequence[Sample]) -> tuple[float, Interval]:
    low, high = interval(samples)
    return float(mean_of_means(samples)), (float(low), float(high))
