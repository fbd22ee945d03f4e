"""Tells workers when this host was last paused.

A container reaches a policy on the host's loopback through this process. Ctrl-Z stops that path
and not the container, so a worker asks here before it calls such a policy late.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kinitro.worker.policies.link import PAUSE_SECONDS, TICK_SECONDS


@contextmanager
def pause_reporter() -> Iterator[str]:
    """Yield a loopback URL. Each connection is sent the seconds since a pause ended, or `inf`."""
    stopping = threading.Event()

    def report() -> None:
        last_awake, pause_ended = time.monotonic(), -float("inf")
        while not stopping.is_set():
            connection = None
            with suppress(TimeoutError, ConnectionError):  # Nobody is asking.
                connection = listener.accept()[0]
            now = time.monotonic()
            if now - last_awake > PAUSE_SECONDS:
                pause_ended = now
            last_awake = now
            if connection is not None:
                with connection, suppress(ConnectionError):  # That worker has gone.
                    connection.sendall(b"%f\n" % (now - pause_ended))

    with socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN) as listener:
        listener.settimeout(TICK_SECONDS)
        thread = threading.Thread(target=report, daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            stopping.set()
            thread.join()
