"""Prints a comparison as tables, or as JSON."""

import sys
from collections import Counter
from collections.abc import Sequence

import orjson

from kinitro.cli.tables import Row, print_figures
from kinitro.cli.terminal import output
from kinitro.errors import one_line
from kinitro.runs.comparison import Comparison, ComparisonRow, Difference, Matchup, match
from kinitro.runs.entries import Entry
from kinitro.runs.matchups import matchup_documents
from kinitro.runs.summary import adds_something
from kinitro.runs.wording import change, change_interval, figure, p_value, sentence

_HEADINGS = ("pairs", "A", "B", "B - A", "95% interval", "p", "verdict")
_MOST_TABLES = 15


def print_json(comparison: Comparison, pairs: Sequence[tuple[Entry, Entry]]) -> None:
    """Print it matchup by matchup, so that the whole document is never in memory."""
    documents, write = matchup_documents(pairs), sys.stdout.buffer.write
    head = comparison.model_dump_json(exclude={"matchups"}).encode()
    write(head.removesuffix(b"}") + b',"matchups":[')
    for index, document in enumerate(documents):
        write((b"," if index else b"") + orjson.dumps(document))
    write(b"]}\n")


def print_comparison(comparison: Comparison, pairs: Sequence[tuple[Entry, Entry]]) -> None:
    if len(pairs) > _MOST_TABLES:
        matchups = match(pairs, ["overall"])
        _print_verdicts(comparison, matchups)
        _say("These are overall results. For each id, choose entrants with --entrant, or --json.")
    else:
        matchups = match(pairs)
        for matchup in matchups:
            _print_tables(matchup)
    _say('"too few" means that more episodes are needed.')
    _say("Each p allows for the number of tests, and the intervals do not.")
    if any(len(entry.run.plan.families) > 1 for pair in pairs for entry in pair):
        _say("Overall is the mean of the families' results. Each family weighs the same.")
    # Not through the console, which takes seconds over thousands of lines.
    print("\n".join(one_line(sentence(matchup)) for matchup in matchups), file=output.file)
    for side in comparison.entrants:
        for mark, meaning in side.marks.items():
            _say(f"{mark.upper()}: {side.label}: {meaning}.")
        if any(side.faults.values()):
            counts = ", ".join(f"{count} {blame}" for blame, count in side.faults.items())
            _say(f"Faults of {side.label}: {counts}.")
    for name, detail in comparison.varied.items():
        pairing = " Pairs share an index, not a scene." if name == "seed" else ""
        output.print(f"VARIED: {detail}.{pairing}", soft_wrap=True)  # Whole, however long.
    for caveat in comparison.caveats:
        _say(f"NOTE: {caveat}.")


def _say(text: str) -> None:
    output.print(one_line(text), soft_wrap=True)


def _print_verdicts(comparison: Comparison, matchups: Sequence[Matchup]) -> None:
    """Print how each entrant fared against all those that it met."""
    met, wins, losses = Counter[str](), Counter[str](), Counter[str]()
    for matchup in matchups:
        met.update([matchup.baseline, matchup.candidate])
        if (found := matchup.rows[-1].score) and found.verdict in ("better", "worse"):
            sides = matchup.candidate, matchup.baseline
            winner, loser = sides if found.verdict == "better" else reversed(sides)
            wins[winner] += 1
            losses[loser] += 1
    rows = []
    for side in sorted(comparison.entrants, key=lambda each: losses[each.label] - wins[each.label]):
        counts = [str(each[side.label]) for each in (met, wins, losses)]
        rows.append(Row(side.label, [*counts, "/".join(map(str, side.faults.values()))], False))
    headings = ("compared\nwith", "better\nthan", "worse\nthan", "faults\npol/env/plat")
    print_figures("Verdicts by overall score", headings, rows, "entrant")


def _print_tables(matchup: Matchup) -> None:
    _print_table(matchup, rate=True)
    if matchup.partial_credit:
        _print_table(matchup, rate=False)
    if matchup.left_out:
        _say(f"Left out, since only one of the two played them: {', '.join(matchup.left_out)}")


def _print_table(matchup: Matchup, rate: bool) -> None:
    measure = "Success rate" if rate else "Mean score"
    title = f"{measure}. A: {matchup.baseline}, B: {matchup.candidate}"
    env_ids = [row.name for row in matchup.rows if row.level == "id"]
    faulted = any(row.baseline_faults or row.candidate_faults for row in matchup.rows)
    rows = []
    for row in matchup.rows:
        if adds_something(row.level, row.name, env_ids):
            cells = [_pairs(row), *_cells(row.success if rate else row.score, rate)]
            faults = [f"{row.baseline_faults}/{row.candidate_faults}"] if faulted else []
            rows.append(Row(row.name, cells + faults, row.level != "id"))
    print_figures(title, (*_HEADINGS, "faults\nA/B") if faulted else _HEADINGS, rows)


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
