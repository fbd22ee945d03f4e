"""Policies that need no server."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from kinitro.rl_interface import Action
from kinitro.worker.contract import Environment
from kinitro.worker.episode import Episode, Policy

BuiltInName = Literal["expert", "random", "idle"]


class Expert(Policy):
    def act(self, episode: Episode) -> Sequence[Action]:
        return [episode.expert()]


class Idle(Policy):
    def act(self, episode: Episode) -> Sequence[Action]:
        return [episode.spec.action.idle()]


class Random(Policy):
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, episode: Episode) -> Sequence[Action]:
        return [episode.spec.action.sample(self._rng)]


class Recording(Policy):
    """Plays stored actions. With `observes`, it observes at `observed_steps`, or at every step."""

    def __init__(
        self, actions: Sequence[Action], observes: bool = False, observed_steps: str | None = None
    ) -> None:
        self._actions = actions
        self.observes = observes
        self._observed = -1 if observed_steps is None else int(observed_steps, 16)

    def act(self, episode: Episode) -> Sequence[Action]:
        step = len(episode.actions)
        if self.observes and self._observed >> step & 1:
            episode.observe()
        return self._actions[step : step + 1]


class Watched(Policy):
    """Keeps what a remote policy would have been sent before each of `player`'s actions."""

    observes = True

    def __init__(self, player: Policy) -> None:
        self._player = player
        self.seen: list[dict[str, Any]] = []

    def act(self, episode: Episode) -> Sequence[Action]:
        self.seen.append(episode.observe().to_payload())
        return self._player.act(episode)


BUILT_IN: dict[str, Callable[[int], Policy]] = {
    "expert": lambda seed: Expert(),
    "idle": lambda seed: Idle(),
    "random": Random,
}


def built_in_policies(env: Environment[Any]) -> list[str]:
    """List the built-in policies that can play this environment."""
    return [name for name in BUILT_IN if name != "expert" or env.has_expert()]
