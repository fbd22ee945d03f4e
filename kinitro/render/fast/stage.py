"""What the cameras of one frame share: the scene, the lights and the fragments to be shadowed."""

import numpy as np

from kinitro.render.fast import footprints, fragments, raster, shadows
from kinitro.render.fast.coverage import Target
from kinitro.render.fast.fragments import Fragments, Tally, new_fragments, reserve
from kinitro.render.fast.lights import Lights
from kinitro.render.fast.lookups import darken, new_lookups, sort_lookups
from kinitro.render.fast.palette import new_palette
from kinitro.render.fast.parts import MOVING, Scene
from kinitro.render.fast.shading import shade


class Stage:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.found = new_fragments(0, shadows=0)
        self.pending = new_fragments(0, shadows=0)
        """Shaded, and waiting for shadows. All cameras share it, so one pass serves them all."""
        self.end = 0
        self.version = 0
        """Changes whenever a saved backdrop would be out of date."""
        self._unshadowed = new_fragments(0, shadows=0)
        self._tally = Tally(counts=np.zeros(scene.count, np.int32))
        self._palette = new_palette(0)
        self._lookups = new_lookups(0)
        self._footprints = footprints.new_footprints(0)

    def set_lights(self, lights: Lights) -> None:
        self.lights = lights
        if lights.shadows != self.pending.shadows:
            self.pending = new_fragments(0, lights.shadows)
            self._palette = new_palette(lights.shadows)
            self._footprints = footprints.new_footprints(lights.shadows)

    def mark_footprints(self) -> None:
        footprints.mark_footprints(self.scene, self.lights, self._footprints)

    def revisit(self, saved: Fragments) -> None:
        """Queues those of a backdrop's fragments that a moving part may shadow."""
        reserve(self.pending, self.end, self.end + saved.capacity)
        self.end = footprints.revisit(self.lights, self._footprints, saved, self.pending, self.end)

    def _shade(self, target: Target, shaded: Fragments, start: int, end: int) -> None:
        shade(self.scene, target.viewpoint, self.lights, self._palette, shaded, start, end)

    def _draw(self, target: Target, layers: int, shaded: Fragments, start: int) -> int:
        raster.draw_opaque(self.scene, target, layers)
        count = fragments.collect(target.canvas, self.found, layers == MOVING)
        if count:
            reserve(shaded, start, start + count)
            fragments.group_by_part(self.scene, self.found, count, shaded, start, self._tally)
            self._shade(target, shaded, start, start + count)
        return start + count

    def draw(self, target: Target, layers: int) -> None:
        """Draws opaque parts and queues their fragments."""
        self.end = self._draw(target, layers, self.pending, self.end)

    def draw_unshadowed(self, target: Target, layers: int) -> None:
        count = self._draw(target, layers, self._unshadowed, 0)
        fragments.paint(target.canvas, self._unshadowed, 0, count)

    def cast_shadows(self, layers: int) -> None:
        if len(self._lookups.x) < self.end:
            self._lookups = new_lookups(self.pending.capacity)
        lights, lookups = self.lights, self._lookups
        for shadow in range(lights.shadows):
            if count := sort_lookups(lights, shadow, self.pending, self.end, lookups):
                shadows.cast_shadows(self.scene, layers, lights, shadow, lookups)
                darken(lookups, count, self.pending)

    def shade_transparent(self, target: Target) -> int:
        """Leaves the transparent fragments in `found`, ready to blend, and returns how many."""
        count = raster.list_transparent(self.scene, target)
        if count > self.found.capacity:
            reserve(self.found, 0, count)
            raster.list_transparent(self.scene, target)
        self._shade(target, self.found, 0, count)
        return count
