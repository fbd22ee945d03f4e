"""A simulator process: holds one Actor and runs the server's calls on it, one at a time.

A call is one line of JSON. An answer is two: a `Verdict`, then the body of the HTTP reply.
A line that starts with `+` gives the sizes of the file options' contents that follow it.
"""

import asyncio
import faulthandler
import inspect
import logging
import socket
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError

from kinitro import attachments
from kinitro.errors import (
    KinitroError,
    NetworkFault,
    PolicyFault,
    UsageError,
    first_problem,
    one_line,
)
from kinitro.results import UNSCORED_FAULTS
from kinitro.worker.actor import Actor
from kinitro.worker.monitor import FileMonitor

log = logging.getLogger("kinitro.worker")


class Verdict(IntEnum):
    ANSWERED = 0
    REFUSED = 1
    """The call, or a policy that it names, was wrong. The body is a message."""
    RAISED = 2
    """The Actor failed. The body is a message, and the process is not to be trusted."""
    FAULTED = 3
    """The body is a result, but the process is not to be trusted."""


def serve_calls(actor_type: type[Any], channel: int, monitor_descriptor: int) -> None:
    faulthandler.enable()
    # Every fork would otherwise draw the same "random" numbers.
    np.random.seed()
    _volunteer_for_the_oom_killer()
    monitor = FileMonitor(monitor_descriptor)
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    actor = None
    from_import, sent = dict(attachments.received), {}
    with socket.socket(fileno=channel) as connection, connection.makefile("rb") as calls:
        for line in calls:
            if line.startswith(b"+"):
                sent = {digest: calls.read(size) for digest, size in orjson.loads(line[1:]).items()}
                continue
            # Content that came inside an earlier call is let go.
            attachments.received.clear()
            attachments.received.update(from_import | sent)
            try:
                if actor is None:
                    ours = issubclass(actor_type, Actor)
                    actor = actor_type(monitor=monitor) if ours else actor_type()
                verdict, body = _call(actor, loop, **orjson.loads(line))
            except (UsageError, PolicyFault, NetworkFault) as error:
                verdict, body = Verdict.REFUSED, one_line(str(error)).encode()
            except Exception as error:
                log.exception("the call failed")
                kind = "" if isinstance(error, KinitroError) else f"{type(error).__name__}: "
                verdict, body = Verdict.RAISED, one_line(f"{kind}{error}").encode()
            connection.sendall(b"%d\n%b\n" % (verdict, body))


def _call(
    actor: Any,
    loop: asyncio.AbstractEventLoop,
    method: str,
    args: list[Any],
    kwargs: dict[str, Any],
) -> tuple[Verdict, bytes]:
    function = getattr(actor, method)
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"{method}: {error}") from error
    try:
        result = function(*args, **kwargs)
    except ValidationError as error:
        if error.title != function.__qualname__:
            raise
        raise UsageError(f"{method}: {first_problem(error)}") from None
    if inspect.isawaitable(result):
        result = loop.run_until_complete(result)
    extra = result.get("extra") if isinstance(result, dict) else None
    spoilt = (
        isinstance(extra, dict)
        and extra.get("fault") in UNSCORED_FAULTS
        and not extra.get("outage")
    )
    return Verdict.FAULTED if spoilt else Verdict.ANSWERED, success_body(result)


def success_body(result: object) -> bytes:
    envelope = {"status": "success", "result": result, "error": None}
    return orjson.dumps(envelope, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _volunteer_for_the_oom_killer() -> None:
    """Out of memory, the server must survive to report which actions led there."""
    setting = Path("/proc/self/oom_score_adj")
    if setting.exists():
        setting.write_text("1000")
