"""Supports the original Kinitro: its `RobotPolicy` class, and its requests that have no spec."""

import inspect
import secrets
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from kinitro.miner.episodes import Episode
from kinitro.protocol import TaskConfig
from kinitro.rl_interface import Action, ActionKeys, Observation, decode_image
from kinitro.spec import ActionSpec, Channel, ObservationSpec, Spec

_LENGTHS = {ActionKeys.EE_TWIST: 6, ActionKeys.GRIPPER: 1}
ASSUMED_SPEC = Spec(
    control_hz=80,
    observation=ObservationSpec(),
    action=ActionSpec(
        continuous={
            ActionKeys.EE_TWIST: Channel(shape=(6,), low=-1, high=1),
            ActionKeys.GRIPPER: Channel(shape=(1,), low=0, high=1),
        }
    ),
)
"""MetaWorld's rate and action, for an episode whose caller sent no spec."""


class PartialTaskConfig(BaseModel):
    env_id: str | None = None
    env_name: str | None = Field(default=None, description="The family. Absent: from `env_id`.")
    task_name: str | None = Field(default=None, description="Absent: from `env_id`.")
    seed: int | None = Field(default=None, ge=0, description="Absent: a random one.")
    task_id: int | None = None

    def completed(self) -> TaskConfig:
        seed = secrets.randbits(31) if self.seed is None else self.seed
        given = self.model_dump(include={"env_name", "task_name"}, exclude_none=True)
        return TaskConfig.of(self.env_id or "", seed).model_copy(update=given)


class PartialResetRequest(BaseModel):
    """A `ResetRequest` as the kit takes it, with all optional that the original leaves out."""

    task_config: PartialTaskConfig
    spec: Spec | None = None


class OriginalObservation(BaseModel):
    """What a `RobotPolicy` expects: encoded images, float32, and None for an absent channel."""

    rgb: dict[str, dict[str, Any]]
    depth: dict[str, dict[str, Any]]
    proprio: dict[str, list[float]]
    cam_intrinsics: dict[str, list[list[float]]]
    cam_extrinsics: dict[str, list[list[float]]]
    extra: dict[str, Any]

    def get_image(self, camera: str) -> NDArray[Any] | None:
        return decode_image(self.rgb[camera]) if camera in self.rgb else None

    def get_depth(self, camera: str) -> NDArray[Any] | None:
        return decode_image(self.depth[camera]) if camera in self.depth else None

    @property
    def images(self) -> dict[str, NDArray[Any]]:
        return {camera: decode_image(image) for camera, image in self.rgb.items()}

    def get_proprio(self, key: str) -> NDArray[np.float32] | None:
        return self.proprio_array([key]) if key in self.proprio else None

    def proprio_array(self, keys: Iterable[str] | None = None) -> NDArray[np.float32]:
        order = sorted(self.proprio) if keys is None else keys
        return np.array([value for key in order for value in self.proprio.get(key, ())], np.float32)

    def to_payload(self, include_images: bool = True) -> dict[str, Any]:
        return self.model_dump() | ({} if include_images else {"rgb": {}, "depth": {}})


def functions_of(policy: Any) -> dict[str, Callable[..., Any]]:
    """Return the kit's functions for an instance of `RobotPolicy`, by their names."""

    async def reset(episode: Episode) -> None:
        names = ("env_id", "env_name", "task_name", "seed", "task_id")
        await _result(policy.reset({name: getattr(episode, name) for name in names}))

    async def act(obs: Observation, episode: Episode) -> Any:
        result = await _result(policy.act(OriginalObservation(**obs.to_payload())))
        if isinstance(result, Action):
            return result
        if isinstance(result, Mapping):
            return Action.model_validate(result)
        return Action.from_array(result, _LENGTHS)

    hooks = {"is_loaded": "is_loaded", "on_shutdown": "cleanup"}
    found = {ours: getattr(policy, name) for ours, name in hooks.items() if hasattr(policy, name)}
    return {"reset": reset, "act": act, **found}


async def _result(returned: Any) -> Any:
    return await returned if inspect.isawaitable(returned) else returned
