"""One id under examination, and the short episodes that checks play on it."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kinitro.metadata import Metadata
from kinitro.rl_interface import Action, Observation
from kinitro.worker.contract import Environment, Options
from kinitro.worker.episode import Episode, Limits, play
from kinitro.worker.monitor import Monitor
from kinitro.worker.policies.local import BUILT_IN

if TYPE_CHECKING:
    from kinitro.worker.workbench import Workbench

_SEEN_IN_FULL, _THEN_EVERY = 10, 10


def scene_seed(index: int) -> int:
    """The same on every machine, and of 63 bits like a run's."""
    return int.from_bytes(hashlib.sha256(b"check %d" % index).digest()[:8]) >> 1


@dataclass
class Subject:
    bench: "Workbench"
    env_id: str
    options: Options
    episodes: int = 10
    """For each built-in policy's success rate."""

    @property
    def metadata(self) -> Metadata:
        return self.bench._family.metadata

    @property
    def monitor(self) -> Monitor:
        return self.bench._monitor

    @property
    def best_policy(self) -> str:
        """The built-in policy that gets furthest into the task."""
        return "expert" if self.bench.environment.has_expert() else "random"

    def open(self, images: bool = True) -> Environment[Any]:
        return self.bench._open(self.env_id, self.options, images)

    def discard(self) -> None:
        """The next episode gets a simulator that has played nothing."""
        self.bench._close()

    def succeeds(self, index: int, policy: str) -> bool:
        """Play the whole scene `index` with a built-in policy, as `kinitro eval` would."""
        episode = Episode(self.open(False), Limits.of(self.metadata), False, self.monitor)
        play(episode, BUILT_IN[policy](index), scene_seed(index))
        return bool(episode.last.success)

    def play(
        self, index: int, policy: str, steps: int | None = None, images: bool = True
    ) -> Iterator[Episode]:
        """Play the scene `index` as "expert", "idle" or "random", pausing at each state.

        Here "random" samples the spec, so that a family's `random_action` moves no golden file.
        """
        limits = Limits.of(self.metadata, steps)
        episode = Episode(self.open(images), limits, images, self.monitor)
        rng = np.random.default_rng(index)
        spec = episode.spec.action
        players: dict[str, Callable[[], Action]] = {
            "expert": episode.expert,
            "idle": spec.idle,
            "random": lambda: spec.sample(rng),
        }
        episode.reset(scene_seed(index))
        yield episode
        while not episode.finished:
            episode.step(players[policy]())
            yield episode

    def watch(
        self, index: int, policy: str, steps: int, images: bool = True
    ) -> Iterator[tuple[Episode, Observation]]:
        """What a policy would be sent: at each of the first steps, and then at some."""
        for episode in self.play(index, policy, steps, images):
            step = len(episode.actions)
            if not episode.finished and (step < _SEEN_IN_FULL or step % _THEN_EVERY == 0):
                yield episode, episode.observe()

    def tour(self, images: bool = True) -> Iterator[tuple[Episode, Observation]]:
        """A varied sample of observations, from six scenes."""
        yield from self.watch(0, self.best_policy, 300, images)
        yield from self.watch(1, "random", 60, images)
        for index in range(2, 6):
            yield from self.watch(index, "random", 3, images)
