"""A policy server's address and credentials, and the rules for connecting to it."""

import base64
import hashlib
import ipaddress
import re
import select
import socket
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from kinitro.errors import UsageError

_DEFAULT_PORTS = {
    "http": 80,
    "https": 443,
    "openpi+ws": 80,
    "openpi+wss": 443,
    "vla-eval+ws": 80,
    "vla-eval+wss": 443,
}
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\x20-\x7e]*")
_RESERVED_HEADERS = {"content-length", "content-type", "transfer-encoding", "connection"}
_AWS_IPV6_METADATA = ipaddress.ip_address("fd00:ec2::254")
_SHORTEST_SECRET = 4


class Endpoint:
    """Its user, password, path, query and headers may all be secret; only `label` is shown."""

    def __init__(
        self, url: str, headers: Mapping[str, str] | None = None, pauses_url: str | None = None
    ) -> None:
        self.pauses = Endpoint(pauses_url) if pauses_url else None
        """If the way to it leads through the host: where that says when it was last paused."""
        if not re.fullmatch(r"[\x21-\x7e]+", url):
            raise UsageError("a policy URL must be ASCII with no spaces; percent-encode the rest")
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise UsageError("the policy URL has an invalid host or port") from None
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
            raise UsageError(
                "a policy URL starts with http:// or https://, then a host; "
                "or with openpi+ws://, vla-eval+ws:// or their wss forms"
            )
        self.dialect, _, transport = parts.scheme.rpartition("+")
        """`openpi` or `vla-eval`; empty for our own protocol."""
        self.tls = transport in ("https", "wss")
        self.host = parts.hostname
        self.port = _DEFAULT_PORTS[parts.scheme] if port is None else port
        self.authority = parts.netloc.rpartition("@")[2]
        self.path = parts.path or "/"
        self.prefix = parts.path.rstrip("/")
        self.query = f"?{parts.query}" if parts.query else ""
        self.headers = _checked(headers or {})
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        if user or password:
            token = base64.b64encode(f"{user}:{password}".encode()).decode()
            self.headers.setdefault("Authorization", f"Basic {token}")
        fingerprint = hashlib.sha256(self.prefix.encode()).hexdigest()[:6]
        self.label = f"{parts.scheme}://{self.authority}" + (f"/~{fingerprint}" * bool(self.prefix))
        secrets = {
            *(user, password, parts.password or "", parts.query, self.prefix.lstrip("/")),
            *(value for _, value in parse_qsl(parts.query)),
            *self.headers.values(),
            *(value.rpartition(" ")[2] for value in self.headers.values()),
        }
        self._secrets = sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len)

    @property
    def server(self) -> str:
        """The same for any two URLs that differ only in their credentials."""
        return f"{self.host}:{self.port}{self.prefix}"

    def redact(self, text: str) -> str:
        """Strike the credentials from text that the server may have echoed them in."""
        for secret in reversed(self._secrets):
            text = text.replace(secret, "***")
        return text


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise UsageError("a policy header's name has a character that HTTP does not allow")
        if name.lower() in _RESERVED_HEADERS:
            raise UsageError(f"the policy header {name} is set by the worker")
        if not _HEADER_VALUE.fullmatch(value):
            raise UsageError(f"the policy header {name} must be one line of ASCII")
    return {name.title(): value for name, value in headers.items()}


def is_link_local(host: str) -> bool:
    address = ipaddress.ip_address(host.partition("%")[0])
    unmapped = getattr(address, "ipv4_mapped", None) or address
    return bool(unmapped.is_link_local or unmapped == _AWS_IPV6_METADATA)


def closed_unread(connection: socket.socket) -> bool:
    """After an end of file: had the peer closed before reading what was last sent to it?

    If so, its kernel answers those bytes with a reset. That tells a server that closed an idle
    connection from one that took a request and dropped it.
    """
    errors_only = select.poll()
    errors_only.register(connection, 0)
    return bool(errors_only.poll(300))


def is_loopback(host: str) -> bool:
    """Whether a host name or address means "this machine", wherever it is used."""
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified
