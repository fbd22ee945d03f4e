"""Policies that need no server."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from kinitro.errors import EnvironmentFault
from kinitro.rl_interface import Action
from kinitro.worker.contract import Environment
from kinitro.worker.episode import Episode, Policy, play
from kinitro.worker.monitor import Monitor, Phase

BuiltInName = Literal["expert", "random", "idle", "blind", "sweep"]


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
        return [episode.scripted(lambda: episode.env.random_action(self._rng))]


class OpenLoop(Policy):
    """Plays actions that `prepare` fixed before the scene was set, then repeats the last.

    Idling instead would open a gripper, and stop a push that had a little further to go.
    """

    _actions: Sequence[Action]

    def act(self, episode: Episode) -> Sequence[Action]:
        return [self._actions[min(len(episode.actions), len(self._actions) - 1)]]


class Blind(OpenLoop):
    """Plays the expert's actions from another scene of the same id."""

    def __init__(self, seed: int) -> None:
        # Hashed, since a direct caller may give the same number as the scene's seed.
        self._scene = int.from_bytes(hashlib.sha256(b"blind:%d" % seed).digest()[:8]) >> 1

    def prepare(self, episode: Episode) -> None:
        other = Episode(episode.env, episode.limits, False, _DeadlinesOnly(episode.monitor))
        try:
            play(other, Expert(), self._scene)
        except EnvironmentFault as error:
            raise EnvironmentFault(f"in the scene that blind copies, {error}") from error.__cause__
        self._actions = [Action.model_validate(action) for action in other.actions]


class _DeadlinesOnly(Monitor):
    """Passes on deadlines, so that a hang is noticed, but neither actions nor their count."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def enter(self, phase: Phase, steps: int, limit: float) -> None:
        self._monitor.enter(phase, 0, limit)


class Sweep(OpenLoop):
    def prepare(self, episode: Episode) -> None:
        actions = _endless_sweep(episode.env)
        horizon = episode.limits.max_timesteps
        self._actions = [episode.scripted(lambda: next(actions)) for _ in range(horizon)]


def _endless_sweep(env: Environment[Any]) -> Iterator[Action]:
    action = None
    for action in env.sweep():
        yield action
    if action is None:
        raise ValueError("sweep() gave no action")
    while True:
        yield action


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
    "blind": Blind,
    "sweep": lambda seed: Sweep(),
}


def built_in_policies(env: Environment[Any]) -> list[str]:
    """List the built-in policies that can play this environment."""
    available = {"expert": env.has_expert(), "blind": env.has_expert(), "sweep": env.has_sweep()}
    return [name for name in BUILT_IN if available.get(name, True)]
