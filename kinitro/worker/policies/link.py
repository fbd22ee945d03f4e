"""A socket to a server that may be hostile, with one deadline for a whole exchange."""

import errno
import functools
import os
import select
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any, TypeVar

from kinitro.errors import NetworkFault, PolicyFault, PolicyTimeout
from kinitro.protocol import MAX_REPLY_BYTES
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.network import (
    LOCAL_ERRNOS,
    Address,
    has_route,
    is_offline,
    look_up,
    seconds_since_pause,
)

Returned = TypeVar("Returned")
MAX_RECEIVED_BYTES = MAX_REPLY_BYTES + (64 << 10)
"""For one reply, with its headers and framing."""
TOO_LARGE = f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB"
# Waits are this short, so that one which takes much longer shows that this process was paused.
TICK_SECONDS = 0.05
PAUSE_SECONDS = 0.15
_NO_ROUTE = "this machine has lost its route to the policy"
_tls_context = functools.cache(ssl.create_default_context)


class Late(Exception):
    pass


class Refused(PolicyFault):
    """The server did not take the request, so sending it again cannot apply it twice."""


class Dropped(PolicyFault):
    """The connection ended before a whole reply came. The server may have taken the request."""


class Link:
    """A socket whose waits all draw on one allowance.

    Only time spent waiting on the server counts, and bytes that have arrived are always read,
    so a busy or paused worker cannot make a policy late.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.sends = 0
        """How many times it has begun to send a message."""
        self.waited = 0.0
        """Seconds of the present allowance that are used."""
        self._allowance = 0.0
        self._extension = 0.0
        self._socket: socket.socket | None = None
        self._poll = select.poll()
        self._addresses: list[Address] = []
        self._peer: Address | None = None

    @property
    def remaining(self) -> float:
        return self._allowance - self.waited

    def look_up(self) -> None:
        """Resolve the host. Until the next call, only the address that answers first is used."""
        self._addresses = look_up(self.endpoint.host, self.endpoint.port)
        if self._socket is not None and self._peer in self._addresses:
            self._addresses = [self._peer]
        else:
            self.close()

    def start_deadline(self, allowance: float, extension: float = 0.0) -> None:
        """Allow the server `allowance` seconds, and wait out local faults for `extension` more."""
        self.waited, self._allowance, self._extension = 0.0, allowance, extension

    def waited_since_pause(self) -> float:
        """Stop counting any time before the host's last pause, and return what is left counted."""
        if self.endpoint.pauses and self._allowance:
            self.waited = min(self.waited, seconds_since_pause(self.endpoint.pauses))
        return self.waited

    def sleep(self, seconds: float) -> None:
        """Wait before sending again. The time counts against the deadline."""
        until = self.waited + seconds
        while self.waited < until:
            self._tick(select.poll(), until - self.waited)

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = None
        self._poll = select.poll()

    def _fault(self, error: Late | OSError, kind: type[PolicyFault] = Dropped) -> Exception:
        if isinstance(error, Late):
            return PolicyTimeout.after(self._allowance)
        if self._route_is_lost():
            return NetworkFault(_NO_ROUTE)
        return kind(f"the connection failed: {error.strerror or error}")

    def _send(self, sock: socket.socket, message: bytes) -> None:
        self.sends += 1
        sent = self._when_ready(select.POLLOUT, sock.send, message)
        while sent < len(message):
            sent += self._when_ready(select.POLLOUT, sock.send, memoryview(message)[sent:])

    def _connect(self) -> socket.socket:
        if not self._addresses:
            self.look_up()
        while True:
            failure = self._try_each_address()
            if failure is None:
                assert self._socket is not None
                return self._socket
            if problem := self._local_cause(failure):
                self._excuse(problem, TICK_SECONDS)
                time.sleep(TICK_SECONDS)
            else:
                raise Refused(f"the connection failed: {failure.strerror or failure}")

    def _try_each_address(self) -> OSError | None:
        failures = []
        for address in self._addresses:
            try:
                self._connect_to(address)
            except OSError as error:
                self.close()
                if isinstance(error, ssl.SSLError):  # The server was reached.
                    return error
                failures.append(error)
            else:
                self._addresses, self._peer = [address], address
                return None
        return failures[0]

    def _local_cause(self, error: OSError) -> str | None:
        """Say what is wrong with this machine, if that is why it could not connect."""
        connected_before = self._addresses == [self._peer]
        if error.errno in LOCAL_ERRNOS or (connected_before and error.errno == errno.EADDRNOTAVAIL):
            return f"this machine cannot open a connection: {error.strerror}"
        if any(map(has_route, self._addresses)):
            return None
        # An entrant can name an address that no machine has a route to.
        return _NO_ROUTE if connected_before or is_offline() else None

    def _route_is_lost(self) -> bool:
        peer = self._peer
        return peer is not None and self._addresses == [peer] and not has_route(peer)

    def _excuse(self, problem: str, seconds: float) -> None:
        """Count time that a local fault took against the extension, and not the deadline."""
        self._extension -= seconds
        if self._extension < 0:
            raise NetworkFault(problem)

    def _connect_to(self, address: Address) -> None:
        sock = self._socket = socket.socket(address.family, socket.SOCK_STREAM)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
        self._poll.register(sock, select.POLLIN)
        try:
            sock.connect(address.sockaddr)
        except BlockingIOError:
            self._wait(select.POLLOUT)
            if code := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, os.strerror(code)) from None
        if self.endpoint.tls:
            self._socket = secured = _tls_context().wrap_socket(
                sock, server_hostname=self.endpoint.host, do_handshake_on_connect=False
            )
            self._when_ready(select.POLLIN, secured.do_handshake)

    def _when_ready(
        self, event: int, operation: Callable[..., Returned], *arguments: Any
    ) -> Returned:
        while True:
            try:
                return operation(*arguments)
            except BlockingIOError:
                self._wait(event)
            except ssl.SSLWantReadError:
                self._wait(select.POLLIN)
            except ssl.SSLWantWriteError:
                self._wait(select.POLLOUT)
            except OSError as error:
                if isinstance(error, ssl.SSLError) or error.errno not in LOCAL_ERRNOS:
                    raise
                self._excuse(
                    f"this machine cannot use its connection: {error.strerror}", TICK_SECONDS
                )
                time.sleep(TICK_SECONDS)

    def _wait(self, event: int) -> None:
        waiting = self._poll
        if event != select.POLLIN and self._socket is not None:
            waiting = select.poll()
            waiting.register(self._socket, event)
        while not self._tick(waiting, self.remaining):
            if self.remaining <= 0 and self.waited_since_pause() >= self._allowance:
                raise Late

    def _tick(self, waiting: "select.poll", longest: float) -> bool:
        """Wait briefly for an event, and charge the server for that time if it is to blame."""
        began = time.monotonic()
        ready = bool(waiting.poll(min(max(longest, 0), TICK_SECONDS) * 1000))
        elapsed = time.monotonic() - began
        if elapsed > PAUSE_SECONDS:
            return ready
        if not ready and self._route_is_lost():
            self._excuse(_NO_ROUTE, elapsed)
            # TCP backs off, so once the route is back it may stay silent for as long again.
            self.waited -= elapsed + TICK_SECONDS
        else:
            self.waited += elapsed
        return ready
