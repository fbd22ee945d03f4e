"""Prints a table of figures so that none is cut, however narrow the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from kinitro.cli.terminal import output
from kinitro.errors import one_line

_EDGES = 2
_FOLDED_NAME = 17


class Row(NamedTuple):
    name: str
    figures: Sequence[str]
    is_total: bool


def print_figures(
    title: str, headings: Sequence[str], rows: Sequence[Row], subject: str = "environment"
) -> None:
    """To fit, it first closes the gaps, then folds the names, then goes on in further tables."""
    columns = zip(headings, *(row.figures for row in rows), strict=True)
    widths = [max(map(cell_len, "\n".join(column).splitlines())) for column in columns]
    names = max(map(cell_len, [subject, *(row.name for row in rows)]))
    roomy = _EDGES + names + 2 + sum(width + 3 for width in widths) <= output.width
    room = output.width - _EDGES - min(names, _FOLDED_NAME)
    for number, part in enumerate(_parts(widths, room)):
        table = Table(
            title=None if number else Text(one_line(title), "bold"),
            title_justify="left",
            box=box.SIMPLE_HEAD,
            padding=(0, int(roomy)),
        )
        table.add_column(subject, overflow="fold")
        for index in part:
            table.add_column(Text(headings[index]), justify="right", no_wrap=True)
        for row in rows:
            cells = [row.name, *(row.figures[index] for index in part)]
            table.add_row(*map(Text, cells), style="bold" if row.is_total else "")
        output.print(table)


def _parts(widths: Sequence[int], room: int) -> list[list[int]]:
    """The columns of each table."""
    parts: list[list[int]] = []
    for index in range(len(widths)):
        if parts and sum(widths[each] + 1 for each in (*parts[-1], index)) <= room:
            parts[-1].append(index)
        else:
            parts.append([index])
    return parts
