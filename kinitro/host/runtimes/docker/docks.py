"""Runs workers on one Docker engine, this machine's or another's."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import docker
from docker.errors import APIError, NotFound

from kinitro.errors import KinitroError
from kinitro.host.building.builder import BuildOptions
from kinitro.host.building.engine import explained
from kinitro.host.building.images import FAMILY_LABEL, ensure_image
from kinitro.host.concurrency import in_background
from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import stage
from kinitro.host.runtimes.base import OUT_OF_MEMORY, Launch, require_content, worker_variables
from kinitro.host.runtimes.docker.containers import WORKER_PORT, create_container, remove_container
from kinitro.host.runtimes.janitor import OWNER_LABEL
from kinitro.metadata import Resources, StagedFamily

Returned = TypeVar("Returned")


class Container(Launch):
    """Its `url` is on the loopback of the engine's machine."""

    def __init__(self, container: Any, image: str, secret: str) -> None:
        network = container.attrs["NetworkSettings"]
        self.address: str = network["Networks"]["bridge"]["IPAddress"]
        # A container that has already died has no port; `ending` then says why.
        self.port = int((network["Ports"].get(WORKER_PORT) or [{"HostPort": 0}])[0]["HostPort"])
        self.secret = secret
        self.container = container
        super().__init__(f"http://127.0.0.1:{self.port}/{secret}", image)

    async def ending(self) -> str | None:
        with explained("inspect a worker"):
            try:
                await in_background(self.container.reload)
            except NotFound:
                return "its container was removed"
        state = self.container.attrs["State"]
        if state["Running"]:
            return None
        if state["OOMKilled"]:
            return OUT_OF_MEMORY
        return f"exit status {state['ExitCode']}"

    async def log(self) -> str:
        with explained("read a worker's log"):
            try:
                log: bytes = await in_background(lambda: self.container.logs(tail=200))
            except APIError as error:
                if error.status_code in (404, 409):  # Gone, or going.
                    return ""
                raise
        return log.decode(errors="replace")


class Dock:
    def __init__(self, engine: docker.DockerClient, owner: str, gpus: str | None) -> None:
        self.engine = engine
        self._owner = owner
        self._gpus = gpus
        self._threads = ThreadPoolExecutor(16)
        self.in_reach: Callable[[], bool] = lambda: True
        """While it is not, removing its containers is left to a janitor."""

    async def close(self) -> None:
        """Once this returns, no further container can appear."""
        await in_background(self._threads.shutdown)
        self.engine.close()

    @asynccontextmanager
    async def worker(
        self, image: Any, slots: int, volumes: Sequence[str] = ()
    ) -> AsyncIterator[Container]:
        facts = facts_of(image)
        secret, variables = worker_variables(slots)
        container = await self.call(
            "create a worker",
            create_container,
            self.engine,
            image.id,
            facts.metadata.resources if facts else Resources(),
            slots,
            variables,
            {OWNER_LABEL: self._owner},
            self._gpus,
            volumes,
        )
        try:
            await self.call("start a worker", container.start)
            await self.call("inspect a worker", container.reload)
            # Only our own server knows about secrets.
            yield Container(container, image.id, secret if facts else "")
        finally:
            if self.in_reach():
                await self.call("remove a worker", remove_container, self.engine, container.id)

    async def call(self, doing: str, call: Callable[..., Returned], *arguments: Any) -> Returned:
        if not self.in_reach():
            raise KinitroError(f"could not {doing}: the connection was lost")
        with explained(doing):
            return await asyncio.get_running_loop().run_in_executor(self._threads, call, *arguments)


def new_owner() -> str:
    return secrets.token_hex(8)


def facts_of(image: Any) -> StagedFamily | None:
    label = image.labels.get(FAMILY_LABEL)
    return StagedFamily.model_validate_json(label) if label else None


def pulled(engine: docker.DockerClient, family: Family, reference: str) -> Any:
    """A named image. If the family has a folder here, it must be of that folder as it is now."""
    image = ensure_image(engine, Family(family.name, image=reference), BuildOptions())
    if family.folder:
        require_content(reference, facts_of(image), stage(family).facts)
    return image
