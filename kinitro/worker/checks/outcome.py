"""What a check says. A check returns what it saw, or raises what stopped it."""

from collections.abc import Callable
from typing import ClassVar, Literal

from pydantic import BaseModel

Status = Literal["passed", "failed", "warning", "skipped", "not applicable"]


class Outcome(BaseModel):
    check: str
    subject: str
    """An id, or the family's name."""
    status: Status
    message: str


class NotPassed(Exception):
    status: ClassVar[Status]


class Failed(NotPassed):
    """Its message says what is wrong, and how to fix it."""

    status = "failed"


class Warned(NotPassed):
    """The check found no fault, but proved less than it should."""

    status = "warning"


class Skipped(NotPassed):
    """The check applies, but cannot run on this machine."""

    status = "skipped"


class NotApplicable(NotPassed):
    status = "not applicable"


def judge(check: str, subject: str, run: Callable[[], str]) -> Outcome:
    try:
        return Outcome(check=check, subject=subject, status="passed", message=run())
    except NotPassed as reason:
        return Outcome(check=check, subject=subject, status=reason.status, message=str(reason))
