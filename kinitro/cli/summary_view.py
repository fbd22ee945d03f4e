"""Prints a run's summary as a table, or the whole run as JSON."""

import sys

import orjson

from kinitro.cli.tables import Row, print_figures
from kinitro.cli.terminal import notices, output
from kinitro.errors import one_line
from kinitro.runs.blind import blind_notes
from kinitro.runs.disclosure import common_errors
from kinitro.runs.statistics import Interval
from kinitro.runs.store import Run
from kinitro.runs.summary import SummaryRow, adds_something
from kinitro.runs.wording import counted, figure

_ERRORS_SHOWN = 5


def print_json(run: Run) -> None:
    """Episode by episode, so that memory does not grow with the run."""
    write = sys.stdout.buffer.write
    summary = orjson.dumps([row.model_dump() for row in run.summary()])
    write(b'{"run":%b,"summary":%b,"episodes":[' % (orjson.dumps(str(run.path)), summary))
    for index, result in enumerate(run.results()):
        write((b"," if index else b"") + orjson.dumps(result.model_dump()))
    write(b"]}\n")


def print_table(run: Run) -> None:
    rows = run.summary()
    partial_credit = any(row.mean_score != row.success_rate for row in rows)
    blind = any(row.blind_rate is not None for row in rows)
    keys = sorted({metric for row in rows for metric in row.distinct})
    means = sorted({metric for row in rows for metric in row.means})
    headings = [
        *("successes", "rate", "95% interval"),
        *(["blind"] if blind else []),
        *(["score", "score's\n95% interval"] if partial_credit else []),
        *(f"mean\n{metric}" for metric in means),
        *(f"distinct\n{one_line(metric)}" for metric in keys),
        "faults\npol/env/plat",
    ]
    for entrant in run.plan.entrants:
        shown = [
            Row(row.name, _cells(row, blind, partial_credit, means, keys), row.level != "id")
            for row in rows
            if row.entrant == entrant and adds_something(row.level, row.name, run.plan.env_ids)
        ]
        print_figures(entrant, headings, shown)
    if len(run.plan.families) > 1:
        output.print("Overall is the mean of the families' rates. Each family weighs the same.")
    for note in blind_notes(run.plan):
        output.print(note)
    overall = [row for row in rows if row.level == "overall"]
    for row in overall:
        if row.retried:
            again = f"{counted(row.retried, 'episode')} of {row.entrant}"
            output.print(one_line(f"RETRIED: --retry-faults replayed {again} after policy faults."))
    if run.plan.privileged:
        output.print("PRIVILEGED: policies were sent the simulator's full state.")
    if unverifiable := [name for name, each in run.plan.families.items() if not each.verifiable]:
        output.print(f"UNVERIFIABLE: {', '.join(unverifiable)} runs an episode loop of its own.")
    if failed := sum(sum(row.failed_attempts.values()) for row in overall):
        output.print(
            f"{failed} attempts ended in an environment or platform fault; see faults.log."
        )


def print_errors(run: Run) -> None:
    errors = common_errors(run)
    for each in errors[:_ERRORS_SHOWN]:
        where = f"{each.example.entrant}, {each.example}"
        notices.print(one_line(f"{each.episodes} x {each.fault} fault ({where}): {each.error}"))
    if len(errors) > _ERRORS_SHOWN:
        notices.print("There were other faults too; `kinitro report --csv --seeds` lists them.")


def _cells(
    row: SummaryRow, blind: bool, partial_credit: bool, means: list[str], keys: list[str]
) -> list[str]:
    missing = "" if row.complete else f" ({row.planned - row.scored} unscored)"
    count = f"{row.successes}/{row.scored}" if row.families == 1 else f"mean of {row.families}"
    cells = [count + missing]
    cells += _figure(row.success_rate, row.success_interval, rate=True)
    if blind:
        cells.append("-" if row.blind_rate is None else figure(row.blind_rate))
    if partial_credit:
        cells += _figure(row.mean_score, row.score_interval, rate=False)
    cells += [f"{row.means[metric]:.3g}" if metric in row.means else "-" for metric in means]
    cells += [str(row.distinct.get(metric, "-")) for metric in keys]
    return [*cells, "/".join(map(str, row.faults.values()))]


def _figure(value: float | None, interval: Interval | None, rate: bool) -> list[str]:
    if value is None or interval is None:
        return ["-", "-"]
    return [figure(value, rate), " - ".join(figure(end, rate) for end in interval)]
