"""Tracebacks as a family's author needs them: from their own code on, by its name in the folder."""

import logging
import traceback
from pathlib import Path
from typing import Any

import kinitro
from kinitro.errors import KinitroError

_PACKAGE = Path(kinitro.__file__).parent
_STAGED = _PACKAGE.parent
"""A copy, so its full paths would lead the author to edit the wrong file."""


def for_author(error: BaseException) -> str:
    """An unforeseen error with no frame of the family's is the platform's, and is given whole."""
    error = _cause(error)
    report = traceback.TracebackException.from_exception(error)
    own = [_is_the_familys(frame.filename) for frame in report.stack]
    if any(own):
        del report.stack[: own.index(True)]
    elif isinstance(error, SyntaxError | KinitroError):
        report.stack.clear()
    return "".join(report.format()).replace(f'File "{_STAGED}/', 'File "').rstrip()


def place_in_family(error: BaseException) -> str:
    """The family's last line on the way to the error, to go after a message. It may have none."""
    frames = traceback.extract_tb(_cause(error).__traceback__)
    if own := [frame for frame in frames if _is_the_familys(frame.filename)]:
        return f" ({Path(own[-1].filename).relative_to(_STAGED)}, line {own[-1].lineno})"
    return ""


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, KinitroError) and error.__cause__:
        error = error.__cause__
    return error


def _is_the_familys(filename: str) -> bool:
    path = Path(filename)
    return path.is_relative_to(_STAGED) and not path.is_relative_to(_PACKAGE)


class LogFormatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return for_author(ei[1])
