"""Figures in words, the same in the terminal and in a report."""

from typing import TYPE_CHECKING

from kinitro.results import EpisodeResult
from kinitro.runs.statistics import Interval

if TYPE_CHECKING:  # It loads SciPy, which a run's summary does without.
    from kinitro.runs.comparison import Matchup


def figure(value: float, rate: bool = True) -> str:
    return f"{value:.1%}" if rate else f"{value:.3f}"


def change(value: float, rate: bool = True) -> str:
    """For a rate, in percentage points."""
    return f"{value * 100:+z.1f}" if rate else f"{value:+z.3f}"


def change_interval(interval: Interval, rate: bool = True) -> str:
    return " to ".join(change(end, rate) for end in interval)


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def sentence(matchup: "Matchup") -> str:
    """The overall result, by score."""
    row, rate = matchup.rows[-1], not matchup.partial_credit
    who = f"{matchup.candidate} against {matchup.baseline}"
    if (found := row.score) is None:
        return f"{who}: no overall result, since a family has no episode scored on both sides."
    pairs = f"{row.pairs:,}" + f" of {row.planned:,}" * (row.pairs < row.planned)
    return (
        f"{who}: {found.verdict}. {change(found.difference, rate)} "
        f"{'points' if rate else 'in score'} ({change_interval(found.interval, rate)}) "
        f"over {pairs} pairs; {found.test} test, p {p_value(found.p_adjusted)}."
    )


def outcome(result: EpisodeResult) -> str:
    ending = "policy fault" if result.extra.fault else "succeeded" if result.success else "failed"
    steps = result.extra.timesteps
    credit = f", score {result.score:.3f}" * (result.score != result.success)
    return f"{ending} after {steps:,} step{'s' * (steps != 1)}{credit}"
