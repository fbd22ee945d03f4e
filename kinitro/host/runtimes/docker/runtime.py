"""Workers as containers on this machine's Docker engine."""

import errno
import ipaddress
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any, Self

from kinitro.host.building import engine
from kinitro.host.building.builder import BuildOptions
from kinitro.host.building.images import ensure_image
from kinitro.host.concurrency import in_background
from kinitro.host.families.catalog import Family
from kinitro.host.runtimes.base import Launch, Runtime, RuntimeOptions, with_authority
from kinitro.host.runtimes.docker.containers import gpu_request, remove_container
from kinitro.host.runtimes.docker.docks import Dock, new_owner, pulled
from kinitro.host.runtimes.docker.relay import Relay
from kinitro.host.runtimes.janitor import OWNER_LABEL, Janitor
from kinitro.worker.policies.endpoint import Endpoint, is_loopback


class DockerRuntime(Runtime):
    takes = frozenset({"gpus", "build_args", "image"})

    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        if options.gpus:
            gpu_request(options.gpus)
        self._owner = new_owner()
        self._images: dict[Family, Any] = {}
        self._addresses: set[str] = set()
        self._relays: list[Relay] = []

    async def __aenter__(self) -> Self:
        self._dock = Dock(await in_background(engine.connect), self._owner, self.options.gpus)
        self._janitor = Janitor(self._owner, __name__)
        return self

    async def close(self) -> None:
        for relay in self._relays:
            relay.close()
        await self._dock.close()
        await in_background(sweep, self._owner)
        await in_background(self._janitor.dismiss)

    async def prepare(self, family: Family) -> None:
        client, options = self._dock.engine, self.options
        self._images[family] = await (
            in_background(pulled, client, family, options.image)
            if options.image
            else in_background(ensure_image, client, family, BuildOptions(options.build_args))
        )

    @asynccontextmanager
    async def launch(self, family: Family, index: int, slots: int) -> AsyncIterator[Launch]:
        async with self._dock.worker(self._images[family], slots) as container:
            self._addresses.add(container.address)
            try:
                yield container
            finally:
                self._addresses.discard(container.address)

    async def policy_url(self, url: str) -> str:
        endpoint = Endpoint(url)
        if not is_loopback(endpoint.host):
            return url
        inspect = self._dock.engine.api.inspect_network
        bridge = await self._dock.call("inspect the bridge", inspect, "bridge")
        config = bridge["IPAM"]["Config"][0]
        # The engine leaves the gateway out when it is the subnet's first address.
        gateway = config.get("Gateway") or str(ipaddress.ip_network(config["Subnet"])[1])
        try:
            relay = Relay(gateway, (endpoint.host, endpoint.port), self._addresses.__contains__)
        except OSError as error:
            if error.errno != errno.EADDRNOTAVAIL:
                raise
            # The engine is in a virtual machine. Docker Desktop has a relay of its own.
            authority = f"host.docker.internal:{endpoint.port}"
        else:
            self._relays.append(relay)
            authority = f"{gateway}:{relay.port}"
        return with_authority(url, authority)


def sweep(owner: str) -> None:
    """Also the janitor's work."""
    with closing(engine.connect()) as client, engine.explained("remove the workers"):
        for found in client.api.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner}"}):
            remove_container(client, found["Id"])
