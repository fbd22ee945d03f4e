"""Runs in a worker's container, where it joins a loopback port to a socket that SSH has lent.

Its source is sent as a command, so it uses only the standard library.
"""

import os
import socket
import struct
import sys
import threading
from contextlib import suppress

_CHUNK = 1 << 18


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):  # Either end may hang up, and the other then does too.
        while data := source.recv(_CHUNK):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RD)


def _carry(inner: socket.socket, path: str) -> None:
    with inner, socket.socket(socket.AF_UNIX) as outer:
        inner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if outer.connect_ex(path) == 0:
            sending = threading.Thread(target=_pump, args=(inner, outer))
            sending.start()
            _pump(outer, inner)
            sending.join()
        # SSH does not say whether the server read the last request before it closed. A reset
        # says that it did not, so the worker asks once more, and no policy is blamed for a race.
        inner.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    if os.fork():  # The command returns once the port is open.
        os._exit(0)
    os.setsid()
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    while True:
        threading.Thread(target=_carry, args=(listener.accept()[0], sys.argv[2])).start()
