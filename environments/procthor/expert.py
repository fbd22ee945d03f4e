"""Follows the planned route, brings the target into view and aims at it."""

import math

import numpy as np
from agent import ACTIONS, CONTROL_HZ, MAX_SPEED, PITCH_RANGE, VERBS, Lens, Pose, wrapped
from house import Array
from tasks import Leg
from world import World

from kinitro.rl_interface import Action, ActionKeys

_WALKING_PITCH = -math.radians(20)
_FACING = math.radians(40)
_ARRIVED, _AIMED = 1e-3, 0.02
_MARGIN = 0.12
"""A target this near the image's edge, as a share of its side, is not yet in view."""
_HELD_CORNER = 0.6
"""What is held hides the image to the right of this share and below it."""
_LEAST_DEPTH = 1e-3


def next_action(world: World, leg: Leg) -> Action:
    pose, action = world.pose, ACTIONS.idle()
    cell = leg.route.waypoint(pose.ground)
    # It aims at every step, or a learner would see only one or two aims in an episode.
    *_, stop = leg.route.cells_from(cell)
    point = world.locate(leg.targets[stop])
    aim = action.continuous["aim"] = _aim(world.lens, pose, point)
    offset = leg.route.floor.points[cell] - pose.ground
    distance = float(np.linalg.norm(offset))
    if distance > _ARRIVED:
        heading = math.atan2(offset[1], offset[0])
        # It walks where it looks, so that its episodes are fit to learn from.
        facing = abs(wrapped(heading - pose.heading)) < _FACING
        x, y = pose.ground + offset * min(1, MAX_SPEED / CONTROL_HZ / distance) * facing
        wanted = Pose(x, y, heading, _WALKING_PITCH)
    elif closer := _towards_view(pose, point, aim, holding=leg.verb == "place"):
        wanted = closer
    else:
        action.discrete["interact"] = 1 + VERBS.index(leg.verb)
        return action
    action.continuous[ActionKeys.BASE_VEL] = [float(rate) for rate in pose.rates_to(wanted)]
    action.continuous["look"] = [(wanted.pitch - pose.pitch) * CONTROL_HZ]
    return action


def _aim(lens: Lens, pose: Pose, point: Array) -> list[float]:
    """Find the point in the image, or the edge on its side if it is out of view."""
    forward = pose.camera_axes[:, 2]
    behind = max(0.0, _LEAST_DEPTH - float((point - pose.eye) @ forward))
    return ACTIONS.continuous["aim"].clip(lens.aim(pose, point + behind * forward))


def _towards_view(pose: Pose, point: Array, aim: list[float], holding: bool) -> Pose | None:
    """Turn or tilt only until the point is in view. Centring it would make every aim the same."""
    east, north, up = point - pose.eye
    heading = math.atan2(north, east)
    pitch = float(np.clip(math.atan2(up, math.hypot(east, north)), *PITCH_RANGE))
    off_side, off_end = (not _MARGIN < share < 1 - _MARGIN for share in aim)
    hidden = holding and min(aim) > _HELD_CORNER
    turn = abs(wrapped(heading - pose.heading))
    if (off_side or turn > math.pi / 2) and turn > _AIMED:
        return pose._replace(heading=heading)
    if (off_end or hidden) and abs(pitch - pose.pitch) > _AIMED:
        return pose._replace(pitch=pitch)
    return None
