"""Has one environment's expert play, and gathers what a policy in its place would have seen."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

from kinitro.errors import KinitroError
from kinitro.host.workers.fleet import Fleet
from kinitro.results import Details, EpisodeResult
from kinitro.rl_interface import Action, Observation
from kinitro.runs.dataset.columns import Columns, Rows
from kinitro.runs.plan import FamilyRecord, scene_seed
from kinitro.worker.filming import Reel

FAILURES_IN_A_ROW = 25


@dataclass(frozen=True)
class Demonstration:
    details: Details
    parts: list[Rows]


@dataclass
class Demonstrator:
    fleet: Fleet
    family: FamilyRecord
    columns: Columns
    seed: int
    max_steps: int | None
    failed: int = 0

    async def successes(self, wanted: int, at_once: int) -> AsyncGenerator[Demonstration]:
        """The first scenes that the expert solves, in order. Fewer if it keeps failing."""
        under_way: deque[asyncio.Task[Demonstration | None]] = deque()
        started = in_a_row = 0
        try:
            while wanted and in_a_row < FAILURES_IN_A_ROW:
                while len(under_way) < min(wanted, at_once):
                    under_way.append(asyncio.create_task(self._attempt(started)))
                    started += 1
                if demonstration := await under_way.popleft():
                    wanted, in_a_row = wanted - 1, 0
                    yield demonstration
                else:
                    self.failed, in_a_row = self.failed + 1, in_a_row + 1
        finally:
            for attempt in under_way:
                attempt.cancel()
            await asyncio.gather(*under_way, return_exceptions=True)

    async def _attempt(self, index: int) -> Demonstration | None:
        env_id = self.columns.env_id
        scene = {
            "env_id": env_id,
            # Scenes of their own, so that no run is scored on them, even one with the same seed.
            "seed": scene_seed(self.seed, f"demos:{env_id}", index),
            "options": self.family.options,
        }
        result = EpisodeResult.model_validate(
            await self.fleet.call(
                "evaluate",
                **scene,
                task_id=index,
                policy="expert",
                max_timesteps=self.max_steps,
                record=True,
            )
        )
        if result.error:
            raise KinitroError(f"{env_id}, scene seed {scene['seed']}: {result.error}")
        if not result.success:
            return None
        actions = [Action.model_validate(action) for action in result.extra.actions or ()]
        if not self.columns.spec.observation.cameras:
            seen = await self.fleet.call("sample_observations", **scene, count=len(actions))
            rows = self.columns.rows([Observation.model_validate(each) for each in seen], actions)
            return Demonstration(result.extra, [rows])
        return await self._film(scene, result.extra, actions)

    async def _film(
        self, scene: dict[str, Any], details: Details, actions: list[Action]
    ) -> Demonstration | None:
        parts, hashes_join = [], True
        start: int | None = 0
        reached = None
        while start is not None:
            reel = Reel.model_validate(
                await self.fleet.call("film", **scene, actions=details.actions, start=start)
            )
            if reel.fps is not None:
                raise KinitroError(f"{details.env_id} films footage, not what a policy sees")
            hashes_join &= reached in (None, reel.opening_sha256)
            # The last frame shows the finished task, and no action answers it.
            if seen := reel.frames if reel.next_step is not None else reel.frames[:-1]:
                answers = actions[start : start + len(seen)]
                parts.append(await asyncio.to_thread(self.columns.rows, seen, answers))
            start, reached = reel.next_step, reel.closing_sha256
        if self.family.metadata and self.family.metadata.replay == "tolerant":
            return Demonstration(details, parts) if reel.success and hashes_join else None
        if not hashes_join or reached != details.trajectory_sha256:
            raise KinitroError(
                f"{details.env_id}, scene seed {details.seed}: the same actions went another way "
                "when they were filmed; `kinitro env check` may say why"
            )
        return Demonstration(details, parts)
