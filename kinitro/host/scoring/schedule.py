"""Decides which episode is played next."""

import asyncio
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby

from kinitro.host.policies.entrants import Contender
from kinitro.runs.plan import Plan, Slot, family_of


class Schedule:
    """Shares the workers fairly among entrants, and seldom makes a worker change task."""

    def __init__(
        self, plan: Plan, positions: Iterable[int], contenders: Mapping[str, Contender]
    ) -> None:
        self._contenders = contenders
        self._waiting: dict[str, dict[str, array[int]]] = {}
        self.unfinished: Counter[str] = Counter()
        """Episodes waiting or under way, for each family."""
        for _, group in groupby(positions, lambda position: position // plan.episodes):
            queue = array("q", group)
            entrant, env_id, _ = plan.slot(queue[0])
            queue.reverse()
            self._waiting.setdefault(entrant, {})[env_id] = queue
            self.unfinished[family_of(env_id)] += len(queue)
        self._episodes = plan.episodes
        self._by_entrant: Counter[str] = Counter()
        self._by_server: Counter[str] = Counter()
        self._by_env: Counter[str] = Counter()
        self._changed = asyncio.Condition()

    async def take(self, loaded: str | None) -> Slot | None:
        """Wait for an episode that may start. None means that there are no more."""
        async with self._changed:
            await self._changed.wait_for(lambda: not self._waiting or self._startable())
            if not self._waiting:
                return None
            entrant = min(
                self._startable(),
                key=lambda name: (self._by_entrant[name], loaded not in self._waiting[name]),
            )
            queues = self._waiting[entrant]
            env_id = loaded if loaded in queues else self._least_crowded(queues)
            slot = Slot(entrant, env_id, queues[env_id].pop() % self._episodes)
            if not queues[env_id]:
                del queues[env_id]
            if not queues:
                del self._waiting[entrant]
                self._changed.notify_all()
            self._count(slot, +1)
            return slot

    async def release(self, slot: Slot) -> None:
        self._count(slot, -1)
        self.unfinished[slot.family] -= 1
        async with self._changed:
            self._changed.notify()

    def _startable(self) -> list[str]:
        return [
            name
            for name in self._waiting
            if (limit := self._contenders[name].concurrency) is None
            or self._by_server[self._contenders[name].server] < limit
        ]

    def _least_crowded(self, env_ids: Iterable[str]) -> str:
        """Within the earliest family, so that few families' workers are up at once."""
        family = family_of(next(iter(env_ids)))
        candidates = (env_id for env_id in env_ids if family_of(env_id) == family)
        return min(candidates, key=self._by_env.__getitem__)

    def _count(self, slot: Slot, change: int) -> None:
        self._by_entrant[slot.entrant] += change
        self._by_server[self._contenders[slot.entrant].server] += change
        self._by_env[slot.env_id] += change
