"""What the rest of the host asks of a runtime."""

import math
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import ClassVar, Self
from urllib.parse import urlsplit

from kinitro.errors import KinitroError, UsageError
from kinitro.host.families.catalog import Family
from kinitro.metadata import StagedFamily

SECRET_VARIABLE = "KINITRO_WORKER_SECRET"
SLOTS_VARIABLE = "KINITRO_WORKER_SLOTS"
OUT_OF_MEMORY = "out of memory: raise resources.memory_mb in metadata.json"


@dataclass(frozen=True)
class RuntimeOptions:
    name: str = "process"
    urls: Sequence[str] = ()
    gpus: str | None = None
    build_args: Mapping[str, str] = field(default_factory=dict)
    hosts: Sequence[str] = ()
    image: str | None = None
    registry: str | None = None
    namespace: str | None = None
    ttl: int | None = None
    """Seconds after which the service itself takes workers back."""

    FLAGS: ClassVar[dict[str, str]] = {
        "urls": "--url",
        "gpus": "--gpus",
        "build_args": "--build-arg",
        "hosts": "--host",
        "image": "--image",
        "registry": "--registry",
        "namespace": "--namespace",
        "ttl": "--ttl",
    }

    def __post_init__(self) -> None:
        if self.image and (self.registry or self.build_args):
            raise UsageError("--image is built already, so it takes no --registry or --build-arg")
        if self.ttl is not None and self.ttl < 1:
            raise UsageError(f"--ttl must be a second or more, got {self.ttl}")


class Launch:
    """A worker that has been started. It may not answer yet."""

    label: str | None = None
    """Where it is, if its URL is only that of a tunnel."""
    expected: StagedFamily | None = None
    """What it must be serving, if the runtime could not see to that itself."""
    grace_seconds = 0.0
    """How long the way to it may fail while the runtime says that it runs."""
    pause_seconds = 0.05
    """Between looks at it while it starts."""
    useful_seconds = math.inf
    """After this it finishes what it is playing, and is replaced."""

    def __init__(self, url: str, image: str | None = None) -> None:
        self.url = url
        self.image = image

    async def ending(self) -> str | None:
        """How it ended, if the runtime knows that it has."""
        return None

    async def log(self) -> str:
        return ""


class Runtime(ABC):
    takes: ClassVar[frozenset[str]] = frozenset()
    """The fields of `RuntimeOptions` that it reads."""
    local: ClassVar[bool] = True
    """Whether this host reaches every policy that its workers do, and so can ask it first."""
    start_seconds: ClassVar[float] = 120.0
    outage_seconds: ClassVar[float] = 0.0
    """How long to keep trying once every worker is lost, however fast the tries fail."""

    def __init__(self, options: RuntimeOptions) -> None:
        self.options = options

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Release what `prepare` and `policy_url` took."""

    def default_workers(self) -> int:
        return available_cores()

    def families(self) -> list[str]:
        """Families that it has workers for, whether or not the catalog knows them."""
        return []

    def layout(self, family: Family, episodes_at_once: int) -> list[int]:
        """The slots of each worker. Past one for each core, episodes share workers' memory."""
        return spread(episodes_at_once, min(episodes_at_once, available_cores()))

    @abstractmethod
    async def prepare(self, family: Family) -> None:
        """Whatever is done once for a family, such as building its image."""

    @abstractmethod
    def launch(self, family: Family, index: int, slots: int) -> AbstractAsyncContextManager[Launch]:
        """Start the worker at `index` of the layout. Leaving the context takes it down."""

    async def policy_url(self, url: str) -> str:
        """The URL by which its workers reach a policy that this host knows as `url`."""
        return url


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spread(total: int, parts: int) -> list[int]:
    return [total // parts + (index < total % parts) for index in range(parts)]


def worker_variables(slots: int) -> tuple[str, dict[str, str]]:
    """A fresh secret, and the environment that gives it to a worker."""
    secret = secrets.token_hex(16)
    return secret, {SECRET_VARIABLE: secret, SLOTS_VARIABLE: str(slots)}


def require_content(image: str | None, found: StagedFamily | None, expected: StagedFamily) -> None:
    digest = found.digest if found else "unknown"
    if digest != expected.digest:
        raise KinitroError(
            f"{image} is stale: it was not built from {expected.family} and kinitro as they are "
            f"here (content {digest[:12]}, not {expected.digest[:12]}). "
            "Build and push it again, which --registry does by itself"
        )


def with_authority(url: str, authority: str) -> str:
    """The same URL and credentials, at another host and port."""
    parts = urlsplit(url)
    user, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{user}{at}{authority}").geturl()
