"""Workers as pods. A lease owns them, so the cluster takes them back if this host dies."""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from kinitro.errors import KinitroError, one_line
from kinitro.host.concurrency import in_background
from kinitro.host.families.catalog import Family
from kinitro.host.logs import with_tail
from kinitro.host.runtimes.base import OUT_OF_MEMORY, Launch, RuntimeOptions, worker_variables
from kinitro.host.runtimes.hosted import (
    PLACEMENT_SECONDS,
    PORT,
    STUCK,
    HostedLaunch,
    HostedRuntime,
)
from kinitro.host.runtimes.kubernetes import manifests
from kinitro.host.runtimes.kubernetes.cluster import Cluster
from kinitro.host.runtimes.kubernetes.manifests import Manifest
from kinitro.host.runtimes.kubernetes.port_forward import Forward, Forwarder
from kinitro.host.runtimes.service_calls import Gone, poll

log = logging.getLogger("kinitro")
DEFAULT_TTL = 300


class _Pod(HostedLaunch):
    def __init__(self, cluster: Cluster, name: str, image: str) -> None:
        super().__init__("", image)
        self.label = self.resource = f"pods/{name}"
        self.address = ""
        self.forward = Forward()
        self._cluster = cluster

    async def placed(self, told: set[str]) -> None:
        """Wait until it is ready. Each reason for a wait is `told` once, for all pods."""
        waiting = "it is still starting"

        async def ready() -> bool:
            nonlocal waiting
            pod = await self._cluster.get(self.resource)
            if problem := _problem(pod):
                raise KinitroError(
                    with_tail(f"{self.resource} failed: {problem}", await self.log())
                )
            conditions = {each["type"]: each for each in pod["status"].get("conditions", ())}
            message = conditions.get("PodScheduled", {}).get("message")
            if message and (waiting := one_line(message)) not in told:
                told.add(waiting)
                log.warning("Waiting for room in the cluster: %s", waiting)
            self.address = pod["status"].get("podIP", "")
            return bool(conditions.get("Ready", {}).get("status") == "True")

        if not await poll(ready, PLACEMENT_SECONDS):
            raise KinitroError(
                f"{self.resource} not ready after {PLACEMENT_SECONDS:g} s: {waiting}"
            )

    async def read_ending(self) -> str | None:
        if self.forward.forbidden:
            return "it cannot be reached without the right to pods/portforward"
        return _problem(await self._cluster.get(self.resource))

    async def read_log(self) -> str:
        text = await self._cluster.read(f"{self.resource}/log", tailLines=200)
        return f"{text.decode(errors='replace')}\n{self.forward.problem or ''}"


def _problem(pod: Manifest) -> str | None:
    if "deletionTimestamp" in pod["metadata"]:
        return "it was deleted"
    status = pod["status"]
    for container in status.get("containerStatuses", ()):
        if (waiting := container["state"].get("waiting", {})).get("reason") in STUCK:
            return one_line(f"{waiting['reason']}: {waiting.get('message', '')}")
        if ended := container["state"].get("terminated"):
            if ended.get("reason") == "OOMKilled":
                return OUT_OF_MEMORY
            return one_line(status.get("message") or f"exit status {ended['exitCode']}")
    return one_line(status.get("message", "it failed")) if status["phase"] == "Failed" else None


class KubernetesRuntime(HostedRuntime):
    takes = frozenset({"gpus", "build_args", "image", "registry", "namespace", "ttl"})

    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        self._group = f"kinitro-{secrets.token_hex(4)}"
        self._names = (f"{self._group}-{serial}" for serial in itertools.count())
        self._secret, _ = worker_variables(1)
        self._ttl = options.ttl or DEFAULT_TTL
        self._turn = asyncio.Lock()
        self._owner: Manifest = {}
        self._renewal: asyncio.Task[None] | None = None
        self._used = False
        self._told: set[str] = set()

    async def __aenter__(self) -> Self:
        self._cluster = await in_background(Cluster, self.options.namespace)
        self._forwarder = Forwarder(self._cluster)
        await self._cluster.get("pods", limit=1)  # Fails now, and not after a build.
        return self

    async def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()
        try:
            if self._used:
                await self._cluster.calls.settled()
                selector = f"app.kubernetes.io/instance={self._group}"
                await self._cluster.delete("jobs", labelSelector=selector)
        except KinitroError as error:
            log.warning("%s. The cluster removes %s within %d s", error, self._group, self._ttl)
        finally:
            self._cluster.close()

    @asynccontextmanager
    async def launch(self, family: Family, index: int, slots: int) -> AsyncIterator[Launch]:
        image, size = self.images[family], self.size(family, slots)
        owner = await self._leased(manifests.pod_spec(image.reference, size, slots, self._group))
        spec = manifests.pod_spec(image.reference, size, slots, owner["name"])
        name = next(self._names)
        pod = _Pod(self._cluster, name, image.reference)
        pod.expected = image.facts
        try:
            about = manifests.metadata(name, self._group, owner)
            await self._cluster.create(manifests.pod(about, spec))
            await pod.placed(self._told)
            if self._cluster.inside:
                host = f"[{pod.address}]" if ":" in pod.address else pod.address
                pod.url = f"http://{host}:{PORT}/{self._secret}"
                yield pod
            else:
                async with self._forwarder.to(name) as pod.forward:
                    pod.url = f"http://127.0.0.1:{pod.forward.port}/{self._secret}"
                    yield pod
        finally:
            await self._cluster.delete(pod.resource)

    async def _leased(self, template: Manifest) -> Manifest:
        """The owner of every pod, and of the Secret that has its name."""
        async with self._turn:
            if self._renewal is None or self._renewal.done():
                self._used = True
                name, began = next(self._names), time.time()
                about = manifests.metadata(name, self._group)
                await self._cluster.create(manifests.lease(about, template, self._ttl))
                uid = (await self._cluster.get(f"jobs/{name}"))["metadata"]["uid"]
                self._owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}
                about = manifests.metadata(name, self._group, self._owner)
                await self._cluster.create(manifests.secret(about, self._secret))
                self._renewal = asyncio.create_task(self._renew(name, began))
            return self._owner

    async def _renew(self, name: str, began: float) -> None:
        """Returns if the lease has run out, as it does while a laptop sleeps."""
        while True:
            await asyncio.sleep(min(self._ttl / 5, 10))
            deadline = {"activeDeadlineSeconds": round(time.time() - began) + self._ttl}
            try:
                await self._cluster.change(f"jobs/{name}", {"spec": deadline})
            except Gone:
                return
            except KinitroError as error:
                log.warning("%s", error)
