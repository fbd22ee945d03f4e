"""Workers as containers on other machines' Docker engines, reached through SSH."""

import asyncio
import inspect
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from typing import Any, Self

import docker
from docker.errors import ImageNotFound

from kinitro.errors import KinitroError, UsageError
from kinitro.host.building import engine
from kinitro.host.building.builder import BuildOptions
from kinitro.host.building.images import content_tag, ensure_image
from kinitro.host.concurrency import in_background, together
from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import stage
from kinitro.host.logs import with_tail
from kinitro.host.runtimes.base import Launch, Runtime, RuntimeOptions, spread, with_authority
from kinitro.host.runtimes.docker.containers import gpu_request
from kinitro.host.runtimes.docker.docks import Container, Dock, new_owner, pulled
from kinitro.host.runtimes.published import published
from kinitro.host.runtimes.ssh import tunnel_end
from kinitro.host.runtimes.ssh.link import SILENCE_SECONDS, Link, destination
from kinitro.worker.policies.endpoint import Endpoint, is_loopback

log = logging.getLogger("kinitro")
_SOCKETS = "/run/kinitro"
_FIRST_POLICY_PORT = 18001


class _Tunnelled(Launch):
    def __init__(self, container: Container, port: int, link: Link) -> None:
        super().__init__(f"http://127.0.0.1:{port}/{container.secret}", container.image)
        self.label = link.host
        self._container = container
        self._link = link

    async def ending(self) -> str | None:
        try:
            return await self._container.ending()
        except KinitroError as error:
            return str(error) if self._link.alive else "the connection was lost"

    async def log(self) -> str:
        try:
            return await self._container.log()
        except KinitroError:
            return self._link.explain(f"(the log is out of reach on {self._link.host})")


class _Machine:
    """Connects again whenever it is used after a loss."""

    def __init__(self, host: str, options: RuntimeOptions, policies: dict[int, Endpoint]) -> None:
        self.host = host
        self.cores = 0
        self.images: dict[Family, Any] = {}
        self._options = options
        self._policies = policies
        self._lent: set[int] = set()
        self._held = AsyncExitStack()
        self._present: tuple[Link, Dock] | None = None
        self._turn = asyncio.Lock()

    async def greet(self) -> None:
        _, dock = await self.connected()
        self.cores = (await dock.call(f"ask Docker on {self.host}", dock.engine.info))["NCPU"]

    async def connected(self) -> tuple[Link, Dock]:
        async with self._turn:
            if self._present is None or not self._present[0].alive:
                await self.close()
                self._present = await self._connect()
            link = self._present[0]
            for port in self._policies.keys() - self._lent:
                await link.lend(str(port), self._policies[port].host, self._policies[port].port)
                self._lent.add(port)
            return self._present

    async def close(self) -> None:
        self._present = None
        self._lent.clear()
        await self._held.aclose()

    async def _connect(self) -> tuple[Link, Dock]:
        # A new owner each time, or the last connection's janitor would take the new workers.
        owner = new_owner()
        link = Link(self.host, owner, self._options.ttl or SILENCE_SECONDS)
        self._held.push_async_callback(link.close)
        url = await link.open()
        try:
            dock = Dock(await in_background(engine.connect, url), owner, self._options.gpus)
        except KinitroError:
            problem = f"cannot use Docker on {self.host}: it must run, and allow that user"
            raise KinitroError(link.explain(problem)) from None
        dock.in_reach = lambda: link.alive
        self._held.push_async_callback(dock.close)
        return link, dock


class SshRuntime(Runtime):
    takes = frozenset({"hosts", "gpus", "build_args", "image", "registry", "ttl"})
    local = False
    outage_seconds = 60.0

    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        if not options.hosts:
            raise UsageError("--runtime ssh needs at least one --host")
        if options.gpus:
            gpu_request(options.gpus)
        self._policies: dict[int, Endpoint] = {}
        """Each one on our loopback, by the port that stands for it in every container."""
        hosts = dict.fromkeys(map(destination, options.hosts))
        self._machines = [_Machine(host, options, self._policies) for host in hosts]
        self._places: dict[Family, list[_Machine]] = {}

    async def __aenter__(self) -> Self:
        try:
            await together(machine.greet() for machine in self._machines)
        except BaseException:
            await self.close()
            raise
        return self

    async def close(self) -> None:
        await together(machine.close() for machine in self._machines)

    def default_workers(self) -> int:
        return sum(machine.cores for machine in self._machines)

    def layout(self, family: Family, episodes_at_once: int) -> list[int]:
        shares: Counter[_Machine] = Counter()
        for _ in range(episodes_at_once):
            shares[min(self._machines, key=lambda each: shares[each] / each.cores)] += 1
        workers = [
            (machine, slots)
            for machine, share in shares.items()
            for slots in spread(share, min(share, machine.cores))
        ]
        self._places[family] = [machine for machine, _ in workers]
        return [slots for _, slots in workers]

    async def prepare(self, family: Family) -> None:
        reference = self.options.image or (None if family.folder else family.image)
        if self.options.registry:
            reference = (await in_background(published, family, self.options, False)).reference
        if reference is None:
            await in_background(_build_here, family, BuildOptions(self.options.build_args))

        async def supply(machine: _Machine) -> None:
            far = (await machine.connected())[1].engine
            machine.images[family] = await (
                in_background(pulled, far, family, reference)
                if reference
                else in_background(_copied, far, family, machine.host)
            )

        await together(map(supply, self._machines))

    @asynccontextmanager
    async def launch(self, family: Family, index: int, slots: int) -> AsyncIterator[Launch]:
        machine = self._places.get(family, self._machines)[index]
        link, dock = await machine.connected()
        volumes = [f"{link.sockets}:{_SOCKETS}:ro"] if self._policies else []
        async with dock.worker(machine.images[family], slots, volumes) as container:
            if not container.port:
                raise KinitroError(with_tail("a worker died at once", await container.log()))
            for port in self._policies:
                await dock.call("tunnel to a policy", _open_port, container.container, port)
            yield _Tunnelled(container, await link.forward(container.port), link)

    async def policy_url(self, url: str) -> str:
        endpoint = Endpoint(url)
        if not is_loopback(endpoint.host):
            return url
        # One port for one server, so that workers still give its entrants turns.
        ports = {(each.host, each.port): port for port, each in self._policies.items()}
        port = ports.get((endpoint.host, endpoint.port), _FIRST_POLICY_PORT + len(ports))
        self._policies[port] = endpoint
        host = "localhost" if endpoint.host == "localhost" else "127.0.0.1"
        return with_authority(url, f"{host}:{port}")


def _open_port(container: Any, port: int) -> None:
    command = ["python3", "-I", "-S", "-c", inspect.getsource(tunnel_end)]
    status, output = container.exec_run([*command, str(port), f"{_SOCKETS}/{port}"])
    if status:
        problem = "could not tunnel to a policy, which needs python3 in the image"
        raise KinitroError(with_tail(problem, output.decode(errors="replace")))


def _build_here(family: Family, options: BuildOptions) -> None:
    with closing(engine.connect()) as near:
        ensure_image(near, family, options)


def _copied(far: docker.DockerClient, family: Family, host: str) -> Any:
    """The image that was built here, sent only if that machine lacks it."""
    tag = content_tag(stage(family))
    with closing(engine.connect()) as near, engine.explained(f"copy {tag} to {host}"):
        ours = near.images.get(tag).attrs
        if (theirs := far.version()["Arch"]) != ours["Architecture"]:
            raise KinitroError(
                f"{host} is {theirs}, and the image built here is {ours['Architecture']}; "
                f"push one from a machine of that kind, and pass --image"
            )
        with suppress(ImageNotFound):  # Then it is sent below.
            # Engines that store images differently give the same one different ids.
            if (image := far.images.get(tag)).attrs["RootFS"] == ours["RootFS"]:
                return image
        log.info("Copying %s to %s", tag, host)
        far.images.load(near.api.get_image(tag))
        return far.images.get(tag)
