"""What MuJoCo families share: camera options, the state, and the check for instability."""

import itertools
import logging
import math
import re
from collections.abc import Collection
from typing import Annotated, Any, TypeVar

import mujoco
import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from kinitro.render.cameras import CameraRig, RendererName
from kinitro.worker.contract import Environment, Landmark, Options

# MuJoCo would print its warnings, and write MUJOCO_LOG.TXT into the working folder.
mujoco.set_mju_user_warning(logging.getLogger("kinitro.mujoco").warning)


def _names(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


def _width_and_height(value: Any) -> Any:
    if not isinstance(value, int | str):
        return value
    if not (sides := re.fullmatch(r"\s*(\d+)\s*(?:[xX]\s*(\d+)\s*)?", str(value))):
        raise ValueError("expected a size like 224 or 320x240")
    return sides[1], sides[2] or sides[1]


_Side = Annotated[int, Field(ge=8, le=2048)]
CameraNames = Annotated[
    tuple[str, ...],
    Field(max_length=64, fail_fast=True, description="Names, separated by commas."),
    BeforeValidator(_names),
]
ImageSize = Annotated[
    tuple[_Side, _Side],
    BeforeValidator(_width_and_height),
    Field(description="Pixels: 224 for a square, or 320x240 for width and height."),
]


class MujocoOptions(Options):
    renderer: RendererName = Field(default="fast", description="`gl` is MuJoCo's own.")
    cameras: CameraNames = ()
    image_size: ImageSize = (84, 84)
    depth: bool = Field(default=False, description="Add a depth image for each camera.")
    randomize: bool = Field(default=False, description="Vary the world, from the seed.")


MujocoOptionsT = TypeVar("MujocoOptionsT", bound=MujocoOptions)
_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS | mujoco.mjtState.mjSTATE_USER
_DRAWN_GROUPS = np.array([1, 1, 1, 0, 0, 0], np.uint8)
_RAY_SPREAD = np.linspace(-0.83, 0.9, 9)
_BULKY = ("mesh_", "tex_", "bvh_")


class MujocoEnvironment(Environment[MujocoOptionsT]):
    """Call `attach` with the model in `__init__`; then `cameras` takes the pictures."""

    options_type = MujocoOptions
    model: mujoco.MjModel
    data: mujoco.MjData
    cameras: CameraRig

    def attach(
        self, model: mujoco.MjModel, data: mujoco.MjData, upside_down: Collection[str] = ()
    ) -> None:
        """Adopt a model. A family that builds one for each episode calls this in `reset`."""
        if hasattr(self, "cameras"):
            self.cameras.close()
        options = self.options
        self.model, self.data = model, data
        self.cameras = CameraRig(
            model, options.cameras, options.image_size, options.renderer, options.depth, upside_down
        )
        self._warnings = data.warning.number
        self._state_size = mujoco.mj_stateSize(model, int(_STATE))

    def start_cameras(self) -> None:
        if self.options.cameras:
            self.cameras.start()

    def state(self) -> NDArray[np.float64]:
        """Raises if MuJoCo has given up, which it does by silently resetting or dropping data."""
        counts = self._warnings.tolist()
        if any(counts):
            names = [mujoco.mjtWarning(kind).name for kind, count in enumerate(counts) if count]
            raise FloatingPointError(f"the simulation is unstable: {', '.join(names)}")
        state = np.empty(self._state_size)
        mujoco.mj_getState(self.model, self.data, state, int(_STATE))
        return state

    def parameters(self) -> dict[str, NDArray[Any]]:
        """The model's arrays and physics options, less meshes and textures."""
        return {
            name: np.asarray(value)
            for owner in (self.model, self.model.opt)
            for name in dir(owner)
            if not name.startswith(("_", *_BULKY))
            and isinstance(value := getattr(owner, name), np.ndarray | float)
        }

    def landmarks(self) -> list[Landmark]:
        """Where rays from each camera meet the scene, by MuJoCo's own geometry."""
        model, posed = self.model, mujoco.MjData(self.model)
        for name in ("qpos", "mocap_pos", "mocap_quat"):
            getattr(posed, name)[:] = getattr(self.data, name)
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(model, posed)
        near, far = model.stat.extent * np.array([model.vis.map.znear, model.vis.map.zfar])
        found = []
        for name in self.options.cameras:
            camera = model.camera(name).id
            origin, axes = posed.cam_xpos[camera], posed.cam_xmat[camera].reshape(3, 3)
            half_view = math.tan(math.radians(model.cam_fovy[camera]) / 2)
            # A camera inside its own body sees out of it.
            carrier = int(model.cam_bodyid[camera]) or -1
            for x, y in itertools.product(half_view * _RAY_SPREAD, repeat=2):
                ray, geom = axes @ [x, y, -1], np.zeros(1, np.int32)
                depth = mujoco.mj_ray(model, posed, origin, ray, _DRAWN_GROUPS, 1, carrier, geom)
                if near < depth < far:
                    found.append(Landmark(origin + depth * ray, camera=name))
        return found

    def close(self) -> None:
        if hasattr(self, "cameras"):  # A family that attaches in `reset` may not have yet.
            self.cameras.close()
