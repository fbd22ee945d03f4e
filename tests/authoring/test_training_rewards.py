"""In `make`, ending the task early never makes success the worse choice."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from kinitro.errors import InvalidAction, UsageError
from kinitro.worker.training import make
from tests.authoring.editing import edited_template
from tests.golden import FOLDERS
from tests.support.metaworld_tools import TASKS

pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|normalized|Constant)")
DISCOUNTS = (0.9, 0.99, 0.9999)


class Rollout:
    def __init__(self, env, choose, seed=0):
        env.reset(seed=seed)
        self.rewards, self.terminated, truncated = [], False, False
        while not (self.terminated or truncated):
            _, reward, self.terminated, truncated, self.info = env.step(choose(len(self.rewards)))
            self.rewards.append(reward)

    def value(self, discount):
        """Compute what a learner sees: after a truncation, it expects the last reward for ever."""
        weights = discount ** np.arange(len(self.rewards))
        tail = 0 if self.terminated else self.rewards[-1] * discount / (1 - discount)
        return weights @ self.rewards + weights[-1] * tail


def assert_pays_more(winner, loser):
    assert winner.info["is_success"] and not loser.info["is_success"]
    assert sum(winner.rewards) > sum(loser.rewards)
    assert all(winner.value(discount) > loser.value(discount) for discount in DISCOUNTS)


def test_reaching_the_goal_pays_more_than_stopping_just_short(enter):
    stored = enter(FOLDERS["metaworld"]).evaluate(0, policy="expert")["extra"]
    env, steps = make("metaworld/reach-v3", images=False), stored["timesteps"]
    expert = Rollout(env, lambda step: env.expert())

    def stop_short(step):
        state = env.simulator.privileged_state()
        return [*5 * (state[-3:] - (0, 0.06, 0) - state[:3]), 0, 0, 0, 0]

    short = Rollout(env, stop_short)
    assert sum(short.rewards) > 4000 > stored["total_reward"]
    assert_pays_more(expert, short)
    assert (len(expert.rewards), expert.terminated) == (500, False), "as in stock MetaWorld"
    assert sum(expert.rewards[:steps]) == pytest.approx(stored["total_reward"])


@pytest.mark.parametrize(
    "reward", ["-distance", "2 - distance", "0.3 - distance", "1", "-1", "distance < RADIUS"]
)
def test_success_never_pays_less_than_dawdling_whatever_the_sign(enter, tmp_path, reward):
    enter(edited_template(tmp_path, [("reward=-distance", f"reward={reward}")]))
    env = make("myenv/reach", images=False)
    puck = env.simulator

    def stop_short(step):
        return 4 * (puck.goal - (0, 0.1) - puck.position) - 3 * puck.velocity

    expert, short = Rollout(env, lambda step: env.expert()), Rollout(env, stop_short)
    assert expert.info["is_success"] and not short.info["is_success"]
    assert sum(expert.rewards) >= sum(short.rewards)
    assert all(expert.value(discount) >= short.value(discount) for discount in DISCOUNTS[1:])
    assert expert.terminated == (reward in ("-distance", "-1", "distance < RADIUS"))


def test_failing_at_once_does_not_escape_negative_rewards(enter, tmp_path):
    giving_up = "reward=-distance, done=action.continuous['thrust'] == [0, 0]"
    enter(edited_template(tmp_path, [("reward=-distance", giving_up)]))
    env = make("myenv/reach", images=False)
    assert_pays_more(Rollout(env, lambda step: env.expert()), Rollout(env, lambda step: [0, 0]))


def test_a_held_episode_keeps_gymnasiums_rules(enter, tmp_path):
    enter(edited_template(tmp_path, [("reward=-distance", "reward=1")]))
    env = make("myenv/reach")
    check_env(env)
    seen, info = env.reset(seed=0)
    while not info.get("is_success"):
        seen, *_, info = env.step(env.expert())
    picture = seen["rgb_front"].copy()
    seen["rgb_front"][:] = 0
    with pytest.raises(InvalidAction):
        env.step([np.nan, 0])
    truncated = False
    while not truncated:
        seen, _, terminated, truncated, info = env.step(env.action_space.sample())
        assert (seen["rgb_front"] == picture).all() and info["is_success"] and not terminated
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])


def test_a_wrapped_environments_own_time_limit_is_a_truncation(enter, tmp_path):
    folder = edited_template(tmp_path)
    (folder / "env.py").write_text(
        "import gymnasium\n"
        "from kinitro import worker\n"
        "from kinitro.worker.gym_env import GymEnvironment\n"
        "class Pole(GymEnvironment):\n"
        "    def make(self): return gymnasium.make('CartPole-v1', max_episode_steps=15)\n"
        "    def succeeded(self, reward, terminated, info): return False\n"
        "class Actor(worker.Actor): environment = Pole\n"
    )
    enter(folder)
    env = make()
    balanced, fallen = Rollout(env, lambda step: step % 2), Rollout(env, lambda step: 0)
    assert (len(balanced.rewards), balanced.terminated) == (15, False)
    assert len(fallen.rewards) < 15 and fallen.terminated


@pytest.mark.parametrize(("family", "most"), [("robomanip", 2), ("procthor", 1), ("maze", 1)])
def test_a_family_that_pays_once_still_terminates_on_success(enter, family, most):
    enter(FOLDERS[family])
    env = make(images=False)
    expert = Rollout(env, lambda step: env.expert())
    assert (expert.terminated, sum(expert.rewards)) == (True, most)


@pytest.mark.proof
@pytest.mark.parametrize("task", TASKS)
def test_no_step_of_metaworld_pays_more_than_a_held_success(enter, task):
    enter(FOLDERS["metaworld"])
    env = make(f"metaworld/{task}", images=False)
    env.action_space.seed(0)
    for choose in (lambda step: env.expert(), lambda step: env.action_space.sample()):
        assert max(Rollout(env, choose).rewards) <= env.simulator.max_repeatable_reward


def test_a_keyword_of_gymnasiums_own_wrappers_is_not_dropped_in_silence(enter):
    enter(FOLDERS["_template"])
    with pytest.raises(UsageError, match="no option 'max_episode_steps'"):
        make(max_episode_steps=5)
