"""Kept-alive HTTP/1.1 to a server that may be hostile.

General clients time each read rather than the exchange, follow redirects, inflate bodies, and
cost more for a request than a simulator's step. This is a socket and llhttp's parser.
"""

import select
import socket
import ssl
from typing import Any

import httptools

from kinitro.errors import Fault, PolicyFault
from kinitro.protocol import JSON, MAX_REPLY_BYTES
from kinitro.worker.policies.endpoint import Endpoint, closed_unread
from kinitro.worker.policies.link import (
    MAX_RECEIVED_BYTES,
    TOO_LARGE,
    Dropped,
    Late,
    Link,
    Refused,
)

READ_SIZE = 64 << 10
_QUICKACK = getattr(socket, "TCP_QUICKACK", None)


class _ClosedWhileIdle(Exception):
    pass


class Reply:
    """A response, filled in by the parser's callbacks."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.body = bytearray()
        self.received = 0
        self._declared = 0
        self.complete = False
        self.keep_alive = False
        self._parser: Any = httptools.HttpResponseParser(self)

    def feed(self, data: bytes) -> None:
        self.received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise PolicyFault(f"the reply is not valid HTTP: {error}") from error
        if len(self.body) > MAX_REPLY_BYTES or self.received > MAX_RECEIVED_BYTES:
            raise PolicyFault(TOO_LARGE)
        if not self.complete and self._declared > MAX_REPLY_BYTES:
            raise PolicyFault(TOO_LARGE)

    def feed_eof(self) -> None:
        framed = self.headers.keys() & {b"content-length", b"transfer-encoding"}
        if framed or self.status < 200:
            when = "in the middle of its reply" if self.received else "without a reply"
            raise Dropped(f"the server closed the connection {when}")
        self.complete = True

    def release(self) -> None:
        """Break the cycle with the parser, so that the body is freed at once."""
        self._parser = None

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("two replies to one request")
        self.headers.clear()  # Those of an interim reply say nothing of this one.

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()
        self._declared = int(self.headers.get(b"content-length", 0))

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        self.complete = self.status >= 200
        self.keep_alive = self._parser.should_keep_alive()


class Connection(Link):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._abandoned: Reply | None = None
        headers = {"Host": endpoint.authority, "Accept-Encoding": "identity"} | endpoint.headers
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._after_path = f"{endpoint.query} HTTP/1.1\r\n{lines}"

    @property
    def in_step(self) -> bool:
        """Whether no request is still unanswered."""
        return self._abandoned is None

    def request(
        self, path: str, allowance: float, body: bytes | None = None, content_type: str = JSON
    ) -> Reply:
        """GET `path`, or POST `body` to it, within `allowance` seconds for the whole exchange."""
        self.start_deadline(allowance)
        return self.send(path, body, content_type)

    def send(self, path: str, body: bytes | None, content_type: str, header: str = "") -> Reply:
        """Make a request within the deadline that is already running. `header` is a whole line."""
        target = f"{self.endpoint.prefix}{path}{self._after_path}"
        if body is None:
            message = f"GET {target}\r\n".encode()
        else:
            framing = f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n"
            message = f"POST {target}{header}{framing}\r\n".encode() + body
        if self._abandoned is not None or self._poll.poll(0):
            # A late answer must never be taken for the next one.
            self.close()
        try:
            try:
                return self._exchange(message)
            except _ClosedWhileIdle:
                self.close()
                return self._exchange(message)
        except (Late, OSError) as error:
            if isinstance(error, OSError) or self._abandoned is None:
                self.close()
            raise self._fault(error) from None
        except BaseException:
            self.close()
            raise

    def drain(self, bound: float) -> None:
        """Give a request that timed out `bound` more seconds to end, and discard its reply."""
        if self._abandoned is None or self._socket is None:
            return
        self.start_deadline(bound)
        try:
            self._receive(self._socket, self._abandoned, reused=False)
        except (Late, OSError, Fault):
            pass  # The episode has its fault already; any end to this request will do.
        finally:
            self.close()

    def close(self) -> None:
        super().close()
        if self._abandoned is not None:
            self._abandoned.release()
            self._abandoned.body.clear()  # An error's traceback may still hold the reply.
        self._abandoned = None

    def _exchange(self, message: bytes) -> Reply:
        reused = self._socket is not None
        sock = self._socket or self._connect()
        reply = Reply()
        try:
            self._send(sock, message)
            self._abandoned = reply
            self._wait(select.POLLIN)
            self._receive(sock, reply, reused)
        except (ConnectionError, ssl.SSLEOFError) as error:
            if reply.received:
                raise
            if reused:
                raise _ClosedWhileIdle from None
            # A reset means that the request went unread. It is how a tunnel passes on a refusal.
            raise self._fault(error, Refused) from None
        self._abandoned = None
        reply.release()
        if not reply.keep_alive:
            self.close()
        return reply

    def _receive(self, sock: socket.socket, reply: Reply, reused: bool) -> None:
        while not reply.complete:
            if reply.received and _QUICKACK:
                # A server that leaves Nagle's algorithm on holds the body back for this.
                sock.setsockopt(socket.IPPROTO_TCP, _QUICKACK, 1)
            if data := self._when_ready(select.POLLIN, sock.recv, READ_SIZE):
                reply.feed(data)
            elif reused and not reply.received and closed_unread(sock):
                raise _ClosedWhileIdle
            else:
                reply.feed_eof()
