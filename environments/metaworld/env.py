"""MetaWorld's fifty v3 tasks."""

from collections.abc import Iterator
from typing import Any, Literal

import mujoco
import numpy as np
from metaworld.policies import ENV_POLICY_MAP
from numpy.typing import NDArray
from prompts import PROMPTS
from pydantic import Field, model_validator
from simulation import Simulation
from sweep import waypoints

from kinitro import worker
from kinitro.rl_interface import Action, ActionKeys, Observation, ProprioKeys
from kinitro.spec import ActionSpec, Channel, ObservationSpec, Pose, Spec, UnitStep
from kinitro.worker.mujoco_env import CameraNames, MujocoEnvironment, MujocoOptions
from kinitro.worker.waypoints import follow

UNIT_STEP = UnitStep(metres=0.01, radians=0)
UPSIDE_DOWN = ("corner", "corner2", "corner3", "corner4")
PROPRIO = {
    ProprioKeys.EE_POS: Channel(shape=(3,), unit="m", frame="world", description="The hand."),
    ProprioKeys.EE_QUAT: Channel(shape=(4,), frame="world", description="Its orientation, xyzw."),
    ProprioKeys.EE_VEL_LIN: Channel(shape=(3,), unit="m/s", frame="world"),
    ProprioKeys.EE_VEL_ANG: Channel(shape=(3,), unit="rad/s", frame="world"),
    ProprioKeys.GRIPPER: Channel(shape=(1,), low=0, high=1, description="0 open, 1 closed."),
}
LEROBOT_CAMERA = "corner2"
LEROBOT_CAMERA_POSITION = (0.75, 0.075, 0.7)
LEROBOT_PROPRIO = {
    "agent_pos": Channel(
        shape=(4,),
        frame="world",
        description="MetaWorld's raw values: the hand in metres, then the gripper with 1 open.",
    )
}
ACTIONS = ActionSpec(
    continuous={
        ActionKeys.EE_TWIST: Channel(
            shape=(6,),
            low=-1,
            high=1,
            unit="cm/step",
            frame="world",
            description="[0:3] moves the hand's target. [3:6], the angular part, has no effect.",
            unit_step=UNIT_STEP,
        ),
        ActionKeys.GRIPPER: Channel(shape=(1,), low=0, high=1, description="0 opens, 1 closes."),
    }
)


class MetaWorldOptions(MujocoOptions):
    cameras: CameraNames = ("corner", "corner2")
    preset: Literal["default", "lerobot"] = Field(
        default="default", description="`lerobot`: the view and state of LeRobot's checkpoints."
    )

    @model_validator(mode="before")
    @classmethod
    def _preset_defaults(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("preset") == "lerobot":
            return {"cameras": LEROBOT_CAMERA, "image_size": 480} | given
        return given


class MetaWorld(MujocoEnvironment[MetaWorldOptions]):
    options_type = MetaWorldOptions
    max_repeatable_reward = 10.0

    def __init__(self, task: str, options: MetaWorldOptions) -> None:
        super().__init__(task, options)
        self._simulation = Simulation(task, whole_state=options.privileged)
        self._expert = ENV_POLICY_MAP[task]()
        self.attach(self._simulation.model, self._simulation.data, UPSIDE_DOWN)
        self._hand = self.data.body("hand")
        self._hand_id = self._hand.id
        self._twist = np.empty(6)
        self._lerobot = options.preset == "lerobot"
        self.spec = Spec(
            control_hz=80,
            observation=ObservationSpec(
                proprio=LEROBOT_PROPRIO if self._lerobot else PROPRIO,
                cameras=self.cameras.spec,
                extra={"task_prompt": "What to do."},
            ),
            action=ACTIONS,
            base=Pose(),
        )

    def reset(self, seed: int) -> None:
        self._simulation.reset(seed, self.options.randomize)
        if self._lerobot:  # Each reset restores the model.
            self.model.camera(LEROBOT_CAMERA).pos = LEROBOT_CAMERA_POSITION

    def step(self, action: Action) -> worker.Step:
        x, y, z = action.continuous[ActionKeys.EE_TWIST][:3]
        grip = 2 * action.continuous[ActionKeys.GRIPPER][0] - 1
        reward, success = self._simulation.step(np.array([x, y, z, grip], np.float32))
        return worker.Step(reward, success)

    def observe(self, images: bool) -> Observation:
        observation = Observation(
            proprio=self._proprio(), extra={"task_prompt": PROMPTS[self.task]}
        )
        if images:
            self.cameras.photograph(self._simulation.as_drawn(), observation)
        return observation

    def _proprio(self) -> dict[str, list[float]]:
        if self._lerobot:
            return {"agent_pos": self._simulation.state[:4].tolist()}
        w, x, y, z = self._hand.xquat.tolist()
        mujoco.mj_objectVelocity(
            self.model, self.data, mujoco.mjtObj.mjOBJ_XBODY, self._hand_id, self._twist, 0
        )
        twist = self._twist.tolist()
        return {
            ProprioKeys.EE_POS: self._hand.xpos.tolist(),
            ProprioKeys.EE_QUAT: [x, y, z, w],
            ProprioKeys.EE_VEL_LIN: twist[3:],
            ProprioKeys.EE_VEL_ANG: twist[:3],
            ProprioKeys.GRIPPER: [1 - self._simulation.state.item(3)],
        }

    def state(self) -> NDArray[np.float64]:
        # Most tasks keep their goal and fixtures in the model, outside MuJoCo's own state.
        return np.concatenate((super().state(), self._simulation.layout))

    def privileged_state(self) -> NDArray[Any]:
        return self._simulation.state

    def expert(self) -> Action:
        # A copy, since some experts edit the array that they are given.
        x, y, z, grip = self._expert.get_action(self._simulation.state.copy()).tolist()
        return Action(
            continuous={
                ActionKeys.EE_TWIST: [x, y, z, 0.0, 0.0, 0.0],
                ActionKeys.GRIPPER: [(grip + 1) / 2],
            }
        )

    def sweep(self) -> Iterator[Action]:
        return follow(waypoints(self.task), self._simulation.hand_start, UNIT_STEP.metres)


class Actor(worker.Actor):
    environment = MetaWorld
