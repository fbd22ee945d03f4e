"""Decides which episode is played next."""

import asyncio
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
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
        self._put_back: Counter[tuple[str, str]] = Counter()
        """By entrant and id: episodes in a row that had to be put back."""
        self._changed = asyncio.Condition()

    async def take(self, loaded: str | None) -> Slot | None:
        """Wait for an episode that may start. None means that there are no more."""
        async with self._changed:
            while True:
                # Read first, so that no pause can end unnoticed between the two looks.
                pauses = [self._contenders[name].downtime.pause for name in self._waiting]
                if startable := self._startable():
                    break
                if not self.unfinished.total():
                    self._changed.notify_all()
                    return None
                with suppress(TimeoutError):  # A pause is over.
                    async with asyncio.timeout(min(filter(None, pauses), default=None)):
                        await self._changed.wait()
            entrant = min(
                startable,
                key=lambda name: (self._by_entrant[name], loaded not in self._waiting[name]),
            )
            queues = self._waiting[entrant]
            env_id = self._choose(entrant, loaded)
            slot = Slot(entrant, env_id, queues[env_id].pop() % self._episodes)
            if not queues[env_id]:
                del queues[env_id]
            if not queues:
                del self._waiting[entrant]
            self._count(slot, +1)
            if self._startable():  # As after an outage, when an entrant may use many workers again.
                self._changed.notify()
            return slot

    def under_way(self, entrant: str) -> int:
        return self._by_entrant[entrant]

    def has_tried_all(self, failing: Slot) -> bool:
        """Check that each other id that this entrant has waiting was put back when last tried."""
        others = self._waiting.get(failing.entrant, {}).keys() - {failing.env_id}
        return all(self._put_back[failing.entrant, env_id] for env_id in others)

    async def release(self, slot: Slot, again: bool = False) -> None:
        """End an episode's turn. With `again` it is put back, behind the entrant's others."""
        self._count(slot, -1)
        if again:
            queues = self._waiting.setdefault(slot.entrant, {})
            queues.setdefault(slot.env_id, array("q")).insert(0, slot.episode)
            self._put_back[slot[:2]] += 1
        else:
            self.unfinished[slot.family] -= 1
            self._put_back.pop(slot[:2], None)
        async with self._changed:
            self._changed.notify()

    def drop(self, entrant: str) -> None:
        """Leave an entrant's waiting episodes unplayed."""
        for env_id, queue in self._waiting.pop(entrant, {}).items():
            self.unfinished[family_of(env_id)] -= len(queue)

    def _startable(self) -> list[str]:
        return [
            name
            for name in self._waiting
            if self._contenders[name].has_room(
                self._by_entrant[name], self._by_server[self._contenders[name].server]
            )
        ]

    def _choose(self, entrant: str, loaded: str | None) -> str:
        env_ids: Iterable[str] = self._waiting[entrant]
        if self._put_back:
            # A policy that cannot start one task still plays the others before it is given up.
            fewest = min(self._put_back[entrant, env_id] for env_id in env_ids)
            env_ids = [each for each in env_ids if self._put_back[entrant, each] == fewest]
        if loaded is not None and loaded in env_ids:
            return loaded
        # Within the earliest family, so that few families' workers are up at once.
        family = family_of(next(iter(env_ids)))
        candidates = (env_id for env_id in env_ids if family_of(env_id) == family)
        return min(candidates, key=self._by_env.__getitem__)

    def _count(self, slot: Slot, change: int) -> None:
        self._by_entrant[slot.entrant] += change
        self._by_server[self._contenders[slot.entrant].server] += change
        self._by_env[slot.env_id] += change
