"""How often the 95% intervals hold the true value, and how wide they are.

Each case is enumerated where its outcomes are few, and otherwise simulated from a fixed seed.
Width is the mean width over that of the normal interval which knows the true variance, in the
cases where that one is of use: where each family's total has a variance of 2.5 or more.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

from benchmarks.harness import report
from kinitro.runs.paired import Pairs, estimate
from kinitro.runs.statistics import Floats, Sample, Z, interval

TARGET = 0.93
_DRAWS = 4000
_RATES = (0.001, 0.005, 0.02, 0.05, 0.1, 0.17, 0.24, 0.3, 0.5, 0.72, 0.8, 0.9, 0.98, 0.998)
_FINE_RATES = np.linspace(0.0005, 0.9995, 1000)
_LAYOUTS = ((10, 10), (500, 10), (30, 100), (3, 3), (10,) * 4, (500, 60, 20, 20), (5,) * 10)


class Case(NamedTuple):
    name: str
    coverage: float
    width: float
    """NaN where the normal interval is no yardstick."""


class Scores(NamedTuple):
    """A distribution of one episode's result, or of one pair's difference."""

    values: Floats
    chances: Floats

    @property
    def mean(self) -> float:
        return float(self.values @ self.chances)

    @property
    def variance(self) -> float:
        return float((self.values - self.mean) ** 2 @ self.chances)

    def draw(self, rng: np.random.Generator, size: int) -> Floats:
        """Return how often each value came up, in each of many runs."""
        return rng.multinomial(size, self.chances, _DRAWS).astype(float)


def _scores(values: Sequence[float] | Floats, weights: Sequence[float] | Floats) -> Scores:
    return Scores(np.array(values, float), np.array(weights) / np.sum(weights))


def _passes(rate: float) -> Scores:
    return _scores([0, 1], [1 - rate, rate])


def _flips(won: float, lost: float) -> Scores:
    return _scores([-1, 0, 1], [lost, max(1 - won - lost, 0), won])


def _case(
    name: str,
    families: Sequence[tuple[Scores, int]],
    limits: Sequence[float | Floats],
    chances: Floats | None = None,
) -> Case:
    low, high = limits
    truth = np.mean([each.mean for each, _ in families])
    covered = np.average((low <= truth + 1e-12) & (truth - 1e-12 <= high), weights=chances)
    normal = 2 * Z * np.sqrt(sum(each.variance / size for each, size in families)) / len(families)
    usable = all(each.variance * size >= 2.5 for each, size in families)
    width = np.average(high - low, weights=chances) / normal if usable else np.nan
    return Case(name, float(covered), float(width))


def rates() -> Iterator[Case]:
    for size in (*range(1, 31), 50, 100, 200, 500, 2000):
        counts = np.arange(size + 1.0)
        limits = interval([Sample.of_successes(counts, size)])
        chances = stats.binom.pmf(counts, size, _FINE_RATES[:, None])
        for rate, each in zip(_FINE_RATES, chances, strict=True):
            yield _case(f"{size} at {rate:.4f}", [(_passes(rate), size)], limits, each)


def unequal_ids() -> Iterator[Case]:
    """Half of a family's ids have one rate, and half another."""
    for size, (one, other) in product((5, 10, 250), product((0, *_RATES, 1), repeat=2)):
        halves = [stats.binom.pmf(np.arange(size + 1), size, rate) for rate in (one, other)]
        limits = interval([Sample.of_successes(np.arange(2 * size + 1.0), 2 * size)])
        families = [(_passes(one), size), (_passes(other), size)]
        yield _case(f"{size} at {one}, {other}", families, limits, np.convolve(*halves))


def two_families() -> Iterator[Case]:
    grid = (0, *_RATES, *np.linspace(0.03, 0.97, 24).round(3).tolist(), 1)
    for sizes in ((1, 1), (3, 3), (10, 10), (20, 10), (30, 100), (500, 10), (500, 1)):
        counts = np.indices([size + 1 for size in sizes], float).reshape(2, -1)
        limits = interval(list(map(Sample.of_successes, counts, sizes)))
        for truth in product(grid, repeat=2):
            chances = np.outer(*map(_binomial, sizes, truth)).ravel()
            families = list(zip(map(_passes, truth), sizes, strict=True))
            yield _case(f"{sizes} at {truth}", families, limits, chances)


@cache
def _binomial(size: int, rate: float) -> Floats:
    return np.asarray(stats.binom.pmf(np.arange(size + 1), size, rate))


def _mixes(
    kinds: Sequence[Scores], layouts: Sequence[Sequence[int]], rng: np.random.Generator
) -> Iterator[tuple[str, list[tuple[Scores, int]]]]:
    """Give every family the same kind of result, and then kinds drawn at random."""
    for sizes in layouts:
        picks = [[kind] * len(sizes) for kind in range(len(kinds))]
        if len(sizes) > 1:
            picks += rng.integers(len(kinds), size=(30, len(sizes))).tolist()
        for pick in picks:
            families = [(kinds[kind], size) for kind, size in zip(pick, sizes, strict=True)]
            yield f"{sizes} at {[round(each.mean, 3) for each, _ in families]}", families


def many_families() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    kinds = [_passes(rate) for rate in (0, *_RATES, 1)]
    for name, families in _mixes(kinds, (*_LAYOUTS[4:], (1,) * 6, (2,) * 5, (50,) * 12), rng):
        samples = [Sample.of_successes(each.draw(rng, n)[:, 1], n) for each, n in families]
        yield _case(name, families, interval(samples))


def _partial_credit() -> list[Scores]:
    steps = np.linspace(0.025, 0.975, 20)
    shapes = ((0.3, 0.3), (1, 1), (5, 5), (0.3, 4), (8, 1))
    kinds = [_scores(steps, stats.beta.pdf(steps, *shape)) for shape in shapes]
    for usual, rare in ((0, 0.5), (0.05, 1), (0.5, 0), (0.5, 1), (0.95, 0), (1, 0.7)):
        kinds += [_scores([usual, rare], [1 - odd, odd]) for odd in _RATES[1:9]]
    return kinds + [_scores([0, 0.25, 0.5, 1], [20, 1, 1, wins]) for wins in (0.2, 2, 20, 200)]


def mean_scores() -> Iterator[Case]:
    rng = np.random.default_rng(1)
    layouts = ((3,), (10,), (30,), (100,), (500,), *_LAYOUTS)
    for name, families in _mixes(_partial_credit(), layouts, rng):
        samples, rates_only, whole = [], [], np.ones(_DRAWS, bool)
        for each, size in families:
            counts = each.draw(rng, size)
            mean, square = counts @ each.values / size, counts @ each.values**2 / size
            samples.append(Sample(size, mean, np.maximum(square - mean**2, 0)))
            rates_only.append(Sample.of_successes(mean * size, size))
            whole &= counts @ (each.values % 1) == 0
        # A run in which no partial credit came up is summarised as a rate.
        limits = np.where(whole, np.array(interval(rates_only)), np.array(interval(samples)))
        yield _case(name, families, list(limits))


def _pairs(counts: Floats, changes: Floats) -> Pairs:
    gains, losses = changes.clip(0), (-changes).clip(0)
    terms = np.ones_like(changes), losses, gains, changes**2, gains > 0, losses > 0, changes % 1 > 0
    return Pairs(*(counts @ each for each in terms))


def paired_rates() -> Iterator[Case]:
    grid = (0, *_RATES, *np.linspace(0.03, 0.97, 24).round(3).tolist(), 1)
    for size in (1, 2, 3, 5, 10, 20, 30, 50, 100, 200):
        tables = [(lost, size - won - lost, won) for won, lost in np.ndindex(size + 1, size + 1)]
        counts = np.array([each for each in tables if each[1] >= 0], float)
        found = estimate([_pairs(counts, np.array([-1.0, 0, 1]))])
        for won, lost in product(grid, repeat=2):
            if lost <= won <= 1 - lost:
                flips = _flips(won, lost)
                chances = stats.multinomial.pmf(counts, size, flips.chances)
                name = f"{size} at +{won} -{lost}"
                yield _case(name, [(flips, size)], (found.low, found.high), chances)


def _differences(kinds: Sequence[Scores], layouts: Sequence[Sequence[int]]) -> Iterator[Case]:
    rng = np.random.default_rng(2)
    for name, families in _mixes(kinds, layouts, rng):
        found = estimate([_pairs(each.draw(rng, size), each.values) for each, size in families])
        yield _case(name, families, (found.low, found.high))


def paired_families() -> Iterator[Case]:
    kinds = [_flips(rate, 0) for rate in (0, *_RATES, 1)] + [_flips(0, 1), _flips(0.2, 0.8)]
    kinds += [_flips(rate, rate * part) for rate in (0.02, 0.1, 0.25, 0.5) for part in (0.3, 1)]
    return _differences(kinds, _LAYOUTS)


def paired_scores() -> Iterator[Case]:
    kinds = [Scores(2 * each.values - 1, each.chances) for each in _partial_credit()]
    kinds += [_scores([gain, -1], [1, gain]) for gain in (0.01, 0.05, 0.1, 0.3)]
    return _differences(kinds, ((3,), (10,), (30,), (100,), (500,), (10, 10), (500, 10), (10,) * 4))


GRIDS: dict[str, Callable[[], Iterator[Case]]] = {
    "rate of an id or family": rates,
    "rate of a family with unequal ids": unequal_ids,
    "overall rate, 2 families": two_families,
    "overall rate, 4 to 12 families": many_families,
    "mean score": mean_scores,
    "difference of rates": paired_rates,
    "difference of rates, several families": paired_families,
    "difference of mean scores": paired_scores,
}


def main() -> None:
    for title, grid in GRIDS.items():
        cases = list(grid())
        worst = min(cases, key=lambda case: case.coverage)
        _, coverages, widths = zip(*cases, strict=True)
        note = (
            f"mean {np.mean(coverages):.1%}; width {np.nanmean(widths):.2f}x, at most "
            f"{np.nanmax(widths):.2f}x; {len(cases):,} cases; worst: {worst.name}"
        )
        report(f"{title}: worst", 100 * worst.coverage, "%", at_least=100 * TARGET, note=note)


if __name__ == "__main__":
    main()
