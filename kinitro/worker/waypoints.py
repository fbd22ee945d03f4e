"""Open-loop actions for an arm, from which a family builds its `sweep`."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kinitro.rl_interface import Action, ActionKeys


class Waypoint(NamedTuple):
    x: float
    y: float
    z: float
    gripper: float
    """The gripper's command on the way here."""
    least_steps: int = 1
    """To go slowly, or to wait in one place."""


def follow(waypoints: Iterable[Waypoint], start: ArrayLike, metres: float) -> Iterator[Action]:
    """Yield `ee_twist` and `gripper` actions that move the hand in straight lines.

    Args:
        waypoints: Where to go, in the twist's frame.
        start: Where the hand is assumed to begin. Its real position is never read.
        metres: How far a twist of 1 moves the hand in one step.
    """
    position = np.asarray(start, float)
    for waypoint in waypoints:
        goal = np.array(waypoint[:3])
        shift = (goal - position) / metres
        # Rounded first, or a floating-point excess would cost a step.
        steps = max(math.ceil(round(np.abs(shift).max(), 6)), waypoint.least_steps)
        for _ in range(steps):
            twist = [*(shift / steps).tolist(), 0.0, 0.0, 0.0]
            yield Action(
                continuous={ActionKeys.EE_TWIST: twist, ActionKeys.GRIPPER: [waypoint.gripper]}
            )
        position = goal
