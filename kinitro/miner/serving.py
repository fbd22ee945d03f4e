"""Runs a policy's server as the whole of a process."""

import logging
import os
import re
import signal
import socket
import sys
import threading
from typing import NoReturn

import uvicorn

from kinitro.errors import KinitroError, UsageError
from kinitro.miner.calling import PolicyThread, log
from kinitro.miner.definition import Definition
from kinitro.miner.episodes import Address
from kinitro.miner.server import create_app
from kinitro.protocol import TOKEN_VARIABLE, reuse_large_buffers

# Longer than a worker's pauses, so that the worker is the one to close a connection.
_KEEP_ALIVE_SECONDS = 600
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def bind(host: str, port: int) -> socket.socket:
    """Not listening yet: callers are refused, rather than kept waiting, while a model loads."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise KinitroError(
            f"cannot listen on {host}:{port}: {error.strerror}; try another --port"
        ) from error
    return listener


def take_token() -> str | None:
    """An empty variable is an error: a secret that failed to expand must not open the server."""
    token = os.environ.pop(TOKEN_VARIABLE, None)
    if token is not None and not re.fullmatch(r"[\x21-\x7e]+", token := token.strip()):
        raise UsageError(f"{TOKEN_VARIABLE} must be ASCII with no spaces, and not empty")
    return token


def create_server(policy: Definition, token: str | None, thread: PolicyThread) -> uvicorn.Server:
    """Make a policy's server. It and `thread` are each to be run on a thread of their own."""

    def is_connected(caller: Address) -> bool:
        return caller in (getattr(each, "client", None) for each in server.server_state.connections)

    config = uvicorn.Config(
        create_app(policy, token, thread, is_connected),
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    return server


def serve(policy: Definition, listener: socket.socket, token: str | None, title: str) -> NoReturn:
    """Print the URL after `title`, if there is one, and serve until a signal comes."""
    logging.basicConfig(format="%(message)s")
    reuse_large_buffers()
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.listen(socket.SOMAXCONN)
    thread = PolicyThread()
    server = create_server(policy, token, thread)
    _stop_on_signal(server)
    if title:
        host, port, *_ = listener.getsockname()
        print(f"{title} is at http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
    threading.Thread(target=_serve_then_exit, args=(server, listener), name="server").start()
    thread.run()


def _serve_then_exit(server: uvicorn.Server, listener: socket.socket) -> None:
    status = 1
    try:
        server.run([listener])
        status = 0
        sys.stdout.flush()
    except Exception:
        log.exception("the policy server failed")
    finally:
        os._exit(status)  # A normal exit would wait for a policy that hangs.


def _stop_on_signal(server: uvicorn.Server) -> None:
    """Watch for signals from a thread, since a handler would wait for the policy's native code."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))

    def forget_in_child() -> None:
        # A worker process that the policy forks must end on a signal, and end only itself.
        signal.set_wakeup_fd(-1)
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    def watch() -> None:
        while os.read(reader, 1)[0] not in _STOP_SIGNALS:
            pass
        server.should_exit = True

    os.register_at_fork(after_in_child=forget_in_child)
    threading.Thread(target=watch, name="signals", daemon=True).start()
