"""The path of `--policy sweep`: as many blind grasps across the table as an episode allows."""

from collections.abc import Iterator
from itertools import cycle

from referee import LIFT, STEADY_STEPS

from kinitro.worker.waypoints import Waypoint

START = (0.505, -0.01, 0.32)
"""The hand at the arm's home pose. Each scene starts a few centimetres from there."""
_ROWS = (0.42, 0.51, 0.6)
_COLUMNS = (-0.2, -0.1, 0.0, 0.1, 0.2)
_LOW, _HIGH = 0.0, LIFT + 0.05
_CLOSING_STEPS = 4


def waypoints() -> Iterator[Waypoint]:
    """At each point of a grid, go down, close, lift, and hold still for long enough to score."""
    for x, direction in zip(_ROWS, cycle((1, -1))):
        for y in _COLUMNS[::direction]:
            yield Waypoint(x, y, _HIGH, gripper=0)
            yield Waypoint(x, y, _LOW, gripper=0)
            yield Waypoint(x, y, _LOW, gripper=1, least_steps=_CLOSING_STEPS)
            yield Waypoint(x, y, _HIGH, gripper=1)
            yield Waypoint(x, y, _HIGH, gripper=1, least_steps=STEADY_STEPS + 3)
