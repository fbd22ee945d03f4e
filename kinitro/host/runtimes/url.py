"""Workers that someone else has started. Nothing is launched or taken down."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Self
from urllib.parse import urlsplit

from kinitro.errors import KinitroError, UsageError
from kinitro.host.client import Unreachable, WorkerClient, allow_connections
from kinitro.host.families.catalog import Catalog, Family
from kinitro.host.families.staging import stage
from kinitro.host.runtimes.base import Launch, Runtime, RuntimeOptions
from kinitro.results import WorkerHealth

log = logging.getLogger("kinitro")
_HEALTH_SECONDS = 10.0


class UrlRuntime(Runtime):
    takes = frozenset({"urls"})
    local = False
    start_seconds = 10.0

    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        if not options.urls:
            raise UsageError("--runtime url needs at least one --url")
        if any(urlsplit(url).scheme not in ("http", "https") for url in options.urls):
            raise UsageError("a worker's --url starts with http:// or https://")
        self._health: dict[str, WorkerHealth | None] = {}
        self._serving: dict[Family, list[str]] = {}

    async def __aenter__(self) -> Self:
        allow_connections(len(self.options.urls))
        problems = await asyncio.gather(*map(self._greet, dict.fromkeys(self.options.urls)))
        if not self._health:
            raise KinitroError(f"{problems[0]}. Start a worker with `kinitro env serve FAMILY`")
        for problem in filter(None, problems):
            log.warning("%s. Going on without it", problem)
        return self

    def default_workers(self) -> int:
        return len(self._health)

    def families(self) -> list[str]:
        return [health.staged.family for health in self._health.values() if health]

    def layout(self, family: Family, episodes_at_once: int) -> list[int]:
        urls = self._urls(family)
        each = math.ceil(episodes_at_once / len(urls))
        return [min(each, health.slots) if (health := self._health[url]) else 1 for url in urls]

    async def prepare(self, family: Family) -> None:
        if not self._urls(family):
            served = ", ".join(sorted(set(self.families())))
            raise UsageError(f"no worker at those URLs serves {family.name}; they serve {served}")
        if (here := Catalog().families.get(family.name)) and here.folder:
            healths = filter(None, map(self._health.get, self._urls(family)))
            if {health.staged.digest for health in healths} - {stage(here).facts.digest}:
                log.warning(
                    "The workers at those URLs were not started from %s and kinitro as they are "
                    "here. The run is of their version",
                    family.name,
                )

    @asynccontextmanager
    async def launch(self, family: Family, index: int, slots: int) -> AsyncIterator[Launch]:
        yield Launch(self._urls(family)[index])

    def _urls(self, family: Family) -> list[str]:
        if family not in self._serving:
            self._serving[family] = sorted(
                url
                for url, health in self._health.items()
                if health is None or health.staged.family == family.name
            )
        return self._serving[family]

    async def _greet(self, url: str) -> Unreachable | None:
        async with aclosing(WorkerClient(url)) as client:
            try:
                self._health[url] = await client.health(_HEALTH_SECONDS)
            except Unreachable as error:
                return error
        return None
