"""Keeps each policy server to the number of episodes that it says it can hold apart."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field

from kinitro.errors import Fault
from kinitro.worker.policies.connection import Connection
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.http import PolicyClient
from kinitro.worker.policies.mapping import ServerMapping

_HEALTH_SECONDS = 5.0


@dataclass
class _Gate:
    places: asyncio.Semaphore = field(default_factory=asyncio.Semaphore)
    users: int = 0
    widening: asyncio.Task[None] | None = None


class PolicyGates:
    def __init__(self, widest: int) -> None:
        self._widest = widest
        self._gates: dict[str, _Gate] = {}

    @asynccontextmanager
    async def admit(
        self, endpoint: Endpoint, mapping: ServerMapping | None = None
    ) -> AsyncIterator[None]:
        """Wait for a place. The server is asked how many it has only once two are wanted."""
        gate = self._gates.setdefault(endpoint.server, _Gate())
        gate.users += 1
        if gate.users > 1 and gate.widening is None:
            gate.widening = asyncio.create_task(self._widen(gate, endpoint, mapping))
        try:
            async with gate.places:
                yield
        finally:
            gate.users -= 1
            if not gate.users:
                del self._gates[endpoint.server]

    async def _widen(self, gate: _Gate, endpoint: Endpoint, mapping: ServerMapping | None) -> None:
        if endpoint.dialect:
            places = mapping.concurrency if mapping else 1
        else:
            places = await asyncio.to_thread(_concurrency, endpoint)
        for _ in range(min(places, self._widest) - 1):
            gate.places.release()


def _concurrency(endpoint: Endpoint) -> int:
    with closing(Connection(endpoint)) as connection:
        try:
            return PolicyClient(connection).health(_HEALTH_SECONDS).concurrency or 1
        except Fault:
            return 1  # One at a time is always safe, and each episode reports the fault itself.
