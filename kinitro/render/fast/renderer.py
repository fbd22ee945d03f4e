"""The `fast` renderer's public face."""

from collections.abc import Sequence

import mujoco
import numpy as np

from kinitro.render.base import Frame, RendererError
from kinitro.render.fast.camera import Camera
from kinitro.render.fast.lights import lights_key, read_lights
from kinitro.render.fast.parts import EVERY_LAYER, assign_layers
from kinitro.render.fast.scene import bind_data, build_scene, layout_key, read_scene
from kinitro.render.fast.stage import Stage
from kinitro.render.fast.support import check_size
from kinitro.render.fast.view import camera_state

KEPT_PIXELS = 1 << 21
"""Cameras keep their buffers between frames up to this many pixels in all: 1920x1080 and a bit."""
STRIP_ROWS = 128
"""Any others are drawn afresh, this many rows at a time."""


class FastRenderer:
    """Meshes' vertices and textures' pixels are read once, as `gl` reads them. Any other part of
    the model may be edited between calls."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int, depth: bool) -> None:
        check_size(width, height)
        self._model, self._width, self._height, self._depth = model, width, height, depth
        self._stage: Stage | None = self._build()

    def _build(self) -> Stage:
        stage = Stage(build_scene(self._model))
        self._layout_key = layout_key(self._model)
        self._lights_key: object = None
        self._data: mujoco.MjData | None = None
        self._cameras: dict[int, Camera] = {}
        self._frame = 0
        return stage

    def render(self, data: mujoco.MjData, cameras: Sequence[int]) -> list[Frame]:
        stage = self._follow(data)
        states = {index: camera_state(self._model, data, index) for index in cameras}
        # A frame that fails half way must leave no half-drawn buffers behind.
        kept, self._cameras = self._cameras, {}
        for index in states:
            if index not in kept and (len(kept) + 1) * self._width * self._height <= KEPT_PIXELS:
                kept[index] = self._new_camera(stage, range(self._height))
        ready = [index for index in states if index in kept]
        drawn = _draw(stage, {kept[index]: states[index] for index in ready})
        frames = dict(zip(ready, drawn, strict=True))
        for index in states.keys() - ready:
            frames[index] = self._draw_in_strips(stage, states[index])
        self._cameras = kept
        repeats = len(states) < len(cameras)
        return [_join([frames[index]]) if repeats else frames[index] for index in cameras]

    def _draw_in_strips(self, stage: Stage, state: tuple[float, ...]) -> Frame:
        rows, strips = range(self._height), []
        for start in reversed(rows[::STRIP_ROWS]):
            strips += _draw(stage, {self._new_camera(stage, rows[start:][:STRIP_ROWS]): state})
        return _join(strips)

    def _follow(self, data: mujoco.MjData) -> Stage:
        """Brings the stage up to date with the model and `data`."""
        model = self._model
        if self._stage is None:
            raise RendererError("the renderer is closed")
        if layout_key(model) != self._layout_key:
            self._stage = self._build()
        stage = self._stage
        if data is not self._data:
            bind_data(stage.scene, model, data)
            self._data = data
        if (key := lights_key(model, data)) != self._lights_key:
            stage.set_lights(read_lights(model, data))
            self._lights_key = key
        read_scene(stage.scene, model)
        stage.version += assign_layers(stage.scene, self._frame)
        self._frame += 1
        return stage

    def _new_camera(self, stage: Stage, rows: range) -> Camera:
        multisampled = self._model.vis.quality.offsamples > 0
        return Camera(stage, (self._width, self._height), rows, multisampled, self._depth)

    def close(self) -> None:
        self._stage, self._data, self._cameras = None, None, {}


def _draw(stage: Stage, states: dict[Camera, tuple[float, ...]]) -> list[Frame]:
    for camera, state in states.items():
        camera.prepare(state)
    stage.end = 0
    stage.mark_footprints()
    for camera in states:
        camera.draw()
    stage.cast_shadows(EVERY_LAYER)
    return [camera.finish() for camera in states]


def _join(strips: list[Frame]) -> Frame:
    """A new frame, from strips in order from the top."""
    depths = [strip.depth for strip in strips if strip.depth is not None]
    rgb = np.concatenate([strip.rgb for strip in strips])
    return Frame(rgb, np.concatenate(depths) if depths else None)
