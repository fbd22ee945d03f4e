"""Any family as a `gymnasium.Env`. Import it under `kinitro env python FAMILY`."""

import copy
import importlib
import os
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from kinitro.errors import InvalidAction, UsageError
from kinitro.metadata import STAGED_METADATA_VARIABLE, StagedFamily, read_json_file
from kinitro.rl_interface import Action
from kinitro.spec import ActionSpec, Channel
from kinitro.worker.actor import Actor
from kinitro.worker.contract import Step
from kinitro.worker.episode import Episode, Limits, visible_spec
from kinitro.worker.workbench import staged_family

Arrays = dict[str, Any]


def make(env_id: str | None = None, **arguments: Any) -> "FamilyEnv":
    """Open an id, by default the family's first. Other keywords are `FamilyEnv`'s, or options."""
    family = _this_family()
    spec = EnvSpec(
        "kinitro/Family",
        FamilyEnv,
        nondeterministic=family.metadata.replay != "exact",
        order_enforce=False,
        disable_env_checker=True,
    )
    # Through the spec, since `gymnasium.make` would take some keywords for its own wrappers.
    spec.kwargs = {"env_id": env_id, **arguments}
    return cast(FamilyEnv, gymnasium.make(spec).unwrapped)


def held_reward(step: Step, earlier: Sequence[float], max_repeatable: float | None) -> float:
    """Choose what each remaining step pays if `step` ends the task. Zero ends the episode too.

    To a learner, a terminated episode is worth zero from then on. That would punish a success
    that cuts off positive rewards, and reward a failure that cuts off negative ones. Paying step
    by step, and not in one sum, keeps the order under any discount, bootstrapping or clipping.
    """
    if step.success:
        if max_repeatable is not None:
            return max(0.0, max_repeatable)
        return max(float(step.reward), *earlier) if max(earlier, default=0) > 0 else 0.0
    if step.done and not step.truncated:
        return min(0.0, min(earlier, default=float(step.reward)))
    return 0.0


class FamilyEnv(gymnasium.Env[Arrays, Any]):
    """The episodes of `kinitro eval`: `reset(seed=s)` starts the scene whose seed is `s`.

    An observation maps each proprio channel, `rgb_<camera>` and `depth_<camera>` to an array,
    and with `privileged=True` also `state`. The instruction and the matrices are in `info`.

    Where ending early would make success pay less, the last observation is held until the horizon.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}  # noqa: RUF012 (Gymnasium's own)

    def __init__(
        self,
        env_id: str | None = None,
        images: bool = True,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        family = _this_family()
        actor_type = importlib.import_module("env").Actor
        if not issubclass(actor_type, Actor):
            raise UsageError(f"{family.family} has a hand-written Actor, and no steps to open")
        self._actor: Actor = actor_type(family)
        self.env_id = self._actor._checked_id(env_id)
        self.simulator = self._actor._open(
            self.env_id, self._actor._checked_options(options), False
        )
        spec = self.simulator.spec
        can_render = bool(spec.observation.cameras)
        if render_mode not in (None, "rgb_array") or (render_mode and not can_render):
            raise UsageError(f"{self.env_id} cannot render as {render_mode!r}")
        self.render_mode = render_mode
        self.metadata = {"render_modes": ["rgb_array"] * can_render, "render_fps": spec.control_hz}
        self._images = images
        self._limits = Limits.of(family.metadata)
        self._episode: Episode | None = None
        self._actions = _ActionCodec(spec.action)
        self.action_space = self._actions.space
        self.observation_space = self._observation_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        if options:
            raise UsageError("options are given to make(), not to reset()")
        super().reset(seed=seed)
        self._episode = Episode(self.simulator, self._limits, self._images)
        self._rewards: list[float] = []
        self._held_reward, self._ended = 0.0, False
        self._episode.reset(int(self.np_random.integers(2**63)) if seed is None else seed)
        return self._observe(self._episode)

    def step(self, action: Any) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        """Take a member of `action_space`, or an `Action`."""
        episode = self._under_way()
        if self._ended:
            raise gymnasium.error.ResetNeeded("the episode has ended; call reset()")
        chosen = action if isinstance(action, Action) else self._actions.decode(action)
        if episode.finished:
            episode.spec.action.admit(chosen)
            reward = self._held_reward
        else:
            reward = self._advance(episode, chosen)
        self._rewards.append(reward)
        last, horizon = episode.last, self._limits.max_timesteps
        stopped = bool(last.success or last.done) and not self._held_reward
        terminated = (stopped and bool(last.success or not last.truncated)) or horizon == 1
        self._ended = stopped or len(self._rewards) == horizon
        observation, info = copy.deepcopy(self._seen) if episode.finished else self._seen
        info |= {"is_success": bool(last.success), "score": episode.score}
        info |= {"metrics": episode.metrics}
        return observation, reward, terminated, self._ended and not terminated, info

    def _advance(self, episode: Episode, action: Action) -> float:
        step = episode.step(action)
        self._seen = self._observe(episode)
        self._held_reward = held_reward(step, self._rewards, self.simulator.max_repeatable_reward)
        reward = float(step.reward)
        return max(reward, self._held_reward) if self._held_reward > 0 else reward

    def expert(self) -> Any:
        """The scripted expert's next action, as a member of `action_space`."""
        if not self.simulator.has_expert():
            raise UsageError(f"{self.env_id} has no expert")
        episode = self._under_way()
        if episode.finished:  # An expert need not know what to do in a finished scene.
            return self._actions.encode(Action.model_validate(episode.actions[-1]))
        return self._actions.encode(episode.expert())

    def render(self) -> Any:
        """The first camera's picture."""
        if self.render_mode is None:
            return None
        return next(iter(self._under_way().env.observe(True).rgb.values()))

    def close(self) -> None:
        self._actor._close()

    def _under_way(self) -> Episode:
        if self._episode is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self._episode

    def _observation_space(self) -> spaces.Dict:
        seen = visible_spec(self.simulator, self._images).observation
        parts: dict[str, spaces.Space[Any]] = {
            name: _box([channel], np.float64) for name, channel in seen.proprio.items()
        }
        for name, camera in seen.cameras.items():
            parts[f"rgb_{name}"] = spaces.Box(0, 255, camera.shape, np.uint8)
            if camera.depth:
                parts[f"depth_{name}"] = spaces.Box(0, np.inf, camera.shape[:2], np.float32)
        if self.simulator.options.privileged:
            self.simulator.reset(0)
            shape = self.simulator.privileged_state().shape
            parts["state"] = spaces.Box(-np.inf, np.inf, shape, np.float64)
        if not parts:
            # Gymnasium has no empty observation, and all that this family sends is in `info`.
            parts["step"] = spaces.Box(0, self._limits.max_timesteps, (1,), np.int64)
        return spaces.Dict(parts)

    def _observe(self, episode: Episode) -> tuple[Arrays, dict[str, Any]]:
        seen = episode.observe()
        arrays: Arrays = {name: np.array(values) for name, values in seen.proprio.items()}
        arrays |= {f"rgb_{name}": image for name, image in seen.rgb.items()}
        arrays |= {f"depth_{name}": image for name, image in seen.depth.items()}
        if self.simulator.options.privileged:
            arrays["state"] = np.array(seen.extra.pop("state"), np.float64)
        info = copy.deepcopy(seen.extra)
        for kind in ("cam_intrinsics", "cam_extrinsics"):
            info[kind] = {name: np.array(matrix) for name, matrix in getattr(seen, kind).items()}
        return arrays or {"step": np.array([len(episode.actions)])}, info


class _ActionCodec:
    """Learners want a plain space: one `Box` if all is continuous, or the only channel's own."""

    def __init__(self, spec: ActionSpec) -> None:
        self._spec = spec
        self._flat = not (spec.discrete or spec.extra)
        parts: dict[str, spaces.Space[Any]] = {
            **{name: _box([channel], np.float32) for name, channel in spec.continuous.items()},
            **{name: spaces.Discrete(len(each.labels)) for name, each in spec.discrete.items()},
            **{
                name: spaces.Text(text.max_length, min_length=0, charset=string.printable)
                for name, text in spec.extra.items()
            },
        }
        self._only = next(iter(parts)) if len(parts) == 1 else None
        self.space: spaces.Space[Any] = spaces.Dict(parts)
        if self._flat:
            self.space = _box(list(spec.continuous.values()), np.float32)
        elif self._only:
            self.space = parts[self._only]

    def decode(self, action: Any) -> Action:
        spec = self._spec
        try:
            if self._flat:
                schema = {name: channel.shape[0] for name, channel in spec.continuous.items()}
                return Action.from_array(action, schema)
            kinds: dict[str, dict[str, Any]] = {"continuous": {}, "discrete": {}, "extra": {}}
            for name, value in ({self._only: action} if self._only else action).items():
                kind = next((each for each in kinds if name in getattr(spec, each)), "continuous")
                kinds[kind][name] = value if kind == "extra" else np.asarray(value).tolist()
            return Action.model_validate(kinds)
        except (ValueError, AttributeError) as error:
            raise InvalidAction(f"expected a member of {self.space}: {error}") from error

    def encode(self, action: Action) -> Any:
        idle = self._spec.idle()
        parts: dict[str, Any] = {
            name: np.array(values, np.float32)
            for name, values in (idle.continuous | action.continuous).items()
        }
        if self._flat:
            return np.concatenate(list(parts.values()))
        parts |= idle.discrete | action.discrete | idle.extra | action.extra
        return parts[self._only] if self._only else parts


def _box(channels: list[Channel], dtype: type[np.floating[Any]]) -> spaces.Box:
    bounds: NDArray[Any] = np.hstack([channel.bounds for channel in channels], dtype=dtype)
    return spaces.Box(bounds[0], bounds[1], dtype=dtype)


def _this_family() -> StagedFamily:
    named = os.environ.get(STAGED_METADATA_VARIABLE)
    return read_json_file(Path(named), StagedFamily) if named else staged_family()
