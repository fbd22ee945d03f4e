"""Every error that Kinitro raises on purpose. Each message is fit to show to a user.

KinitroError         the job could not be done; a command exits with 1
    UsageError       the request itself is wrong; a command exits with 2
    Fault            one episode ended early, and `blame` says whose doing that was
        PolicyFault
            InvalidAction
            PolicyTimeout
        EnvironmentFault
        NetworkFault
"""

import difflib
from collections.abc import Iterable
from typing import ClassVar, Literal, Self

from pydantic import ValidationError

Blame = Literal["policy", "environment", "platform"]
_LINE_LIMIT = 400


class KinitroError(Exception):
    exit_status: ClassVar[int] = 1


class UsageError(KinitroError):
    exit_status = 2


class Fault(KinitroError):
    blame: ClassVar[Blame]


class PolicyFault(Fault):
    blame = "policy"


class InvalidAction(PolicyFault, ValueError):
    pass


class PolicyTimeout(PolicyFault):
    """A policy missed a deadline."""

    @classmethod
    def after(cls, seconds: float) -> Self:
        return cls(f"timed out: no full reply within {seconds:g} s")


class EnvironmentFault(Fault):
    blame = "environment"


class NetworkFault(Fault):
    """The policy could not be reached, and the cause is proved to be on this machine."""

    blame = "platform"


def one_line(text: str) -> str:
    """Make a stranger's text short and printable: no line breaks, no terminal escapes."""
    clipped = text if len(text) <= _LINE_LIMIT else text[:_LINE_LIMIT] + "..."
    return "".join(char if char.isprintable() else " " for char in clipped).strip()


def first_problem(error: ValidationError) -> str:
    """The place and the cause of a validation error, in one line."""
    problem = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(str(part) for part in problem["loc"])
    cause = problem["msg"].removeprefix("Value error, ")
    return one_line(f"{place}: {cause}" if place else cause)


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests what a mistyped `name` was meant to be."""
    names = sorted(known)
    if close := difflib.get_close_matches(name[:_LINE_LIMIT], names, n=1):
        return f"Did you mean {close[0]!r}?"
    shown = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    return f"There are: {shown or 'none'}."
