import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import coverage
from kinitro.runs import paired
from kinitro.runs.statistics import Sample, interval

RESULTS = st.sampled_from([0, 1]) | st.floats(0, 1)


def estimate(*groups):
    """Compare once. Each group holds a baseline's results, then a candidate's."""
    found = paired.estimate([paired.Pairs.of(*np.array(each, float)[:, None]) for each in groups])
    return paired.Estimate(*(each.item() for each in found))


def table(won, lost, same):
    return np.repeat([[0, 1, 1], [1, 0, 1]], [won, lost, same], axis=1)


@given(st.integers(0, 3000), st.integers(4, 3000))
def test_a_rates_interval_is_jeffreys_with_a_continuity_correction(some, others):
    for won, lost in ((some, others), (others, some)):
        low = stats.beta.ppf(0.025, won + 0.15, lost + 0.85) if won else 0
        high = stats.beta.ppf(0.975, won + 0.85, lost + 0.15) if lost else 1
        found = interval([Sample.of_successes(won, won + lost)])
        assert found == pytest.approx((low, high), abs=0.025 / (won + lost))


@pytest.mark.parametrize("grid", coverage.GRIDS)
@pytest.mark.proof
def test_every_interval_covers_93_percent_and_is_not_needlessly_wide(grid):
    cases = list(coverage.GRIDS[grid]())
    worst = min(cases, key=lambda case: case.coverage)
    assert worst.coverage >= 0.93, worst
    assert np.nanmedian([case.width for case in cases]) < 1.2


@pytest.mark.parametrize("sizes", [(10,), (100,), (10, 10), (500, 10)])
def test_the_overall_interval_covers_93_percent(sizes):
    counts = np.indices([size + 1 for size in sizes], float).reshape(len(sizes), -1)
    low, high = interval(list(map(Sample.of_successes, counts, sizes)))
    rates = np.array([0, 0.001, 0.017, 0.05, 0.3, 0.42, 0.72, 0.8, 0.9, 0.99, 1])
    for truth in rates[np.indices([len(rates)] * len(sizes)).reshape(len(sizes), -1).T]:
        chances = stats.binom.pmf(counts.T, sizes, truth).prod(axis=1)
        assert chances @ ((low <= truth.mean()) & (truth.mean() <= high)) >= 0.93, truth


@pytest.mark.parametrize("sizes", [(10,), (100,), (500, 10)])
@pytest.mark.parametrize("credit", [1, 0.5])
def test_a_paired_interval_covers_93_percent(sizes, credit):
    rng = np.random.default_rng(0)
    for theirs, ours in ((0, 0.02), (0.02, 0.02), (0.5, 0.5), (0, 0.8), (0.85, 1), (0.1, 0.6)):
        groups = [
            paired.Pairs.of(*(credit * (rng.random((2000, n)) < rate) for rate in (theirs, ours)))
            for n in sizes
        ]
        found, truth = paired.estimate(groups), credit * (ours - theirs)
        assert np.mean((found.low <= truth) & (truth <= found.high)) >= 0.93
        if theirs == ours:
            assert np.mean(found.p_value < 0.05) <= 0.05


def test_a_small_family_with_an_unbroken_record_still_widens_the_interval():
    low, high = interval([Sample.of_successes(208, 500), Sample.of_successes(10, 10)])
    assert low < (0.416 + 0.72) / 2 < 0.708 < high < 0.74


@given(st.integers(0, 300), st.integers(1, 300), st.integers(0, 300))
def test_the_test_of_two_rates_is_the_exact_mcnemar(won, lost, same):
    found = estimate(table(won, lost, same))
    assert found.exact
    assert found.p_value == pytest.approx(stats.binomtest(won, won + lost).pvalue, rel=1e-8)


def test_an_interval_of_two_rates_leaves_out_zero_just_when_the_test_rejects():
    for won, lost, same in np.ndindex(25, 12, 3):
        found = estimate(table(won, lost, [1, 10, 400][same]))
        assert (found.low > 0 or found.high < 0) == (found.p_value < 0.05)
        assert -1 <= found.low <= found.candidate - found.baseline + 1e-12
        assert found.candidate - found.baseline - 1e-12 <= found.high <= 1


@example([[(0, 1 - 1e-16)]], 6)
@given(
    st.lists(st.lists(st.tuples(RESULTS, RESULTS), min_size=1, max_size=6), min_size=1, max_size=3),
    st.integers(1, 20),
)
def test_any_interval_agrees_with_its_test_and_mirrors_when_sides_swap(groups, repeats):
    groups = [np.transpose(group * repeats) for group in groups]
    found, swapped = estimate(*groups), estimate(*(group[::-1] for group in groups))
    assert (found.low > 0 or found.high < 0) == (found.p_value < 0.05)
    assert found.low - 1e-9 <= found.candidate - found.baseline <= found.high + 1e-9
    assert (swapped.low, swapped.high) == pytest.approx((-found.high, -found.low), abs=1e-6)
    assert swapped.p_value == pytest.approx(found.p_value, rel=1e-4)


def test_many_fractional_scores_agree_with_the_t_test():
    rng = np.random.default_rng(1)
    baseline, candidate = rng.random(20_000), rng.random(20_000) ** 0.98
    found, expected = estimate((baseline, candidate)), stats.ttest_rel(candidate, baseline)
    assert not found.exact
    assert 0.001 < expected.pvalue < 0.5
    assert found.p_value == pytest.approx(expected.pvalue, rel=0.1)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), abs=1e-4)


def test_a_small_steady_gain_must_outweigh_a_rare_failure_that_was_not_seen():
    """A gain of 0.02 is undone by failing once in 50 episodes, which 30 would often miss."""
    few, many = (estimate(([0.9] * size, [0.92] * size)) for size in (30, 300))
    assert many.p_value < 0.05 < few.p_value


def test_holm_gives_what_r_does():
    assert paired.holm(np.array([0.01, 0.04, 0.03])) == pytest.approx([0.03, 0.06, 0.06])
    assert paired.holm(np.array([0.6, 0.9])).tolist() == [1, 1]
