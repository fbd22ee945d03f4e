"""The policies that a run scores: as the user names them, and as workers are told of them."""

import asyncio
import hashlib
import logging
import math
import os
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kinitro.errors import Fault, KinitroError, UsageError, nearest
from kinitro.host.concurrency import in_background
from kinitro.host.policies.downtime import DEFAULT_MAX_DOWNTIME, Downtime
from kinitro.host.policies.fingerprint import fingerprint
from kinitro.host.policies.process import PolicyProcess, served
from kinitro.host.policies.project import PolicyProject
from kinitro.host.runtimes import Runtime
from kinitro.host.workers.fleet import Fleet
from kinitro.metadata import read_json_file
from kinitro.protocol import Health
from kinitro.worker.policies.client import Client, require_ready
from kinitro.worker.policies.endpoint import Endpoint, is_loopback
from kinitro.worker.policies.local import BUILT_IN
from kinitro.worker.policies.mapping import ServerMapping
from kinitro.worker.policies.remote import open_client

log = logging.getLogger("kinitro")
_NAMED = re.compile(r"(?P<name>[\w .-]+)=(?P<policy>.+)")
_HEALTH_SECONDS = 5.0
_BUSY_CHECK_SECONDS = 0.25


@dataclass(frozen=True)
class Entrant:
    """A built-in policy's name, a server's URL or a `policy.py`, with a name to show.

    A server is sent `headers`. One that speaks openpi or vla-eval needs a `mapping` file.
    """

    policy: str = field(repr=False)
    name: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    mapping: str | os.PathLike[str] | None = None

    @classmethod
    def parse(cls, text: str) -> "Entrant":
        """From `POLICY` or `NAME=POLICY`."""
        named = _NAMED.fullmatch(text.strip())
        return cls(named["policy"], named["name"]) if named else cls(text.strip())


class Contender:
    """An entrant that has been checked. Under `started`, `reach` makes it ready to play."""

    def __init__(self, entrant: Entrant, max_downtime: float = DEFAULT_MAX_DOWNTIME) -> None:
        self.endpoint: Endpoint | None = None
        self.mapping: ServerMapping | None = None
        self.concurrency: int | None = None
        """Episodes that it may play at once; None for any number."""
        self.arguments: dict[str, Any] = {}
        """What tells `evaluate()` to play it."""
        self.downtime = Downtime(max_downtime)
        self.forfeit: str | None = None
        """Once it has been given up under `--allow-dead`, why its other episodes score zero."""
        self.process: PolicyProcess | None = None
        """The server of a `policy.py`."""
        self.may_be_hung = False
        """Whether that process is to be checked once its episodes under way have ended."""
        self._entrant = entrant
        self.reachable_from_host = False
        self.pauses_url: str | None = None
        """Where workers ask about this host's pauses, if they reach it through this host."""
        self._reported_dead = False
        self._project: PolicyProject | None = None
        label, version = entrant.policy, ""
        if "://" in entrant.policy:
            self.endpoint = Endpoint(entrant.policy, entrant.headers)
            self.concurrency = 1
            label = self.endpoint.label
            if entrant.mapping is not None:
                self.mapping = read_json_file(Path(entrant.mapping), ServerMapping)
                version = f" (mapping {self._mapping_fingerprint})"
            self.client()  # Refuses a mapping that is missing or out of place.
        elif entrant.headers or entrant.mapping is not None:
            raise UsageError("only a policy's URL takes headers or a mapping")
        elif entrant.policy not in BUILT_IN:
            self._project = _project(entrant.policy)
            self.concurrency = 1
            version = f" ({fingerprint(self._project.file)})"
        self.source = label + version
        """A run is not resumed if this has changed."""
        self.name = entrant.name or label

    @property
    def server(self) -> str:
        """Shared by contenders that would disturb each other's state."""
        return self.endpoint.server if self.endpoint else self.name

    @property
    def how_to_raise_concurrency(self) -> str:
        if self.process:
            return "set CONCURRENCY = N in its file, or define act_batch"
        if self.mapping:
            return 'set "concurrency" in its mapping file'
        return 'have its /health declare "concurrency" (in a policy.py, set CONCURRENCY = N)'

    @property
    def is_tunnelled(self) -> bool:
        return self.endpoint is not None and self.arguments["base_url"] != self._entrant.policy

    def has_room(self, under_way: int, on_its_server: int) -> bool:
        """Check whether it may start another episode now."""
        if self.forfeit or self.concurrency is None:
            return True
        if self.may_be_hung or self.downtime.pause or (self.downtime.is_down and under_way):
            return False
        return on_its_server < self.concurrency

    def redact(self, text: str) -> str:
        return self.endpoint.redact(text) if self.endpoint else text

    def client(self) -> Client:
        """A client of its own, to call its server from this host."""
        assert self.endpoint is not None
        return open_client(self.endpoint, self.mapping)

    def keep_mapping(self, folder: Path) -> None:
        """Leave a copy with a run, since the file may be edited later."""
        if self.mapping is not None:
            copy = folder / f"mapping-{self._mapping_fingerprint}.json"
            copy.write_text(self.mapping.model_dump_json(exclude_defaults=True), "utf-8")

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        """A `policy.py` is served meanwhile, and is then a server like any other."""
        if self._project is None:
            yield
            return
        async with served(self._project) as self.process:
            self._entrant = replace(self._entrant, policy=self.process.url)
            self.endpoint = Endpoint(self.process.url)
            yield

    async def health(self, allowance: float) -> Health:
        """Ask its `/health` from this host. Raises a `Fault` unless it is ready to play."""

        def ask() -> Health:
            with closing(self.client()) as client:
                return client.health(allowance)

        require_ready(health := await in_background(ask))
        return health

    async def restart_if_hung(self, patience: float) -> None:
        """Kill its process, unless the policy's calls all return within `patience` seconds."""
        assert self.process is not None
        for _ in range(1 + math.ceil(patience / _BUSY_CHECK_SECONDS)):
            if not self.process.is_ready:
                return
            try:
                if not (await self.health(max(patience, _HEALTH_SECONDS))).busy:
                    return
            except Fault:  # Even its server is stuck.
                break
            await asyncio.sleep(_BUSY_CHECK_SECONDS)
        if self.process.is_ready:
            log.warning("%s is still in a call that timed out, so it is killed", self.name)
            await self.process.kill()

    async def reach(self, runtime: Runtime, allow_dead: bool) -> None:
        """Ask its `/health` from here, which fails sooner than a build would end."""
        policy = self._entrant.policy
        if self.endpoint is None:
            self.arguments = {"policy": policy}
            return
        self.arguments = {"base_url": await runtime.policy_url(policy)}
        if self._entrant.headers:
            self.arguments["policy_headers"] = dict(self._entrant.headers)
        if self.mapping is not None:
            self.arguments["policy_mapping"] = self.mapping.model_dump(mode="json")
        self.reachable_from_host = runtime.local
        if runtime.local:
            try:
                self.concurrency = (await self.health(_HEALTH_SECONDS)).concurrency or 1
            except Fault as error:
                self._report_dead(str(error), allow_dead)

    async def reach_from(self, fleet: Fleet, allow_dead: bool) -> None:
        """Ask again from a worker: if only we can reach it, its zeros would be our fault."""
        if self.endpoint is None:
            return
        try:
            health = Health.model_validate(await fleet.call("probe_policy", **self.arguments))
            require_ready(health)
            self.concurrency = health.concurrency or 1
        except (UsageError, Fault) as error:
            own = " (there, a loopback address is the worker's own)" * is_loopback(
                self.endpoint.host
            )
            self._report_dead(f"from the {fleet.family.name} worker{own}: {error}", allow_dead)

    @property
    def _mapping_fingerprint(self) -> str:
        assert self.mapping is not None
        content = self.mapping.model_dump_json(exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    def _report_dead(self, reason: str, allow_dead: bool) -> None:
        whose = f" {self.name}" * bool(self._entrant.name)
        problem = f"cannot reach the policy{whose} at {self.source}: {reason}"
        if not allow_dead:
            raise KinitroError(
                f"{problem}. Start it (`kinitro miner mock` is one to try), "
                "or pass --allow-dead to start without it"
            )
        if not self._reported_dead:
            log.warning("%s", problem)
        self._reported_dead = True


def _project(policy: str) -> PolicyProject:
    if policy.endswith(".py") or os.path.isdir(policy):  # noqa: PTH112 (it never raises)
        return PolicyProject(Path(policy))
    # It may be a URL with its scheme forgotten, so anything odd is not repeated.
    shown = f" {policy!r}" if policy.isalnum() else ""
    raise UsageError(
        f"unknown policy{shown}. {nearest(policy, BUILT_IN)} "
        "A server's URL starts with http://, and a file's name ends with .py"
    )


def contenders(
    entrants: Iterable[Entrant | str], max_downtime: float = DEFAULT_MAX_DOWNTIME
) -> dict[str, Contender]:
    by_name: dict[str, Contender] = {}
    for entrant in entrants:
        parsed = Entrant.parse(entrant) if isinstance(entrant, str) else entrant
        contender = Contender(parsed, max_downtime)
        if by_name.setdefault(contender.name, contender) is not contender:
            raise UsageError(f"two policies are called {contender.name}; write NAME=POLICY")
    if not by_name:
        raise UsageError("no policy was given")
    return by_name
