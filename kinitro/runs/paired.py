"""Statistics for two policies that met the same episodes, for many comparisons at once.

An interval leaves out zero exactly when its p-value is below 0.05.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from kinitro.runs.statistics import CONFIDENCE, Floats, Sample, interval, lower_limit, mean_of_means

_TAIL = (1 - CONFIDENCE) / 2
_LARGEST_Z = 32.0
_HALVINGS = 32


class Pairs(NamedTuple):
    """Sums over the pairs that were scored on both sides."""

    size: Floats
    baseline: Floats
    candidate: Floats
    squares: Floats
    """Of the differences."""
    won: Floats
    lost: Floats
    fractional: Floats
    """How many results were neither 0 nor 1."""

    @classmethod
    def of(cls, baseline: Floats, candidate: Floats) -> "Pairs":
        """Sum along the last axis. NaN marks an unscored episode."""
        scored = ~np.isnan(baseline + candidate)
        theirs, ours = np.where(scored, baseline, 0), np.where(scored, candidate, 0)
        fractional = theirs * (1 - theirs) + ours * (1 - ours) > 0
        terms = scored, theirs, ours, (ours - theirs) ** 2, ours > theirs, ours < theirs, fractional
        return cls(*(each.sum(axis=-1, dtype=float) for each in terms))

    def changes(self) -> Sample:
        """Return the differences, moved from the range -1 to 1 into 0 to 1."""
        mean = (self.candidate - self.baseline) / self.size
        variance = np.maximum(self.squares / self.size - mean**2, 0)
        return Sample(self.size, (mean + 1) / 2, variance / 4)


class Estimate(NamedTuple):
    baseline: Floats
    candidate: Floats
    low: Floats
    high: Floats
    p_value: Floats
    exact: NDArray[np.bool_]
    """Whether the test is McNemar's."""


def estimate(groups: Sequence[Pairs]) -> Estimate:
    """Estimate the mean of the groups' mean differences. Each array holds many comparisons."""
    exact = (groups[0].fractional == 0) & (len(groups) == 1)
    found = np.empty((3, len(exact)))
    found[:, exact] = _pass_or_fail(Pairs(*(each[exact] for each in groups[0])))
    found[:, ~exact] = _means([Pairs(*(each[~exact] for each in one)).changes() for one in groups])
    low, high, p_value = found
    return Estimate(
        np.mean([each.baseline / each.size for each in groups], axis=0),
        np.mean([each.candidate / each.size for each in groups], axis=0),
        low,
        high,
        p_value,
        exact,
    )


def holm(p_values: Floats) -> Floats:
    """Raise each p-value, to allow for the others tested with it."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _pass_or_fail(pairs: Pairs) -> Floats:
    """Return the limits, and the p-value of the exact McNemar test."""
    # Few tables are distinct, and a beta quantile is slow.
    tables = np.array([pairs.size, pairs.won, pairs.lost])
    (size, won, lost), places = np.unique(tables, return_inverse=True, axis=1)
    tail = special.betainc(np.maximum(won, lost), np.minimum(won, lost) + 1, 0.5)
    p_value = np.where(won == lost, 1, np.minimum(2 * tail, 1))
    found = np.array([_rate_limit(won, lost, size), -_rate_limit(lost, won, size), p_value])
    return found[:, places]


def _rate_limit(won: Floats, lost: Floats, size: Floats) -> Floats:
    """Return the lower limit of a difference of rates.

    The difference is the share of pairs that differ times the lead among those. Each factor has
    Clopper and Pearson's limit, and their margins add as squares. The lead's limit is above zero
    just when McNemar's test rejects, and then so is the product's.
    """
    differing, same = won + lost + 1, size - won - lost  # With one imagined loss.
    share, lead = differing / (size + 1), 2 * won / differing - 1
    least_lead = np.where(won > 0, 2 * special.betaincinv(won, lost + 1, _TAIL) - 1, -1)
    tail = np.where(least_lead > 0, _TAIL, 1 - _TAIL)
    worst_share = np.where(same > 0, special.betaincinv(differing, same, tail), 1)
    margin = np.hypot(share * (lead - least_lead), least_lead * (share - worst_share))
    limit: Floats = np.maximum(share * lead - margin, -1)
    return limit


def _means(changes: Sequence[Sample]) -> Floats:
    """Return the limits, and the p-value: the level at which the interval just reaches zero."""
    low, high = interval(changes)
    behind = np.asarray(mean_of_means(changes)) < 0.5
    gains = [each._replace(mean=np.where(behind, 1 - each.mean, each.mean)) for each in changes]
    z, step = np.zeros(behind.shape), _LARGEST_Z
    for _ in range(_HALVINGS):
        step /= 2
        z += step * (lower_limit(gains, z + step) > 0.5)
    return np.array([2 * low - 1, 2 * high - 1, 2 * special.ndtr(-z)])
