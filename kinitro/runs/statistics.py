"""95% intervals for rates and mean scores, in closed form.

A limit is a quantile of the beta distribution that has the mean and variance of the Bayesian
bootstrap, after one imagined episode is added at the far end of the scale. That episode stands for
outcomes too rare to have come up. Every function also takes arrays, and works on each element.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Numbers = float | Floats
Interval = tuple[float, float]

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_PASS_OR_FAIL_WEIGHT = 0.85
"""Of the imagined episode at the far end; the rest is at the near end. For a rate, 1 gives the
Clopper-Pearson interval, which is needlessly wide, and 0.5 Jeffreys'. 0.8 can cover 92.8%."""


class Sample(NamedTuple):
    """Values from 0 to 1."""

    size: Numbers
    mean: Numbers
    variance: Numbers
    """Divided by `size`, not by one less."""
    pass_or_fail: bool = False

    @classmethod
    def of_successes(cls, successes: Numbers, trials: Numbers) -> "Sample":
        rate = successes / trials
        return cls(trials, rate, rate * (1 - rate), pass_or_fail=True)

    def mirrored(self) -> "Sample":
        return self._replace(mean=1 - self.mean)


def mean_of_means(samples: Sequence[Sample]) -> Numbers:
    return sum(sample.mean for sample in samples) / len(samples)


def interval(samples: Sequence[Sample]) -> tuple[Numbers, Numbers]:
    """Return the interval of the mean of the samples' means."""
    return lower_limit(samples), 1 - lower_limit([sample.mirrored() for sample in samples])


def lower_limit(samples: Sequence[Sample], z: Numbers = Z) -> Numbers:
    """Return the lower limit of the mean of the samples' means, at the normal quantile `z`.

    The samples' own margins add as squares (Zou and Donner's MOVER).
    """
    squares = np.array([_margin(sample, z) ** 2 for sample in samples])
    # A skewed sample's margin is short on one side, but a sum of many is not skewed. So all
    # samples but one count for at least their normal margin.
    normal = np.array([z**2 * _variance_of_mean(sample) for sample in samples])
    shortfalls = np.maximum(normal - squares, 0)
    total = squares.sum(axis=0) + (shortfalls.sum(axis=0) - shortfalls.max(axis=0))
    limit: Numbers = np.maximum(mean_of_means(samples) - np.sqrt(total) / len(samples), 0)
    return limit


def _variance_of_mean(sample: Sample) -> Numbers:
    """Estimate it without bias. One value shows no spread: it gets that of a 0 beside a 1."""
    return np.where(sample.size > 1, sample.variance / np.maximum(sample.size - 1, 1), 0.5)


def _margin(sample: Sample, z: Numbers) -> Numbers:
    """Return how far the sample's own lower limit is below its mean."""
    at_zero = _PASS_OR_FAIL_WEIGHT if sample.pass_or_fail else 1.0
    size = sample.size + 1
    # The clips act only where the mean is at an end of the scale, or rounding is all of the spread.
    variance = np.minimum(sample.variance, np.maximum(sample.mean * (1 - sample.mean), 0))
    mean = np.maximum((sample.size * sample.mean + 1 - at_zero) / size, 1e-100)
    squares = sample.size * (variance + (sample.mean - mean) ** 2)
    squares += at_zero * mean**2 + (1 - at_zero) * (1 - mean) ** 2
    shape = mean * (1 - mean) * size * (size + 1) / squares - 1
    limit = _beta_limit(np.maximum(mean * shape, 0.5), (1 - mean) * shape, z)
    margin: Numbers = np.maximum(sample.mean - limit, 0)
    return margin


def _beta_limit(alpha: Numbers, beta: Numbers, z: Numbers) -> Numbers:
    """Return the quantile `z` normal deviations down, by Paulson's cube-root formula (1942).

    SciPy has the exact one, but would cost every `kinitro eval` half a second to import.
    """
    a, b = 1 / (9 * alpha), 1 / (9 * beta)
    room = np.maximum((1 - a) ** 2 - z**2 * a, 0)
    root = room / ((1 - a) * (1 - b) + z * np.sqrt(a * (1 - b) ** 2 + b * room))
    odds = alpha / beta * root * root * root
    limit: Numbers = odds / (1 + odds)
    return limit
