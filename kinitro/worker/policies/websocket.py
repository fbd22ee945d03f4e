"""A websocket to a server that may be hostile, under the same deadlines and caps as HTTP."""

import logging
import select
import socket
import ssl
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus, PayloadTooBig
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import WebSocketURI

from kinitro.errors import Fault, PolicyFault
from kinitro.protocol import MAX_REPLY_BYTES
from kinitro.worker.policies.client import LOCAL_FAULT_SECONDS
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.link import MAX_RECEIVED_BYTES, TOO_LARGE, Late, Link

# Frames are parsed in Python, so a flood of empty ones must be cut off soon.
_MAX_FRAMES = 4096
_READ_SIZE = 16 << 10
_PING_CHECK_SECONDS = 0.1
_PONG_SECONDS = 10.0
# Outside the loggers' tree, since the library's debug lines hold the request's credentials.
_SILENT = logging.Logger("websocket", logging.CRITICAL)


class WebSocket(Link):
    """Call `open`, `send` and `receive` under `within`.

    Between exchanges a thread answers pings, since servers hang up on a silent client and the
    simulator may be busy for long.
    """

    _protocol: ClientProtocol

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._messages: deque[bytes | str] = deque()
        self._parts: list[Frame] = []
        self._bytes = self._frames = 0
        self._turn = threading.RLock()
        self._closed = threading.Event()
        self._idle_fault: Fault | None = None
        self.overdue = False
        """Whether the server still owes a reply that came too late to use."""

    @property
    def is_open(self) -> bool:
        return self._socket is not None and self._protocol.state is State.OPEN

    @contextmanager
    def within(self, allowance: float, extension: float = 0.0) -> Iterator[None]:
        """One exchange. After any fault but lateness, the socket is closed."""
        with self._turn:
            self.start_deadline(allowance, extension)
            self._bytes = self._frames = 0
            try:
                if self._idle_fault is not None:
                    raise self._idle_fault
                yield
            except Late as error:
                self.overdue = True
                raise self._fault(error) from None
            except OSError as error:
                self.close()
                raise self._fault(error) from None
            except BaseException:
                self.close()
                raise

    def open(self) -> None:
        self.close()
        self.look_up()
        endpoint = self.endpoint
        uri = WebSocketURI(
            endpoint.tls, endpoint.host, endpoint.port, endpoint.path, endpoint.query[1:]
        )
        # No extension is offered, so nothing is ever inflated.
        protocol = self._protocol = ClientProtocol(uri, max_size=MAX_REPLY_BYTES, logger=_SILENT)
        request = protocol.connect()
        for name, value in endpoint.headers.items():
            if name in request.headers:
                del request.headers[name]
            request.headers[name] = value
        protocol.send_request(request)
        sock = self._connect()
        self._flush(sock)
        while protocol.state is State.CONNECTING and protocol.handshake_exc is None:
            self._read(sock)
        if isinstance(refusal := protocol.handshake_exc, InvalidStatus):
            status = refusal.response.status_code
            reason = "redirects are not followed" if 300 <= status < 400 else "no websocket here"
            raise PolicyFault(f"HTTP {status}: {'refused' if status in (401, 403) else reason}")
        if refusal is not None:
            raise PolicyFault(f"the websocket handshake failed: {refusal}")
        self._closed = threading.Event()
        threading.Thread(target=self._answer_pings, args=(self._closed,), daemon=True).start()

    def send(self, message: bytes) -> None:
        sock = self._open_socket()
        self._protocol.send_binary(message)
        self._flush(sock)

    def has_message(self) -> bool:
        """Whether one has come, or begun to, without waiting."""
        while not self._messages and self.is_open and self._poll.poll(0):
            self._read(self._open_socket())
        return bool(self._messages or self._parts)

    def receive(self) -> bytes | str:
        while not self._messages:
            self._read(self._open_socket())
        return self._messages.popleft()

    def leave(self) -> None:
        """Close politely, without waiting for the server to."""
        with suppress(Fault), self.within(0):  # It is being closed in any case.
            if self.is_open:
                sock = self._open_socket()
                self._protocol.send_close(1000)
                self._flush(sock)
        self.close()

    def close(self) -> None:
        with self._turn:
            super().close()
            self._closed.set()
            self._messages.clear()
            self._parts.clear()
            self._idle_fault = None
            self.overdue = False

    def _answer_pings(self, closed: threading.Event) -> None:
        while not closed.wait(_PING_CHECK_SECONDS):
            with self._turn:
                # What has come of a message is left for the next exchange to judge.
                if closed.is_set() or self.overdue or self._messages or self._parts:
                    continue
                try:
                    with self.within(_PONG_SECONDS, LOCAL_FAULT_SECONDS):
                        self._read_if_ready()
                except Fault as error:
                    self._idle_fault = error
                    return

    def _open_socket(self) -> socket.socket:
        if self._socket is not None and self.is_open:
            return self._socket
        error = self._protocol.parser_exc
        if isinstance(error, PayloadTooBig):
            raise PolicyFault(TOO_LARGE)
        if error is None or isinstance(error, EOFError):
            raise PolicyFault("the server closed the connection without a reply")
        raise PolicyFault(f"the reply is not a valid websocket frame: {error}")

    def _flush(self, sock: socket.socket) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            self._send(sock, data)

    def _read_if_ready(self) -> None:
        if self.is_open:
            sock = self._open_socket()
            with suppress(BlockingIOError, ssl.SSLWantReadError):  # Nothing has come.
                self._parse(sock, sock.recv(_READ_SIZE))

    def _read(self, sock: socket.socket) -> None:
        self._parse(sock, self._when_ready(select.POLLIN, sock.recv, _READ_SIZE))

    def _parse(self, sock: socket.socket, data: bytes) -> None:
        if data:
            self._protocol.receive_data(data)
        else:
            self._protocol.receive_eof()
        frames = [event for event in self._protocol.events_received() if isinstance(event, Frame)]
        self._bytes += len(data)
        self._frames += len(frames)
        if self._bytes > MAX_RECEIVED_BYTES:
            raise PolicyFault(TOO_LARGE)
        if self._frames > _MAX_FRAMES:
            raise PolicyFault(f"the reply has more than {_MAX_FRAMES} frames")
        for frame in frames:
            if frame.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
                self._collect(frame)
        if self.is_open:
            self._flush(sock)  # Answers to pings.

    def _collect(self, frame: Frame) -> None:
        self._parts.append(frame)
        if frame.fin:
            whole = b"".join(part.data for part in self._parts)
            text = self._parts[0].opcode is Opcode.TEXT
            self._messages.append(whole.decode(errors="replace") if text else whole)
            self._parts.clear()
