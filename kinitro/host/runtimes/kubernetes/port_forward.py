"""Reaches a pod from outside its cluster, as `kubectl port-forward` does.

The official client's own forwarding takes a thread for each connection, and `select`, which
fails past a few hundred pods. This speaks the same websocket protocol on the event loop.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from kinitro.host.concurrency import in_background
from kinitro.host.runtimes.hosted import PORT
from kinitro.host.runtimes.kubernetes.cluster import Cluster

_CHUNK = 1 << 16
# A frame's first byte is its channel. Each channel's first frame holds only the port's number.
_DATA = b"\0"


class Forward:
    def __init__(self) -> None:
        self.port = 0
        self.problem: str | None = None
        """Why the cluster last refused a connection."""
        self.forbidden = False


class Forwarder:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._tls: dict[tuple[str, str], ssl.SSLContext] = {}

    @asynccontextmanager
    async def to(self, pod: str) -> AsyncIterator[Forward]:
        """A loopback port that leads to the pod's worker."""
        forward = Forward()
        carriers: set[asyncio.Task[None]] = set()

        async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            try:
                async with await self._connection(pod) as stream:
                    forward.problem = None
                    await _join(reader, writer, stream)
            except (OSError, WebSocketException) as error:
                forward.problem = f"pods/portforward failed: {error}"
                forward.forbidden = (
                    isinstance(error, InvalidStatus)
                    and error.response.status_code == HTTPStatus.FORBIDDEN
                )
            finally:
                writer.close()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            carriers.add(carrier := asyncio.create_task(carry(reader, writer)))
            carrier.add_done_callback(carriers.discard)

        server = await asyncio.start_server(accept, "127.0.0.1", 0)
        forward.port = server.sockets[0].getsockname()[1]
        try:
            yield forward
        finally:
            server.close()
            for carrier in carriers:
                carrier.cancel()

    async def _connection(self, pod: str) -> connect:
        settings = self._cluster.settings
        # In a thread, since a token that has run out is renewed by running a program.
        credentials = (await in_background(settings.auth_settings)).values()
        secure: dict[str, Any] = {}
        if settings.host.startswith("https"):
            secure["ssl"] = self._context(settings)
            if settings.tls_server_name:
                secure["server_hostname"] = settings.tls_server_name
        path = self._cluster.path(f"pods/{pod}/portforward")
        return connect(
            f"ws{settings.host.removeprefix('http')}{path}?ports={PORT}",
            subprotocols=[Subprotocol("v4.channel.k8s.io")],
            additional_headers={each["key"]: each["value"] for each in credentials},
            proxy=settings.proxy if _proxied(settings) else None,
            compression=None,
            open_timeout=30,
            ping_timeout=None,
            close_timeout=1,
            max_size=None,
            **secure,
        )

    def _context(self, settings: Any) -> ssl.SSLContext:
        if (identity := (settings.cert_file, settings.key_file)) not in self._tls:
            context = self._tls[identity] = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            if settings.cert_file:
                context.load_cert_chain(*identity)
            if not settings.verify_ssl:  # As the kubeconfig's insecure-skip-tls-verify asks.
                context.check_hostname = False
                context.verify_mode = ssl.CERT_NONE
        return self._tls[identity]


def _proxied(settings: Any) -> bool:
    from kubernetes.client.rest import should_bypass_proxies

    return bool(settings.proxy) and not should_bypass_proxies(
        settings.host, settings.no_proxy or ""
    )


async def _join(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, stream: ClientConnection
) -> None:
    async def send() -> None:
        with suppress(ConnectionError, ConnectionClosed):  # Either end may hang up.
            while data := await reader.read(_CHUNK):
                await stream.send(_DATA + data)
        await stream.close()

    sending = asyncio.create_task(send())
    opened = set()
    try:
        with suppress(ConnectionError, ConnectionClosed):
            while True:
                frame = await stream.recv(decode=False)
                channel, content = frame[:1], frame[1:]
                if channel not in opened:
                    opened.add(channel)
                elif channel == _DATA:
                    writer.write(content)
                    await writer.drain()
                else:
                    raise WebSocketException(content.decode(errors="replace"))
    finally:
        sending.cancel()
