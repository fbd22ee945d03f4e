"""A model's cameras as a policy gets them: upright pictures with matrices that match."""

import math
from collections.abc import Collection, Sequence
from typing import Any, Literal

import mujoco
import numpy as np
from numpy.typing import NDArray

from kinitro.errors import UsageError, nearest
from kinitro.render.base import Renderer, unsupported_mujoco
from kinitro.rl_interface import Observation
from kinitro.spec import Camera

RendererName = Literal["fast", "gl"]


def renderer_type(name: RendererName) -> type[Renderer]:
    """Imported on use: one needs LLVM and the other OpenGL."""
    if name == "gl":
        from kinitro.render.gl import GlRenderer

        return GlRenderer
    from kinitro.render.fast import FastRenderer

    return FastRenderer


class CameraRig:
    """`upside_down` names the cameras whose pictures need a half turn."""

    def __init__(
        self,
        model: mujoco.MjModel,
        names: Sequence[str],
        size: tuple[int, int],
        renderer: RendererName = "fast",
        depth: bool = False,
        upside_down: Collection[str] = (),
    ) -> None:
        if names and not hasattr(model, "cam_orthographic"):
            raise unsupported_mujoco()
        known = {model.camera(index).name: index for index in range(model.ncam)}
        for name in names:
            if name not in known:
                raise UsageError(f"there is no camera {name!r}. {nearest(name, known)}")
            if model.cam_orthographic[known[name]]:
                raise UsageError(f"camera {name!r} is orthographic, so it has no pinhole matrix")
        self._model = model
        self._ids = {name: known[name] for name in names}
        self._width, self._height = size
        self._depth = depth
        self._turned = set(upside_down)
        self._renderer_name: RendererName = renderer
        self._renderer: Renderer | None = None

    @property
    def spec(self) -> dict[str, Camera]:
        camera = Camera(shape=(self._height, self._width, 3), depth=self._depth)
        return dict.fromkeys(self._ids, camera)

    def start(self) -> Renderer:
        if self._renderer is None:
            self._renderer = renderer_type(self._renderer_name)(
                self._model, self._width, self._height, self._depth
            )
        return self._renderer

    def photograph(self, data: mujoco.MjData, observation: Observation) -> None:
        """Add every camera's pictures and matrices to `observation`."""
        if not self._ids:
            return
        frames = self.start().render(data, list(self._ids.values()))
        for (name, camera), frame in zip(self._ids.items(), frames, strict=True):
            turned = name in self._turned
            observation.rgb[name] = _half_turn(frame.rgb) if turned else frame.rgb
            if frame.depth is not None:
                observation.depth[name] = _half_turn(frame.depth) if turned else frame.depth
            observation.cam_intrinsics[name] = self._intrinsics(camera, turned)
            observation.cam_extrinsics[name] = _extrinsics(data, camera, turned)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def _intrinsics(self, camera: int, turned: bool) -> list[list[float]]:
        width, height = self._width, self._height
        sensor_width, sensor_height = self._model.cam_sensorsize[camera].tolist()
        if sensor_height:
            focal_x, focal_y, shift_x, shift_y = self._model.cam_intrinsic[camera].tolist()
            scale_x, scale_y = width / sensor_width, height / sensor_height
            sign = 1 if turned else -1
            fx, fy = focal_x * scale_x, focal_y * scale_y
            dx, dy = sign * shift_x * scale_x, sign * shift_y * scale_y
        else:
            fx = fy = height / 2 / math.tan(math.radians(self._model.cam_fovy[camera]) / 2)
            dx = dy = 0.0
        return [[fx, 0.0, (width - 1) / 2 + dx], [0.0, fy, (height - 1) / 2 + dy], [0.0, 0.0, 1.0]]


def _extrinsics(data: mujoco.MjData, camera: int, turned: bool) -> list[list[float]]:
    # MuJoCo's cameras have y up and look along -z; ours have y down and look along +z.
    sign = -1.0 if turned else 1.0
    rows = data.cam_xmat[camera].reshape(3, 3).tolist()
    origin = data.cam_xpos[camera].tolist()
    pose = [[sign * x, -sign * y, -z, at] for (x, y, z), at in zip(rows, origin, strict=True)]
    return [*pose, [0.0, 0.0, 0.0, 1.0]]


def _half_turn(image: NDArray[Any]) -> NDArray[Any]:
    # Moving whole pixels is several times quicker than a strided copy of single bytes.
    pixels = np.ascontiguousarray(image).reshape(-1).view(f"V{image[0, 0].nbytes}")
    return pixels[::-1].copy().view(image.dtype).reshape(image.shape)
