"""One camera's buffers, and the order of the passes that fill them.

While the camera and the lights hold still, the settled parts are drawn once and saved as a
backdrop, and a frame draws only the moving parts and their shadows over it.
"""

import numpy as np
from numpy.typing import NDArray

from kinitro.render.base import Frame
from kinitro.render.fast import canvas, fragments, raster
from kinitro.render.fast.coverage import Target
from kinitro.render.fast.lens import Lens
from kinitro.render.fast.parts import EVERY_LAYER, MOVING, SETTLED
from kinitro.render.fast.stage import Stage
from kinitro.render.fast.view import (
    COLOUR,
    DEPTH,
    REFLECTION,
    View,
    aim,
    aim_reflection,
    sort_parts,
)


class Camera:
    """Draws `rows` of a picture. They count from its bottom, and start at a multiple of four."""

    def __init__(
        self, stage: Stage, size: tuple[int, int], rows: range, multisampled: bool, depth: bool
    ) -> None:
        self._stage, (self._width, self._height), self._rows = stage, size, rows
        self._order = np.arange(stage.scene.count, dtype=np.int32)
        pattern = canvas.MULTISAMPLED if multisampled else canvas.PIXEL_CENTRE
        self._colour = self._target(COLOUR, pattern)
        self._reflection = self._target(REFLECTION, pattern)
        self._depth = self._target(DEPTH, canvas.FOUR_PIXELS) if depth else None
        tiles = self._colour.canvas
        fragments.reserve(stage.found, 0, len(tiles.live.ids))
        self._image = canvas.Image(
            pixels=np.zeros((tiles.rows * 2, tiles.columns * 2, 3), np.uint8)
        )

        self._state: tuple[float, ...] = ()
        self._lights: object = None
        self._saved_key: tuple[int, int] | None = None
        self._saved = fragments.new_fragments(0, 0)
        self._mirror = self._transparent = 0
        self._reflects = False
        self._layers = EVERY_LAYER
        self._queued = 0, 0

    def _target(self, purpose: int, pattern: tuple[tuple[float, float], ...]) -> Target:
        bottom, top = self._rows.start - self._height / 2, self._rows.stop - self._height / 2
        lens = Lens(depth_row=(0, 0, 0, 1), half_width=self._width / 2, bottom=bottom, top=top)
        distances = np.zeros(len(self._order), np.float32)
        view = View(purpose=purpose, lens=lens, order=self._order, distances=distances)
        tiles = canvas.new_canvas(lens, pattern)
        return Target(viewpoint=view, canvas=tiles, found=self._stage.found)

    def prepare(self, state: tuple[float, ...]) -> None:
        """Aims the camera and readies its backdrop. Comes before any camera's `draw`."""
        stage, view = self._stage, self._colour.viewpoint
        steady = state == self._state and stage.lights is self._lights
        if not steady:
            for target in filter(None, (self._colour, self._depth)):
                aim(target.viewpoint, state, self._width, self._height)
            self._state, self._lights = state, stage.lights
        self._transparent = sort_parts(stage.scene, view)
        self._mirror = aim_reflection(stage.scene, view, self._reflection.viewpoint)
        if not steady or (self._has_mirror and stage.scene.layers[self._mirror] == MOVING):
            self._layers, self._saved_key = EVERY_LAYER, None
        elif self._saved_key != (stage.version, self._mirror):
            self._save_backdrop()
        else:
            for target in self._in_use():
                canvas.restore(target.canvas)

    @property
    def _has_mirror(self) -> bool:
        return self._mirror < self._stage.scene.count

    def _in_use(self) -> list[Target]:
        targets = self._colour, self._reflection if self._reflects else None, self._depth
        return [target for target in targets if target]

    def _save_backdrop(self) -> None:
        stage = self._stage
        stage.end, self._layers = 0, SETTLED
        self.draw()
        stage.cast_shadows(SETTLED)
        fragments.paint(self._colour.canvas, stage.pending, 0, stage.end)
        self._saved = fragments.copy_fragments(stage.pending, stage.end, stage.end)
        for target in self._in_use():
            canvas.save(target.canvas)
        self._layers, self._saved_key = MOVING, (stage.version, self._mirror)

    def draw(self) -> None:
        """Draws the opaque parts, leaving the colour fragments queued for shadows."""
        stage, layers, start = self._stage, self._layers, self._stage.end
        colour, reflection, afresh = self._colour, self._reflection, layers != MOVING
        if afresh:
            canvas.clear(colour.canvas, colour.viewpoint)
        else:
            stage.revisit(self._saved)
        stage.draw(colour, layers)
        self._queued = start, stage.end
        if afresh:
            self._reflects = self._has_mirror and bool(
                canvas.open_mirror(reflection.canvas, reflection.viewpoint, colour.canvas)
            )
        if self._reflects:
            stage.draw_unshadowed(reflection, layers)
        if self._depth:
            if afresh:
                canvas.clear(self._depth.canvas, self._depth.viewpoint)
            raster.draw_opaque(stage.scene, self._depth, layers)

    def finish(self) -> Frame:
        """Comes after the shadows are cast."""
        stage, colour, reflection = self._stage, self._colour.canvas, self._reflection.canvas
        fragments.paint(colour, stage.pending, *self._queued)
        if self._reflects and self._transparent:
            count = stage.shade_transparent(self._reflection)
            fragments.blend(stage.scene, reflection, stage.found, count)
        # Listing marks more tiles as touched, and those need their reflection too.
        count = stage.shade_transparent(self._colour) if self._transparent else 0
        if self._reflects:
            canvas.add_reflection(colour, reflection, self._mirror)
        if count:
            fragments.blend(stage.scene, colour, stage.found, count)
        canvas.resolve(colour, self._image)
        rgb = self._image.pixels[-len(self._rows) :, : self._width].copy()
        return Frame(rgb, self._metres(self._depth.canvas) if self._depth else None)

    def _metres(self, tiles: canvas.Canvas) -> NDArray[np.float32]:
        # Moving pairs of pixels halves the work.
        pairs = tiles.live.depth.view(np.uint64).reshape(tiles.rows, tiles.columns, 2, 2, 2)
        inverse = pairs.transpose(0, 2, 4, 1, 3).reshape(tiles.rows * 4, -1).view(np.float32)
        return np.reciprocal(inverse[len(self._rows) - 1 :: -1, : self._width])
