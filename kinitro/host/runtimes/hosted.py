"""What Basilica and Kubernetes share: a service pulls the image and places each worker."""

import asyncio
import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

from kinitro.errors import KinitroError, UsageError
from kinitro.host.concurrency import in_background
from kinitro.host.families.catalog import Family
from kinitro.host.runtimes.base import Launch, Runtime, RuntimeOptions
from kinitro.host.runtimes.published import Published, published
from kinitro.host.runtimes.service_calls import Gone, Passing
from kinitro.metadata import Resources
from kinitro.worker.policies.endpoint import Endpoint, is_loopback

PORT = 8000
_ASKING_SECONDS = 10.0
PLACEMENT_SECONDS = 900.0
"""For a service to find a machine, pull the image and start it."""
STUCK = frozenset(
    {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CrashLoopBackOff"}
    | {"CreateContainerConfigError", "CreateContainerError"}
)
"""Reasons for a container to wait that waiting does not cure."""


@dataclass(frozen=True)
class Size:
    """In Kubernetes' quantities, which Basilica takes too."""

    cpu: str
    memory: str
    gpus: int

    @classmethod
    def of(cls, resources: Resources, slots: int, gpus: str | None) -> Self:
        if gpus is not None and not gpus.isdecimal():
            raise UsageError(f"here --gpus takes a count for each worker; got {gpus!r}")
        return cls(
            f"{math.ceil(resources.cpus * slots * 1000)}m",
            f"{resources.memory_mb * slots}Mi",
            resources.gpus if gpus is None else int(gpus),
        )


class HostedLaunch(Launch):
    """Its service may be out of reach while the worker is not, so asking it never raises."""

    grace_seconds = 20.0
    pause_seconds = 1.0

    async def ending(self) -> str | None:
        try:
            return await asyncio.wait_for(self.read_ending(), _ASKING_SECONDS)
        except Gone:
            return "it was deleted, or its time ran out"
        except (Passing, TimeoutError):
            return None
        except KinitroError as error:
            return str(error)

    async def log(self) -> str:
        try:
            return await asyncio.wait_for(self.read_log(), _ASKING_SECONDS)
        except Gone:
            return ""
        except (KinitroError, TimeoutError) as error:
            return f"({str(error) or 'the log did not come in time'})"

    @abstractmethod
    async def read_ending(self) -> str | None: ...

    @abstractmethod
    async def read_log(self) -> str: ...


class HostedRuntime(Runtime):
    local = False
    needs_public_image = False

    def __init__(self, options: RuntimeOptions) -> None:
        super().__init__(options)
        Size.of(Resources(), 1, options.gpus)
        self.images: dict[Family, Published] = {}

    def default_workers(self) -> int:
        return 1

    def layout(self, family: Family, episodes_at_once: int) -> list[int]:
        return [1] * episodes_at_once

    async def prepare(self, family: Family) -> None:
        self.images[family] = await in_background(
            published, family, self.options, self.needs_public_image
        )

    async def policy_url(self, url: str) -> str:
        if is_loopback(Endpoint(url).host):
            raise UsageError(
                f"{self.options.name} workers cannot reach a policy on this machine's loopback, "
                "which is also where a policy.py is served. Give a URL that they can reach "
                "(`kinitro miner deploy` makes one), or use --runtime ssh, which tunnels to it"
            )
        return url

    def size(self, family: Family, slots: int) -> Size:
        return Size.of(self.images[family].facts.metadata.resources, slots, self.options.gpus)
