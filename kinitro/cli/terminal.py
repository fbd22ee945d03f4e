"""What commands share at run time: the two consoles, and stopping cleanly on a signal."""

import asyncio
import logging
import signal
import sys
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

from kinitro.errors import KinitroError

Returned = TypeVar("Returned")
_WIDTH_IN_A_PIPE = 200
_SECONDS_BETWEEN_LINES = 60.0

# No markup: names and messages come from users and policies, and must stay text.
output = Console(
    markup=False,
    highlight=False,
    emoji=False,
    width=None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE,
)
notices = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Interrupted(KinitroError):
    pass


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notices.print(record.getMessage(), style="yellow" if record.levelno > logging.INFO else "")


logging.getLogger("kinitro").addHandler(_NoticeHandler())
logging.getLogger("kinitro").setLevel(logging.INFO)


class _Progress(Progress):
    """Off a terminal, as in an unattended run's log, it is a line now and then."""

    _last_line = time.monotonic()

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        if self.disable and time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            [task] = (each for each in self.tasks if each.id == task_id)
            notices.print(f"{task.description}:", MofNCompleteColumn().render(task))


def progress_bar() -> Progress:
    return _Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=notices,
        transient=True,
        refresh_per_second=4,
        disable=not notices.is_terminal,
    )


def run_until_signal(work: Coroutine[Any, Any, Returned]) -> Returned:
    """Ctrl-C, SIGTERM and a closed terminal all cancel `work`, which then cleans up."""

    async def supervise() -> Returned:
        task = asyncio.create_task(work)

        def stop() -> None:
            if not task.cancelling():  # A second signal must not cut the clean-up short.
                task.cancel()

        stops = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As nohup leaves it.
            stops.append(signal.SIGHUP)
        for number in stops:
            asyncio.get_running_loop().add_signal_handler(number, stop)
        try:
            return await task
        except asyncio.CancelledError:
            raise Interrupted("interrupted") from None

    return asyncio.run(supervise())
