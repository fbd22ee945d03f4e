"""Imports `env.py` once, then forks a simulator process whenever the server wants one.

Forking makes a replacement ready in milliseconds, and lets simulators share their libraries'
memory. The nursery is itself forked before the server starts any thread.
"""

import contextlib
import fcntl
import gc
import importlib
import inspect
import os
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

import orjson
from pydantic import BaseModel

from kinitro.attachments import Attachment
from kinitro.errors import KinitroError
from kinitro.results import STAGED_FILES_DIGEST
from kinitro.worker.actor import Actor
from kinitro.worker.server.simulator import serve_calls
from kinitro.worker.tracebacks import for_author

_MESSAGE_SIZE = 64


class Method(BaseModel):
    """An entry of `/methods`: affinetes' four keys, and the parameters' names in order."""

    name: str
    signature: str
    source: str = "Actor"
    endpoint: str = "/call"
    parameters: list[str]


class Offer(BaseModel):
    """What the family's Actor can do."""

    methods: list[Method]
    platform_loop: bool
    file_options: list[str]
    files_digest: str | None = None


class Nursery:
    """The server's handle on the nursery process."""

    def __init__(self, inherited: Sequence[int] = ()) -> None:
        self._control, theirs = socket.socketpair()
        lifeline, self._lifeline = os.pipe()

        def run() -> None:
            for descriptor in (self._control.fileno(), self._lifeline, *inherited):
                os.close(descriptor)
            _run_nursery(theirs)

        _fork(run, lifeline)
        theirs.close()
        os.close(lifeline)
        self._replies = self._control.makefile("rb")

    def wait_until_loaded(self) -> Offer:
        if not (line := self._replies.readline()):
            raise KinitroError("env.py could not be loaded; the reason is above")
        return Offer.model_validate_json(line)

    def spawn(self, channel: int, monitor: int, lifeline: int) -> int:
        """Start a simulator process on these descriptors, and give its id."""
        socket.send_fds(self._control, [b"spawn"], [channel, monitor, lifeline])
        return int(self._replies.readline())

    def reap(self, pid: int) -> int:
        """End a simulator and all that it started. Gives its exit code, or minus its signal."""
        self._control.sendall(b"%d" % pid)
        return int(self._replies.readline())

    def fileno(self) -> int:
        """Readable between requests only if the nursery has died."""
        return self._control.fileno()


def _fork(run: Callable[[], None], lifeline: int) -> int:
    if not (pid := os.fork()):
        _run_child(run, lifeline)
    return pid


def _run_child(run: Callable[[], None], lifeline: int) -> NoReturn:
    status = 1
    try:
        # When the server ends, however it does, the pipe closes and Linux sends SIGIO to this
        # process group. That kills even code that hangs while holding the interpreter's lock.
        os.setpgid(0, 0)
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        run()
        status = 0
    except BaseException as error:
        print(for_author(error), file=sys.stderr)
        if isinstance(error, ModuleNotFoundError):
            print("Name its package in requirements.in, then `kinitro env lock`", file=sys.stderr)
    finally:
        sys.stdout.flush()
        os._exit(status)


def _run_nursery(control: socket.socket) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    actor_type = _load_actor()
    offer = _offer(actor_type)
    # Collections in the children would otherwise touch, and so copy, every shared page.
    gc.freeze()
    control.sendall(orjson.dumps(offer.model_dump()) + b"\n")
    while True:
        message, descriptors, *_ = socket.recv_fds(control, _MESSAGE_SIZE, 3)
        if not message:
            return
        answer = _spawn(actor_type, control, *descriptors) if descriptors else _reap(int(message))
        control.sendall(b"%d\n" % answer)


def _load_actor() -> type[Any]:
    actor_type = getattr(importlib.import_module("env"), "Actor", None)
    if not isinstance(actor_type, type):
        raise KinitroError("env.py defines no class named Actor")
    if _keeps_our_loop(actor_type) and not hasattr(actor_type, "environment"):
        raise KinitroError("env.py's Actor does not set `environment` to its simulator's class")
    return actor_type


def _keeps_our_loop(actor_type: type[Any]) -> bool:
    return getattr(actor_type, "evaluate", None) is Actor.evaluate


def _spawn(
    actor_type: type[Any], control: socket.socket, channel: int, monitor: int, lifeline: int
) -> int:
    def run() -> None:
        control.close()
        for descriptor in (channel, monitor, lifeline):
            os.set_inheritable(descriptor, False)
        serve_calls(actor_type, channel, monitor)

    pid = _fork(run, lifeline)
    for descriptor in (channel, monitor, lifeline):
        os.close(descriptor)
    return pid


def _reap(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    _, status = os.waitpid(pid, 0)
    with contextlib.suppress(ProcessLookupError):  # It started nothing.
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(status)


def _offer(actor_type: type[Any]) -> Offer:
    methods = []
    for name, function in inspect.getmembers(actor_type, inspect.isroutine):
        if not name.startswith("_"):
            signature = inspect.signature(function)
            own = [each for each in signature.parameters.values() if each.name != "self"]
            plain = [each.replace(annotation=each.empty) for each in own]
            methods.append(
                Method(
                    name=name,
                    signature=str(inspect.Signature(plain)),
                    parameters=[each.name for each in own],
                )
            )
    ours = _keeps_our_loop(actor_type)
    # A Dockerfile that copies single files leaves it out.
    digest = Path(inspect.getfile(sys.modules["env"])).with_name(STAGED_FILES_DIGEST)
    return Offer(
        methods=methods,
        files_digest=digest.read_text() if digest.is_file() else None,
        platform_loop=ours,
        file_options=file_options(actor_type) if ours else [],
    )


def file_options(actor_type: type[Any]) -> list[str]:
    """List the options of an Actor's environment whose values are files."""
    return [
        name
        for name, field in actor_type.environment.options_type.model_fields.items()
        if Attachment in (field.annotation, *get_args(field.annotation))
    ]
