"""Differential inverse kinematics: turns a twist of the hand into targets for the joint servos."""

from collections.abc import Iterator

import mujoco
import numpy as np
from meshes import Floats
from panda import ARM, DAMPING, HOME, STIFFNESS, TOP_SPEED, WIDEST
from rotations import from_rotation_vector, turn_between
from world import TIMESTEP, World

CONTROL_HZ = 20
LINEAR_SPEED, ANGULAR_SPEED = 0.4, 1.0
"""Of a unit of `ee_twist`, in m/s and rad/s."""
UNIT_STEP = np.repeat([LINEAR_SPEED, ANGULAR_SPEED], 3) / CONTROL_HZ
"""Of a unit of `ee_twist` in one step, in metres and radians."""

_JOINTS = len(ARM)
_SUBSTEPS = round(1 / CONTROL_HZ / TIMESTEP)
_SHARES = np.arange(_SUBSTEPS)[:, None] / _SUBSTEPS
_LIMIT_MARGIN = 0.02
# The share of its distance from a limit that a joint may cover in a step, to brake in time.
_APPROACH = 0.3
# How far a blocked joint's target may stay ahead of it. More would wind up, and then lunge.
_LEASH = 0.08
# Against so many newtons, the hand's target leads it by at most so many metres.
_OBSTACLE, _PRESS = 10.0, 0.002
# Damping starts once the least singular value is under the first, and grows to the second.
_NEAR_SINGULAR, _MOST_DAMPING = 0.06, 0.12
_POSTURE_GAIN = 0.5
_METRES_A_RADIAN = 0.3
# How much worse it is to stray from the commanded direction than to fall short along it.
_STRAYING = 30
_STRAYING_ANY_WAY = _STRAYING * np.eye(3)


class Controller:
    def __init__(self, world: World) -> None:
        self._world = world
        self._model, self._posed = world.model, mujoco.MjData(world.model)
        self._hand = world.hand
        self._low, self._high = (
            self._model.jnt_range[:_JOINTS] + np.array([1, -1]) * _LIMIT_MARGIN
        ).T
        self._jacobian = np.zeros((6, self._model.nv))
        self.target: Floats = world.data.qpos[:_JOINTS].copy()

    def drive(self, twist: Floats, gripper: float) -> Iterator[None]:
        """Plays one control step, and yields after each step of the physics."""
        world = self._world
        joints = world.data.qpos[:_JOINTS]
        start = self.target.clip(joints - _LEASH, joints + _LEASH)
        motion, force = twist * UNIT_STEP, world.force_on_robot()
        if np.linalg.norm(force) > _OBSTACLE:
            ahead = self._pose(start)[0] + motion[:3] - world.hand_position
            if ahead @ force < 0 and (distance := np.linalg.norm(ahead)) > _PRESS:
                # At once: a planned retreat would lift the hand, and the next step would strike.
                motion[:3] -= ahead * (1 - _PRESS / distance)
                start, motion = start + self._solve(start, motion), np.zeros(6)
        move = self._solve(start, motion)
        self.target = start + move
        # The servos damp towards the planned speed, not towards rest.
        lead = DAMPING / STIFFNESS * move * CONTROL_HZ
        world.data.ctrl[_JOINTS:] = (1 - gripper) * WIDEST / 2
        for targets in start + move * _SHARES + lead:
            world.data.ctrl[:_JOINTS] = targets
            mujoco.mj_step(world.model, world.data)
            yield

    def _solve(self, start: Floats, motion: Floats) -> Floats:
        """The joint motion that moves the hand by `motion`, or as nearly as it calmly can."""
        position, axes = self._pose(start)
        goal = position + motion[:3], from_rotation_vector(motion[3:]) @ axes
        weights = _weights(motion)
        limits = np.array([self._low - start, self._high - start]) * _APPROACH
        # The elbow drifts back to its usual place, but only while the hand moves.
        move = _POSTURE_GAIN * np.linalg.norm(weights @ motion) * (HOME - start)
        move = self._least_squares(weights, motion, move, limits)
        move = _slowed(move)
        # A second pass takes out the error that the path's curvature leaves.
        position, axes = self._pose(start + move)
        left = np.concatenate([goal[0] - position, turn_between(axes, goal[1])])
        move = self._least_squares(weights, left + self._jacobian[:, :_JOINTS] @ move, move, limits)
        return _slowed(move)

    def _pose(self, joints: Floats) -> tuple[Floats, Floats]:
        """Also leaves the Jacobian there in `_jacobian`."""
        model, posed = self._model, self._posed
        posed.qpos[:_JOINTS] = joints
        mujoco.mj_kinematics(model, posed)
        mujoco.mj_comPos(model, posed)
        mujoco.mj_jacBody(model, posed, self._jacobian[:3], self._jacobian[3:], self._hand)
        return posed.xpos[self._hand].copy(), posed.xmat[self._hand].reshape(3, 3).copy()

    def _least_squares(
        self, weights: Floats, motion: Floats, move: Floats, limits: Floats
    ) -> Floats:
        """Corrects `move`. A joint stops at its limit, and the others make up for it."""
        jacobian, wanted = weights @ self._jacobian[:, :_JOINTS], weights @ motion
        free = np.ones(_JOINTS, bool)
        while True:
            left, values, right = np.linalg.svd(jacobian * free, full_matrices=False)
            damping = _MOST_DAMPING * np.maximum(0, 1 - values / _NEAR_SINGULAR)
            gains = values / (values**2 + damping**2)
            tried = move + free * (right.T @ (gains * (left.T @ (wanted - jacobian @ move))))
            allowed: Floats = tried.clip(limits[0], limits[1])
            stopped = free & (allowed != tried)
            if not stopped.any():
                return allowed
            free, move = free & ~stopped, np.where(stopped, allowed, move)


def _slowed(move: Floats) -> Floats:
    return move / max(1.0, float((np.abs(move) * CONTROL_HZ / TOP_SPEED).max()))


def _weights(motion: Floats) -> Floats:
    """Weighs errors so that a hand that cannot keep up slows down, and does not veer."""
    weights = np.zeros((6, 6))
    for part, scale in (np.s_[:3], 1), (np.s_[3:], _METRES_A_RADIAN):
        along = motion[part] / (np.linalg.norm(motion[part]) + 1e-12)
        weights[part, part] = scale * (
            _STRAYING_ANY_WAY - (_STRAYING - 1) * (along[:, None] * along)
        )
    return weights
