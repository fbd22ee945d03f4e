"""A Panda arm at a table: pick, place, stack and slice what a prompt names."""

from collections.abc import Iterator

import mujoco
import numpy as np
from controller import ANGULAR_SPEED, CONTROL_HZ, LINEAR_SPEED, UNIT_STEP, Controller
from cutting import Cutter
from expert import expert_action
from meshes import Floats
from numpy.typing import NDArray
from panda import ARM, HOME, WIDEST
from referee import Referee
from room import Room, draw_room
from scenes import SLICING, TASKS, Scene, draw_scene
from situation import describe
from sweep import START, waypoints
from world import World, draw_physics

from kinitro import worker
from kinitro.rl_interface import Action, ActionKeys, Observation, ProprioKeys
from kinitro.spec import ActionSpec, Channel, ObservationSpec, Pose, Spec, UnitStep
from kinitro.worker.mujoco_env import CameraNames, MujocoEnvironment, MujocoOptions
from kinitro.worker.waypoints import follow

PROPRIO = {
    ProprioKeys.EE_POS: Channel(
        shape=(3,),
        unit="m",
        frame="world",
        description="The tool centre, between the fingertips. The world is the arm's base frame: "
        "x ahead, y to its left, z up from the table.",
    ),
    ProprioKeys.EE_QUAT: Channel(
        shape=(4,),
        frame="world",
        description="The hand's orientation, xyzw. Its z points out along the fingers, "
        "which close along its y.",
    ),
    ProprioKeys.EE_VEL_LIN: Channel(shape=(3,), unit="m/s", frame="world"),
    ProprioKeys.EE_VEL_ANG: Channel(shape=(3,), unit="rad/s", frame="world"),
    ProprioKeys.GRIPPER: Channel(shape=(1,), low=0, high=1, description="0 open, 1 closed."),
    ProprioKeys.JOINT_POS: Channel(shape=(len(ARM),), unit="rad"),
    ProprioKeys.JOINT_VEL: Channel(shape=(len(ARM),), unit="rad/s"),
    ProprioKeys.JOINT_TORQUE: Channel(
        shape=(len(ARM),), unit="N m", description="Beyond what holds up the arm's own weight."
    ),
}
ACTIONS = ActionSpec(
    continuous={
        ActionKeys.EE_TWIST: Channel(
            shape=(6,),
            low=-1,
            high=1,
            unit=f"{LINEAR_SPEED:g} m/s, {ANGULAR_SPEED:g} rad/s",
            frame="world",
            description=f"In one step, [0:3] moves ee_pos by {UNIT_STEP[0]:g} m a unit, and [3:6] "
            f"turns the hand about ee_pos by a rotation vector of {UNIT_STEP[3]:g} rad a unit, "
            "in the world's axes.",
            unit_step=UnitStep(metres=UNIT_STEP[0], radians=UNIT_STEP[3]),
        ),
        ActionKeys.GRIPPER: Channel(
            shape=(1,),
            low=0,
            high=1,
            description=f"The fingers' target: 0 is {WIDEST:g} m apart, and 1 is closed.",
        ),
    }
)
_START_SPREAD = 0.06


class RobomanipOptions(MujocoOptions):
    cameras: CameraNames = ("ego", "wrist")


class Robomanip(MujocoEnvironment[RobomanipOptions]):
    options_type = RobomanipOptions
    max_repeatable_reward = 0.0  # Each stage pays once.

    def __init__(self, task: str, options: RobomanipOptions) -> None:
        super().__init__(task, options)
        self.reset(0)
        self.spec = Spec(
            control_hz=CONTROL_HZ,
            observation=ObservationSpec(
                proprio=PROPRIO, cameras=self.cameras.spec, extra={"task_prompt": "What to do."}
            ),
            action=ACTIONS,
            base=Pose(),
        )

    def reset(self, seed: int) -> None:
        # Streams of their own, so that `randomize` changes only how a seed's episode looks.
        choice, layout, physics, looks = np.random.default_rng(seed).spawn(4)
        task = str(choice.choice(TASKS)) if self.task == "v0" else self.task.removesuffix("-v0")
        self.scene: Scene = draw_scene(layout, task)
        self.world = World(
            self.scene.items,
            draw_room(looks) if self.options.randomize else Room(),
            draw_physics(physics),
            HOME + physics.uniform(-_START_SPREAD, _START_SPREAD, len(ARM)),
        )
        self.controller = Controller(self.world)
        self.cutter = Cutter(self.world, self.scene.knife)
        self.referee = Referee(self.scene, self.world, self.cutter)
        self.attach(self.world.model, self.world.data)

    def step(self, action: Action) -> worker.Step:
        twist = np.array(action.continuous[ActionKeys.EE_TWIST])
        for _ in self.controller.drive(twist, action.continuous[ActionKeys.GRIPPER][0]):
            if self.scene.task in SLICING:
                self.cutter.follow()
        self.world.sense()
        if self.world.model is not self.model:
            self.attach(self.world.model, self.world.data)
        return self.referee.judge()

    def observe(self, images: bool) -> Observation:
        world, data, joints = self.world, self.data, len(ARM)
        w, x, y, z = data.xquat[world.hand].tolist()
        twist = np.empty(6)
        mujoco.mj_objectVelocity(self.model, data, mujoco.mjtObj.mjOBJ_XBODY, world.hand, twist, 0)
        observation = Observation(
            proprio={
                ProprioKeys.EE_POS: world.hand_position.tolist(),
                ProprioKeys.EE_QUAT: [x, y, z, w],
                ProprioKeys.EE_VEL_LIN: twist[3:].tolist(),
                ProprioKeys.EE_VEL_ANG: twist[:3].tolist(),
                ProprioKeys.GRIPPER: [min(max(1 - world.opening / WIDEST, 0.0), 1.0)],
                ProprioKeys.JOINT_POS: data.qpos[:joints].tolist(),
                ProprioKeys.JOINT_VEL: data.qvel[:joints].tolist(),
                ProprioKeys.JOINT_TORQUE: data.actuator_force[:joints].tolist(),
            },
            extra={"task_prompt": self.scene.prompt},
        )
        if images:
            self.cameras.photograph(data, observation)
        return observation

    def state(self) -> Floats:
        """It grows when a cut adds a body."""
        progress = self.cutter.progress, self.referee.steady
        return np.concatenate([super().state(), self.controller.target, progress])

    def situation(self) -> NDArray[np.void]:
        return describe(self.scene, self.world, self.cutter, self.referee)

    def privileged_state(self) -> Floats:
        return self.situation().view(np.float64)

    def expert(self) -> Action:
        return expert_action(self.privileged_state())

    def sweep(self) -> Iterator[Action]:
        return follow(waypoints(), START, UNIT_STEP[0])


class Actor(worker.Actor):
    environment = Robomanip
