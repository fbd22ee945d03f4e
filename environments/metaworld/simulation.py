"""One MetaWorld task, driven so that an episode depends on its seed and nothing before it."""

import warnings
from typing import Any

import metaworld
import mujoco
import numpy as np
from numpy.typing import NDArray
from shortcuts import with_shortcuts

# The experts warn whenever they ask for more than full speed, which is most of the time.
warnings.filterwarnings("ignore", "Constant.s. may be too high")

SETTLING_STEPS = 50
RANDOM_SCALE = (0.8, 1.2)
_ASSETS = ("mesh_", "tex_", "bvh_", "hfield_")


class Simulation:
    def __init__(self, task: str, whole_state: bool) -> None:
        env = self._env = with_shortcuts(metaworld.ALL_V3_ENVIRONMENTS[task], whole_state)()
        env._set_task_called = True
        env._partially_observable = False
        del env.sawyer_observation_space  # Cached while the goal was hidden.
        env.seeded_rand_vec = True
        self.model: mujoco.MjModel = env.model
        self.data: mujoco.MjData = env.data
        self.hand_start: NDArray[np.float64] = np.array(env.hand_init_pos, float)
        self.state: NDArray[np.float64] = np.zeros(39)
        self.layout: NDArray[np.float64] = np.zeros(0)
        self._drawn = mujoco.MjData(self.model)
        self._attributes = dict(vars(env))
        fields = (getattr(self.model, name) for name in dir(self.model) if _may_change(name))
        self._nominal = [
            (array, array.copy())
            for array in (*fields, *self._attributes.values())
            if isinstance(array, np.ndarray) and array.size and array.flags.writeable
        ]

    def reset(self, seed: int, randomize: bool) -> None:
        """Place things as `env.seed(seed); env.reset()` would, then start as `set_task` does.

        MetaWorld's reset builds the scene twice and keeps parts of the first. With a fresh draw
        for each, a dozen tasks would mix two layouts, so the draw is made first and then fixed.
        """
        env = self._env
        self._restore()
        env.np_random = np.random.default_rng(seed)
        env._freeze_rand_vec = False
        env.settling_steps = [1, 1]
        env.reset()
        self.layout = env._last_rand_vec.copy()
        self._restore()
        if randomize:
            self._randomize(np.random.default_rng([seed, 1]))
        env._last_rand_vec = self.layout.copy()
        # MetaWorld throws the first pass's arm away, so that one need not settle.
        env.settling_steps = [1, SETTLING_STEPS]
        self.state, _ = env.reset()

    def step(self, action: NDArray[np.float32]) -> tuple[float, bool]:
        self.state, reward, info = self._env.advance(action)
        return float(reward), bool(info["success"])

    def as_drawn(self) -> mujoco.MjData:
        """The present pose, with each goal marker on the goal that is scored.

        MetaWorld's own data is stale after a reset, and its forward pass undoes its markers.
        """
        drawn = self._drawn
        drawn.qpos = self.data.qpos
        drawn.mocap_pos = self.data.mocap_pos
        drawn.mocap_quat = self.data.mocap_quat
        mujoco.mj_kinematics(self.model, drawn)
        mujoco.mj_comPos(self.model, drawn)
        mujoco.mj_camlight(self.model, drawn)
        for name, position in self._env._target_site_config:
            drawn.site(name).xpos = position
        return drawn

    def _restore(self) -> None:
        """Undo all that resets and steps write: in the model, the data and the Python object."""
        attributes: dict[str, Any] = vars(self._env)
        attributes.clear()
        attributes.update(self._attributes)
        for array, nominal in self._nominal:
            array[...] = nominal
        mujoco.mj_resetData(self.model, self.data)
        mujoco.mj_forward(self.model, self.data)

    def _randomize(self, rng: np.random.Generator) -> None:
        model = self.model
        model.geom_friction[:, 0] *= rng.uniform(*RANDOM_SCALE, model.ngeom)
        model.dof_damping[:] *= rng.uniform(*RANDOM_SCALE, model.nv)
        mass_scale = rng.uniform(*RANDOM_SCALE, model.nbody)
        mass_scale[model.body_rootid == model.body_rootid[model.body("hand").id]] = 1
        model.body_mass[:] *= mass_scale
        model.body_inertia[:] *= mass_scale[:, None]


def _may_change(field: str) -> bool:
    return not field.startswith(("_", *_ASSETS))
