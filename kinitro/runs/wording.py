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
    pairs = f"{row.pairs:,} of {row.planned:,}" if row.pairs < row.planned else f"{row.pairs:,}"
    faults = (
        f" Policy faults: {row.candidate_faults:,} against {row.baseline_faults:,}."
        if row.candidate_faults or row.baseline_faults
        else ""
    )
    return (
        f"{who}: {found.verdict}. {change(found.difference, rate)} "
        f"{'points' if rate else 'in score'} ({change_interval(found.interval, rate)}) "
        f"over {pairs} pairs; {found.test} test, p {p_value(found.p_adjusted)}.{faults}"
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def outcome(result: EpisodeResult) -> str:
    ending = "policy fault" if result.extra.fault else "succeeded" if result.success else "failed"
    credit = "" if result.score == result.success else f", score {result.score:.3f}"
    return f"{ending} after {counted(result.extra.timesteps, 'step')}{credit}"
