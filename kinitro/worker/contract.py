"""What an environment author writes: a simulator. The platform owns everything else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field

from kinitro.results import Metrics
from kinitro.rl_interface import Action, Observation
from kinitro.spec import Spec


class Options(BaseModel):
    """What `-o key=value` may set. Subclass it to add options; an unknown one is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    privileged: bool = Field(
        default=False, description='Send the full state in extra["state"]. The run is marked.'
    )
    prompt: str | None = Field(
        default=None, max_length=65_536, description="Sent in place of the task's instruction."
    )


OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass(slots=True)
class Step:
    """What came of one action. The policy sees none of it."""

    reward: float = 0.0
    success: bool = False
    """Ends the episode."""
    done: bool = False
    """Ends the episode without success."""
    score: float | None = None
    """From 0 to 1, for partial credit. By default 1 on success, and otherwise 0."""
    metrics: Metrics = field(default_factory=dict)
    """The last step's are reported with the result."""
    truncated: bool = False
    """With `done`: the simulator's own time limit ended it, which learners treat differently."""


@dataclass(frozen=True)
class Landmark:
    """A point on a visible surface, by which `kinitro env check` tests the camera matrices."""

    position: ArrayLike
    """In the world frame, in metres."""
    colour: ArrayLike | None = None
    """Roughly its RGB in the picture. Without one, it is looked for in the depth image."""
    camera: str | None = None
    """The camera that sees it. By default, every camera that points at it."""


@dataclass(frozen=True)
class Footage:
    """A finished episode's video, where a frame for each action would miss what happened."""

    fps: float
    length: int
    frame: Callable[[int], Observation]
    """Takes an index below `length`."""


class Environment(ABC, Generic[OptionsT]):
    """One task of a family. An instance plays many episodes, one after another.

    An episode must depend only on the task, the options, the seed and the actions.
    Start the simulator in `__init__`, not at import: workers fork after importing `env.py`.
    """

    options_type: ClassVar[type[Options]] = Options
    spec: Spec
    max_repeatable_reward: float | None = None
    """The most that a policy could collect at step after step without succeeding.

    In training, each step after a success pays this. By default it is the episode's best reward.
    """

    def __init__(self, task: str, options: OptionsT) -> None:
        self.task = task
        self.options = options

    @abstractmethod
    def reset(self, seed: int) -> None:
        """Start an episode. Draw everything from `seed`, which may have 63 bits."""

    @abstractmethod
    def step(self, action: Action) -> Step:
        """Advance one control step. The action has been checked against the spec and clipped."""

    @abstractmethod
    def observe(self, images: bool) -> Observation:
        """What the policy sees now, in fresh arrays. Render only if `images` is true.

        It is called for some steps and not for others, so it must not change the episode.
        """

    @abstractmethod
    def state(self) -> NDArray[Any]:
        """The numbers that tell this moment from any other. The trajectory hash covers them."""

    def start_cameras(self) -> None:
        """Optional: slow, one-off work for rendering. It is given minutes, and may be repeated."""

    def privileged_state(self) -> NDArray[Any]:
        """What `privileged=true` sends to the policy."""
        return np.ravel(self.state())

    def expert(self) -> Action:
        """Optional: a scripted solution's next action, through the public channels only."""
        raise NotImplementedError

    @classmethod
    def has_expert(cls) -> bool:
        return cls.expert is not Environment.expert

    def sweep(self) -> Iterable[Action]:
        """Optional: give fixed actions that cover the workspace, for `--policy sweep`.

        They are collected before the scene is set. The last is repeated until the episode ends.
        """
        raise NotImplementedError

    @classmethod
    def has_sweep(cls) -> bool:
        return cls.sweep is not Environment.sweep

    def random_action(self, rng: np.random.Generator) -> Action:
        """Draw the next action of `--policy random`, without looking at the scene.

        Override it where a uniform sample of the spec stands no chance, as with text.
        """
        return self.spec.action.sample(rng)

    @classmethod
    def has_random_action(cls) -> bool:
        return cls.random_action is not Environment.random_action

    def footage(self) -> Footage:
        """Optional, where one action runs for long: what `kinitro replay` shows of the episode."""
        raise NotImplementedError

    @classmethod
    def has_footage(cls) -> bool:
        return cls.footage is not Environment.footage

    def landmarks(self) -> list[Landmark]:
        """Optional: where some things in view are now. At least one should be off centre."""
        return []

    def parameters(self) -> dict[str, NDArray[Any]]:
        """Optional: masses, frictions and the like, which no episode may pass on to the next."""
        return {}

    def close(self) -> None:
        """Release whatever the garbage collector would not."""
