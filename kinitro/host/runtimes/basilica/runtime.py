"""Workers as Basilica deployments. They cost money, so each has a TTL and a janitor."""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from kinitro.errors import KinitroError
from kinitro.host.concurrency import in_background
from kinitro.host.families.catalog import Family
from kinitro.host.runtimes.base import Launch, RuntimeOptions, worker_variables
from kinitro.host.runtimes.basilica.account import Account, Order
from kinitro.host.runtimes.hosted import HostedRuntime
from kinitro.host.runtimes.janitor import Janitor

log = logging.getLogger("kinitro")
DEFAULT_TTL = 3600
_USEFUL_SHARE = 0.85
"""Of its TTL. The rest is for its last episode."""


class BasilicaRuntime(HostedRuntime):
    takes = frozenset({"gpus", "build_args", "image", "registry", "ttl"})
    needs_public_image = True
    # A policy is public too, so one that is dead or plays few episodes at once costs nothing.
    local = True

    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        self._account = Account()
        self._prefix = f"kinitro-run-{secrets.token_hex(4)}-"
        self._serials = itertools.count()
        self._ttl = options.ttl or DEFAULT_TTL
        self._janitor: Janitor | None = None

    async def __aenter__(self) -> Self:
        await self._account.listing()  # A wrong token fails now, and not after a build.
        return self

    async def close(self) -> None:
        if self._janitor is None:
            return
        try:
            await _sweep(self._account, self._prefix)
        except KinitroError as error:
            log.warning(
                "%s. Deployments named %s* may cost money for up to %d s more; "
                "see `kinitro deploy list`",
                *(error, self._prefix, self._ttl),
            )
            self._janitor.release()
        else:
            await in_background(self._janitor.dismiss)

    async def prepare(self, family: Family) -> None:
        await super().prepare(family)
        self._account.require_in_reach(self.images[family].reference)

    @asynccontextmanager
    async def launch(self, family: Family, index: int, slots: int) -> AsyncIterator[Launch]:
        self._janitor = self._janitor or Janitor(self._prefix, __name__)
        name, image = f"{self._prefix}{next(self._serials)}", self.images[family]
        secret, variables = worker_variables(slots)
        order = Order(name, image.reference, self.size(family, slots), variables, self._ttl, secret)
        deployment = await self._account.create(order)
        expiry = time.monotonic() + self._ttl
        try:
            deployment.expected = image.facts
            await deployment.placed()
            deployment.useful_seconds = _USEFUL_SHARE * max(expiry - time.monotonic(), 1)
            yield deployment
        finally:
            await self._account.delete(deployment.id)


def sweep(prefix: str) -> None:
    """The janitor's work."""
    asyncio.run(_sweep(Account(), prefix))


async def _sweep(account: Account, prefix: str) -> None:
    await account.sweep(lambda name: name.startswith(prefix))
