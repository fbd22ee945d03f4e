"""Calls a worker at a URL, through the client of affinetes' url mode."""

import asyncio
import functools
import math
import resource
import ssl
from dataclasses import dataclass
from http import HTTPStatus
from io import BytesIO
from json import dumps
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import orjson
from affinetes.utils.exceptions import ExecutionError
from pydantic import ValidationError

from kinitro.errors import KinitroError, UsageError, first_problem, one_line
from kinitro.results import PROTOCOL_VERSION, WorkerHealth
from kinitro.worker.policies.endpoint import is_loopback

_UPLOAD_SECONDS = 600.0
_GATEWAY_ERRORS = (404, 408, 429, 502, 503, 504, *range(520, 531))
_HEADERS = {"Content-Type": "application/json"}
_TICK = 0.25


class Unreachable(KinitroError):
    """No answer came from the worker itself."""


class CallFailed(KinitroError):
    """The worker answered that the method failed."""


class NeedsFiles(CallFailed):
    """The worker lacks the content of a file option."""


_FAILURES = dict.fromkeys((400, 404, 409, 413, 422), UsageError) | {424: NeedsFiles}


@functools.cache
def _tls_context() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()


def allow_connections(slots: int) -> None:
    """The usual soft limits on open files, 256 and 1024, are too low for hundreds of workers."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 256 + 8 * slots  # A call and a health check, each perhaps through a tunnel.
    if 0 < soft < wanted:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(wanted, hard) if hard > 0 else wanted, hard)
        )


@dataclass(frozen=True)
class Reply:
    """As much of an httpx response as affinetes reads."""

    status: int
    content: bytes

    def json(self) -> Any:
        return orjson.loads(self.content)

    def raise_for_status(self) -> None:
        """`WorkerClient.post` has done so."""


class WorkerClient:
    def __init__(self, url: str, label: str | None = None) -> None:
        # These are slow, so they are left until a worker is starting meanwhile.
        import aiohttp

        # `affinetes.load_env(mode="url")` wraps this same client, but importing it patches asyncio
        # for the whole process (nest_asyncio), which breaks the caller's event loop.
        from affinetes.infrastructure import EnvType, HTTPExecutor

        parts = urlsplit(url)
        host, self._secret = parts.hostname or "", parts.path.strip("/")
        self.label = label or f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._url = url.rstrip("/")
        self._failures = aiohttp.ClientError, OSError
        # A proxy from the environment could not reach our loopback, and would see the secret.
        direct = is_loopback(host) or proxy_bypass(host)
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=_tls_context() if parts.scheme == "https" else True
            ),
            proxy=None if direct else getproxies().get(parts.scheme),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=30),
        )
        # Its own client, httpx, would take most of the CPU time that an episode costs this host.
        self._executor = HTTPExecutor.__new__(HTTPExecutor)
        self._executor.base_url = self._url
        self._executor.env_type = EnvType.FUNCTION_BASED
        self._executor.client = self

    async def call(self, method: str, /, **kwargs: Any) -> Any:
        try:
            return await self._executor.call_method(method, **kwargs)
        except ExecutionError as error:
            # affinetes raises one type for everything; what happened is in the chain.
            cause = error.__cause__ or error
            ours = isinstance(cause, KinitroError)
            raise (cause if ours else CallFailed(one_line(str(cause)))) from None

    async def post(self, url: str, json: object) -> Reply:
        """What affinetes calls."""
        reply = await self._request("POST", url, dumps(json, allow_nan=False).encode(), _HEADERS)
        if reply.status == HTTPStatus.OK:
            return reply
        if reply.content.startswith(b'{"status":"failed"'):
            raise _FAILURES.get(reply.status, CallFailed)(one_line(reply.json()["error"]))
        if reply.status in _GATEWAY_ERRORS:
            raise Unreachable(f"the way to {self.label} answered {reply.status}")
        text = self._hidden(reply.content.decode(errors="replace"))
        raise CallFailed(one_line(f"HTTP {reply.status}: {text}"))

    async def get(self, path: str, patience: float) -> Reply:
        return await self._fetch("GET", path, patience, None)

    async def send_file(self, content: bytes) -> None:
        await self._fetch("POST", "/files", _UPLOAD_SECONDS, BytesIO(content))

    async def health(self, patience: float) -> WorkerHealth | None:
        """None for a server that is up but is not ours, such as affinetes' own."""
        response = await self.get("/health", patience)
        if b'"protocol_version"' not in response.content:
            return None
        try:
            if (version := response.json()["protocol_version"]) == PROTOCOL_VERSION:
                return WorkerHealth.model_validate_json(response.content)
        except ValidationError as error:
            raise KinitroError(f"{self.label}/health: {first_problem(error)}") from error
        raise KinitroError(
            f"the worker at {self.label} speaks protocol {version}, and this host "
            f"{PROTOCOL_VERSION}; rebuild its image with this version of kinitro"
        )

    async def aclose(self) -> None:
        await self._http.close()

    async def _fetch(self, method: str, path: str, patience: float, body: BytesIO | None) -> Reply:
        asking = asyncio.ensure_future(self._request(method, self._url + path, body, None))
        try:
            # In ticks, so that time which this host lost to its own load is not held against it.
            for _ in range(math.ceil(patience / _TICK)):
                if (await asyncio.wait([asking], timeout=_TICK))[0]:
                    break
            else:
                raise Unreachable(f"{self.label} did not answer in {patience:g} s")
        finally:
            asking.cancel()
        if (reply := asking.result()).status != HTTPStatus.OK:
            hint = "; is the secret in its URL right?" if reply.status == 404 else ""
            raise Unreachable(f"{self.label} answered {path} with {reply.status}{hint}")
        return reply

    async def _request(
        self, method: str, url: str, body: bytes | BytesIO | None, headers: dict[str, str] | None
    ) -> Reply:
        try:
            async with self._http.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as response:
                return Reply(response.status, await response.read())
        except self._failures as error:
            reason = one_line(self._hidden(str(getattr(error, "os_error", error))))
            raise Unreachable(
                f"{self.label} did not answer: {reason or type(error).__name__}"
            ) from None

    def _hidden(self, text: str) -> str:
        return text.replace(self._secret, "***") if self._secret else text
