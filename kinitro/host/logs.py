"""Shows another program's log, or puts its end under an error message."""

import re

_TAIL_LINES = 20
_LONGEST_LINE = 2000  # An installer puts a whole paragraph of advice on one line.
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def printable(line: str) -> str:
    return "".join(filter(str.isprintable, line.expandtabs()))


def with_tail(message: str, log: str) -> str:
    lines = [line for line in _COLOURS.sub("", log).splitlines() if line.strip()]
    # The frames of a traceback say where; its heading would only read as a crash of ours.
    lines = [line for line in lines if not line.startswith("Traceback (most recent call last)")]
    if not lines:
        return message
    shown = (
        printable(line[:_LONGEST_LINE]) + ("..." if line[_LONGEST_LINE:] else "")
        for line in lines[-_TAIL_LINES:]
    )
    return "\n  | ".join([f"{message}. The log ends:", *shown])
