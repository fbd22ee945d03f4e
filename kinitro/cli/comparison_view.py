"""Prints a comparison as tables."""

from kinitro.cli.tables import Row, print_figures
from kinitro.cli.terminal import output
from kinitro.errors import one_line
from kinitro.runs.comparison import Comparison, ComparisonRow, Difference, Matchup
from kinitro.runs.summary import adds_something
from kinitro.runs.wording import change, change_interval, figure, p_value, sentence

_HEADINGS = ("pairs", "A", "B", "B - A", "95% interval", "p", "verdict")


def print_comparison(comparison: Comparison) -> None:
    for matchup in comparison.matchups:
        _print_table(matchup, rate=True)
        if matchup.partial_credit:
            _print_table(matchup, rate=False)
        if matchup.left_out:
            _say(f"Left out, since only one of the two played them: {', '.join(matchup.left_out)}")
    _say('Each p allows for the number of tests. "too few" means that more episodes are needed.')
    for matchup in comparison.matchups:
        _say(sentence(matchup))
    for side in comparison.entrants:
        for mark, meaning in side.marks.items():
            _say(f"{mark.upper()}: {side.label}: {meaning}.")
        if any(side.faults.values()):
            counts = ", ".join(f"{count} {blame}" for blame, count in side.faults.items())
            _say(f"Faults of {side.label}: {counts}.")
    for name, detail in comparison.varied.items():
        _say(f"VARIED: {detail}." + " Pairs share an index, not a scene." * (name == "seed"))


def _say(text: str) -> None:
    output.print(one_line(text), soft_wrap=True)


def _print_table(matchup: Matchup, rate: bool) -> None:
    measure = "Success rate" if rate else "Mean score"
    title = f"{measure}. A: {matchup.baseline}, B: {matchup.candidate}"
    env_ids = [row.name for row in matchup.rows if row.level == "id"]
    rows = [
        Row(
            row.name,
            [_pairs(row), *_cells(row.success if rate else row.score, rate)],
            row.level != "id",
        )
        for row in matchup.rows
        if adds_something(row.level, row.name, env_ids)
    ]
    print_figures(title, _HEADINGS, rows)


def _pairs(row: ComparisonRow) -> str:
    return str(row.pairs) if row.pairs == row.planned else f"{row.pairs} of {row.planned}"


def _cells(found: Difference | None, rate: bool) -> list[str]:
    if found is None:
        return ["-"] * (len(_HEADINGS) - 1)
    return [
        figure(found.baseline, rate),
        figure(found.candidate, rate),
        change(found.difference, rate),
        change_interval(found.interval, rate),
        p_value(found.p_adjusted),
        found.verdict.replace(" episodes to tell", ""),
    ]
