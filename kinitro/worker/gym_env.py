"""Makes a family out of a Gymnasium environment."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from kinitro.errors import UsageError
from kinitro.rl_interface import Action, Observation
from kinitro.spec import ActionSpec, Camera, Channel, Choice, ObservationSpec, Spec, Text
from kinitro.worker.contract import Environment, OptionsT, Step

Space = spaces.Space[Any]
RENDERED = "render"
"""The camera of an environment that was made with `render_mode="rgb_array"`."""


class GymEnvironment(Environment[OptionsT]):
    """Write `make`, and `succeeded` unless `info` has `success` or `is_success`.

    A plain space becomes the channel `observation` or `action`, and a `Dict` one for each key.
    """

    prompt: str | None = None
    """The instruction, if the policy is to have one."""
    observation: Any
    """Gymnasium's latest, as it gave it: for `succeeded` and `expert`."""

    @abstractmethod
    def make(self) -> gymnasium.Env[Any, Any]:
        """Usually `gymnasium.make(self.task)`."""

    def succeeded(self, reward: float, terminated: bool, info: dict[str, Any]) -> bool:
        for key in ("success", "is_success"):
            if key in info:
                return bool(info[key])
        raise NotImplementedError("info has no 'success' or 'is_success', so write succeeded()")

    def __init__(self, task: str, options: OptionsT) -> None:
        super().__init__(task, options)
        self.gym = self.make()
        self.reset(0)
        seen = {name: space for name, space, _ in self._observed()}
        cameras = {name: Camera(shape=each.shape) for name, each in seen.items() if _is_rgb(each)}
        if self.gym.render_mode == "rgb_array":
            cameras[RENDERED] = Camera(shape=self._render().shape)
        texts = {name: "Text." for name, each in seen.items() if isinstance(each, spaces.Text)}
        seconds = getattr(self.gym.unwrapped, "dt", None)
        self.spec = Spec(
            control_hz=1 / seconds if seconds else self.gym.metadata.get("render_fps", 1),
            observation=ObservationSpec(
                proprio={
                    name: _channel(space)
                    for name, space in seen.items()
                    if name not in cameras and name not in texts
                },
                cameras=cameras,
                extra=texts | ({"task_prompt": "What to do."} if self.prompt else {}),
            ),
            action=_action_spec(self.gym.action_space),
        )

    def reset(self, seed: int) -> None:
        self.observation, _ = self.gym.reset(seed=seed)

    def step(self, action: Action) -> Step:
        chosen = _gym_action("action", self.gym.action_space, action)
        self.observation, reward, terminated, truncated, info = self.gym.step(chosen)
        success = bool(self.succeeded(float(reward), bool(terminated), info))
        done = bool(terminated or truncated)
        return Step(float(reward), success, done, truncated=done and not terminated)

    def random_action(self, rng: np.random.Generator) -> Action:
        """Sample the spec, and draw any text from its space's own characters."""
        action = super().random_action(rng)
        for name, space, _ in _leaves("action", self.gym.action_space):
            if isinstance(space, spaces.Text):
                length = rng.integers(space.min_length, space.max_length, endpoint=True)
                action.extra[name] = "".join(rng.choice(sorted(space.character_set), length))
        return action

    def observe(self, images: bool) -> Observation:
        observation = Observation(extra={"task_prompt": self.prompt} if self.prompt else {})
        for name, space, value in self._observed():
            if isinstance(space, spaces.Text):
                observation.extra[name] = value
            elif not _is_rgb(space):
                observation.proprio[name] = _numbers(space, value).tolist()
            elif images:
                observation.rgb[name] = np.array(value, np.uint8)
        if images and self.gym.render_mode == "rgb_array":
            observation.rgb[RENDERED] = self._render()
        return observation

    def state(self) -> NDArray[np.float64]:
        """Gymnasium knows no state but the observation. Pixels count only if there is no other."""
        parts = [part for part in self._observed() if not _is_rgb(part[1])] or self._observed()
        return np.concatenate([_numbers(space, value) for _, space, value in parts])

    def close(self) -> None:
        self.gym.close()

    def _observed(self) -> Iterator[tuple[str, Space, Any]]:
        return _leaves("observation", self.gym.observation_space, self.observation)

    def _render(self) -> NDArray[np.uint8]:
        return np.array(self.gym.render(), np.uint8, order="C")


def _children(name: str, space: Space) -> dict[Any, tuple[str, Space]] | None:
    """By its key or position, the channel name and the space of each part."""
    prefix = "" if name in ("observation", "action") else f"{name}_"
    if isinstance(space, spaces.Dict):
        return {key: (f"{prefix}{key}", part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple) or (isinstance(space, spaces.MultiDiscrete) and space.shape):
        return {index: (f"{name}_{index}", space[index]) for index in range(len(space))}
    return None


def _leaves(name: str, space: Space, value: Any = None) -> Iterator[tuple[str, Space, Any]]:
    children = _children(name, space)
    if children is None:
        yield name, space, value
    for key, child in (children or {}).items():
        yield from _leaves(*child, None if value is None else value[key])


def _is_rgb(space: Space) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.shape[2:] == (3,)


def _numbers(space: Space, value: Any) -> NDArray[np.float64]:
    plain = isinstance(space, spaces.Box | spaces.Discrete)
    return np.array(value if plain else spaces.flatten(space, value), np.float64).ravel()


def _channel(space: Space) -> Channel:
    if isinstance(space, spaces.Discrete):
        return Channel(shape=(1,), low=int(space.start), high=int(space.start + space.n - 1))
    box = spaces.flatten_space(space)
    if not isinstance(box, spaces.Box):
        raise UsageError(
            f"the space {space} has no fixed size; wrap the environment to give it one"
        )
    low, high = (
        [float(each) if np.isfinite(each) else None for each in bound]
        for bound in (box.low, box.high)
    )
    return Channel(shape=box.shape, low=low, high=high)


def _action_spec(action_space: Space) -> ActionSpec:
    continuous, discrete, extra = {}, {}, {}
    for name, space, _ in _leaves("action", action_space):
        if isinstance(space, spaces.Discrete):
            discrete[name] = Choice(labels=[str(space.start + each) for each in range(space.n)])
        elif isinstance(space, spaces.Text):
            extra[name] = Text(max_length=space.max_length)
        elif isinstance(space, spaces.Box) and np.issubdtype(space.low.dtype, np.floating):
            continuous[name] = _channel(space)
        else:
            raise UsageError(
                f"the action space {space} has no channel here; "
                "wrap the environment to take floats, choices or text"
            )
    return ActionSpec(continuous=continuous, discrete=discrete, extra=extra)


def _gym_action(name: str, space: Space, action: Action) -> Any:
    if (children := _children(name, space)) is not None:
        parts = {key: _gym_action(*child, action) for key, child in children.items()}
        if isinstance(space, spaces.MultiDiscrete):
            return np.array(list(parts.values()), space.dtype)
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    if isinstance(space, spaces.Discrete):
        return int(space.start) + action.discrete[name]
    if isinstance(space, spaces.Text):
        return action.extra[name]
    return np.array(action.continuous[name], space.dtype).reshape(space.shape or ())
