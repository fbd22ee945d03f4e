"""Carries connections from containers to one port on the host's loopback."""

import contextlib
import select
import socket
import struct
import threading
from collections.abc import Callable

from kinitro.worker.policies.endpoint import closed_unread

_CHUNK = 1 << 18
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Relay:
    """Listens on `address` (the host's side of Docker's bridge) for peers that `admits` knows."""

    def __init__(
        self, address: str, target: tuple[str, int], admits: Callable[[str], bool]
    ) -> None:
        self._listener = socket.create_server((address, 0))
        self._target = target
        self._admits = admits
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        """Stop listening. Open connections end with their containers."""
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):  # How close() ends this thread.
            while True:
                inner, (peer, _) = self._listener.accept()
                if self._admits(peer):
                    threading.Thread(target=self._carry, args=(inner,), daemon=True).start()
                else:
                    inner.close()

    def _carry(self, inner: socket.socket) -> None:
        with inner:
            try:
                with socket.create_connection(self._target) as outer:
                    _pump(inner, outer)
            except OSError:
                # The worker must see the failure that it would have seen with no relay.
                inner.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)


def _pump(inner: socket.socket, outer: socket.socket) -> None:
    """Move bytes both ways until either side closes, never blocking on one direction."""
    peers = {inner.fileno(): (inner, outer), outer.fileno(): (outer, inner)}
    unsent = dict.fromkeys((inner, outer), b"")
    awaiting_reply = False
    events = select.poll()
    for end in unsent:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.setblocking(False)
    while True:
        for end, other in peers.values():
            readable = 0 if unsent[other] else select.POLLIN
            events.register(end, readable | (select.POLLOUT if unsent[end] else 0))
        for descriptor, event in events.poll():
            end, other = peers[descriptor]
            if event & select.POLLOUT:
                unsent[end] = _send_some(end, unsent[end])
            elif unsent[other]:
                raise ConnectionResetError
            elif data := end.recv(_CHUNK):
                awaiting_reply = end is inner
                unsent[other] = _send_some(other, data)
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            elif end is outer and awaiting_reply and closed_unread(outer):
                raise ConnectionResetError
            else:
                return


def _send_some(end: socket.socket, data: bytes) -> bytes:
    try:
        return data[end.send(data) :]
    except BlockingIOError:
        return data
