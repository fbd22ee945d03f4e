"""Deployments in a Basilica account, through its SDK."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

from kinitro.errors import KinitroError, UsageError, one_line
from kinitro.host.building.registry import Reference
from kinitro.host.extras import import_extra
from kinitro.host.logs import with_tail
from kinitro.host.runtimes.hosted import PLACEMENT_SECONDS, PORT, STUCK, HostedLaunch, Size
from kinitro.host.runtimes.service_calls import Gone, Passing, ServiceCalls, Throttled, poll
from kinitro.worker.policies.endpoint import is_loopback

Returned = TypeVar("Returned")
TOKEN_VARIABLE = "BASILICA_API_TOKEN"
_PROBE_SECONDS = 5


@dataclass(frozen=True)
class Order:
    name: str
    image: str
    size: Size
    variables: Mapping[str, str]
    ttl: int | None
    secret: str = ""
    """The path under which it serves."""


@dataclass(frozen=True)
class Listed:
    id: str
    name: str
    state: str
    created: str
    url: str


class Account:
    def __init__(self) -> None:
        self._sdk = import_extra("basilica")
        if not (token := os.environ.get(TOKEN_VARIABLE, "").strip()):
            raise UsageError(
                f"Basilica needs a token: set {TOKEN_VARIABLE} to one of your API keys"
            )
        self._client = self._sdk.BasilicaClient(api_key=token)
        self._calls = ServiceCalls("Basilica")

    def require_in_reach(self, image: str) -> None:
        if Reference(image).on_loopback and not is_loopback(
            urlsplit(self._client.base_url).hostname or ""
        ):
            raise UsageError(f"Basilica cannot pull {image} from this machine's loopback")

    async def create(self, order: Order) -> "Deployment":
        """The service answers a repeated name with what it has, so a retry makes no second."""

        # Its own probes would not know the secret.
        def probe(seconds: float) -> Any:
            return self._sdk.ProbeConfig(
                path=f"/{order.secret}/health".replace("//", "/"),
                port=PORT,
                initial_delay_seconds=0,
                period_seconds=_PROBE_SECONDS,
                timeout_seconds=_PROBE_SECONDS,
                failure_threshold=int(seconds / _PROBE_SECONDS),
            )

        made = await self.call(
            f"create {order.name}",
            lambda client: client.create_deployment(
                order.name,
                order.image,
                port=PORT,
                env=dict(order.variables),
                cpu=order.size.cpu,
                memory=order.size.memory,
                gpu_count=order.size.gpus or None,
                ttl_seconds=order.ttl,
                health_check=self._sdk.HealthCheckConfig(
                    liveness=probe(120), readiness=probe(60), startup=probe(PLACEMENT_SECONDS)
                ),
            ),
        )
        return Deployment(self, made.instance_name, order)

    async def listing(self) -> list[Listed]:
        reply = await self.call("list deployments", lambda client: client.list_deployments())
        return [
            Listed(each.instance_name, name, each.state, each.created_at, each.url)
            for each in reply.deployments
            for name in [each.friendly_name or each.instance_name]
        ]

    async def log(self, deployment: str, lines: int) -> str:
        text: str = await self.call(
            "read a log", lambda client: client.get_deployment_logs(deployment, tail=lines)
        )
        return text

    async def delete(self, deployment: str) -> None:
        with suppress(Gone):  # Which is what was wanted.
            await self.call(
                f"delete {deployment}", lambda client: client.delete_deployment(deployment)
            )

    async def sweep(self, ours: Callable[[str], bool]) -> None:
        """By name, which also finds one whose creation we never heard the end of."""
        await self._calls.settled()
        left = [each for each in await self.listing() if ours(each.name)]
        deletions = (self.delete(each.id) for each in left if each.state != "Terminating")
        for failure in filter(None, await asyncio.gather(*deletions, return_exceptions=True)):
            raise failure

    async def call(self, doing: str, call: Callable[[Any], Returned]) -> Returned:
        def sorted_out() -> Returned:
            # The SDK raises built-in errors, and the same one for 402, 409, 429 and 5xx.
            try:
                return call(self._client)
            except KeyError as error:
                raise Gone(error.args[0]) from None
            except PermissionError as error:
                raise KinitroError(f"{TOKEN_VARIABLE} was refused: {error}") from None
            except ValueError as error:
                raise KinitroError(str(error)) from None
            except (RuntimeError, ConnectionError, TimeoutError) as error:
                raise (Throttled if "Rate limit" in str(error) else Passing)(str(error)) from None

        return await self._calls(doing, sorted_out)


class Deployment(HostedLaunch):
    def __init__(self, account: Account, identity: str, order: Order) -> None:
        super().__init__("", order.image)
        self.id = identity
        self.order = order
        self._account = account

    async def placed(self) -> None:
        """Wait until the service calls it ready. Only then has it a `url`."""
        phase = ""

        async def ready() -> bool:
            nonlocal phase
            status = await self._status()
            if problem := self._problem(status):
                failed = f"the deployment {self.order.name} failed: {problem}"
                raise KinitroError(with_tail(failed, await self.log()))
            phase = self._hidden(": ".join(filter(None, [status.phase, status.message])))
            self.url = f"{status.url.rstrip('/')}/{self.order.secret}".rstrip("/")
            return status.state in ("Active", "Running") and status.replicas.ready > 0

        if not await poll(ready, PLACEMENT_SECONDS):
            raise KinitroError(
                f"{self.order.name} was not ready after {PLACEMENT_SECONDS:g} s ({phase})"
            )

    async def read_ending(self) -> str | None:
        return self._problem(await self._status())

    async def read_log(self) -> str:
        return await self._account.log(self.id, 200)

    async def _status(self) -> Any:
        return await self._account.call(
            f"find {self.order.name}", lambda client: client.get_deployment(self.id)
        )

    def _problem(self, status: Any) -> str | None:
        stuck = [each for each in status.container_statuses if each.reason in STUCK]
        ended = {"failed", "terminating"} & {status.state.lower(), status.phase}
        if not (stuck or ended):
            return None
        reasons = [
            status.message,
            *(text for each in stuck for text in (each.reason, each.message)),
        ]
        return self._hidden(": ".join(filter(None, reasons)) or f"it is {status.state}")

    def _hidden(self, message: str) -> str:
        """A failed probe's message quotes its path."""
        return one_line(message.replace(self.order.secret, "***") if self.order.secret else message)
