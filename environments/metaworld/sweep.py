"""The paths of `--policy sweep`: zigzags through the space where the tasks put things."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from kinitro.worker.waypoints import Waypoint

_SPANS = {"x": (-0.18, 0.18), "y": (0.55, 0.9), "z": (0.35, 0.05)}
_STROKES = 11
_OVERHEAD = 0.4
_CLOSED = 1.0


class Zigzag(NamedTuple):
    """Strokes along one axis, spaced along a second, at a fixed level on the third."""

    along: str
    across: str
    level: float
    weave: float = 0.0
    """How far the strokes lie to either side of the level, in turn."""


_USUAL = Zigzag("y", "x", 0.05)
# The best of twelve zigzags, on the seeds 0 to 11, where that was not the usual one.
# The reach tasks weave, since their goals lie up to 5 cm either side of the level.
_BY_TASK = {
    "button-press-topdown-v3": Zigzag("z", "x", 0.85),
    "button-press-topdown-wall-v3": Zigzag("z", "x", 0.85),
    "coffee-button-v3": Zigzag("x", "y", 0.33),
    "coffee-push-v3": Zigzag("x", "y", 0.05),
    "faucet-close-v3": Zigzag("x", "y", 0.05),
    "handle-press-side-v3": Zigzag("z", "x", 0.7),
    "handle-press-v3": Zigzag("z", "x", 0.7),
    "peg-unplug-side-v3": Zigzag("x", "y", 0.05),
    "reach-v3": Zigzag("x", "z", 0.85, weave=0.025),
    "reach-wall-v3": Zigzag("x", "z", 0.85, weave=0.025),
    "window-close-v3": Zigzag("x", "y", 0.23),
    "window-open-v3": Zigzag("x", "y", 0.05),
}


def waypoints(task: str) -> Iterator[Waypoint]:
    """Come down on the zigzag's first corner from above, then follow it."""
    along, across, level, weave = _BY_TASK.get(task, _USUAL)
    corners = []
    for lane, direction in zip(np.linspace(*_SPANS[across], _STROKES), cycle((1, -1))):
        for end in _SPANS[along][::direction]:
            corner = dict.fromkeys("xyz", level - direction * weave) | {along: end, across: lane}
            corners.append(Waypoint(corner["x"], corner["y"], corner["z"], _CLOSED))
    yield corners[0]._replace(z=_OVERHEAD)
    yield from corners
