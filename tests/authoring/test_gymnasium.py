import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from kinitro.errors import EnvironmentFault, InvalidAction, UsageError
from kinitro.host.authoring.folders import TEMPLATE
from kinitro.worker import Options
from kinitro.worker.gym_env import GymEnvironment
from kinitro.worker.training import make
from tests.authoring.editing import edited_template
from tests.golden import FOLDERS
from tests.support.commands import ROOT, kinitro
from tests.support.families import start

pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|normalized)")


def wrapped(factory):
    class Wrapped(GymEnvironment):
        def make(self):
            return factory()

        def succeeded(self, reward, terminated, info):
            return False

    return Wrapped("task", Options())


@pytest.mark.parametrize("name", ["Pendulum-v1", "CartPole-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_a_wrapped_environment_plays_as_gymnasium_plays_it(name):
    env, theirs = wrapped(lambda: gymnasium.make(name)), gymnasium.make(name)
    episode, rng = start(env, seed=2**62 + 1), np.random.default_rng(0)
    expected, _ = theirs.reset(seed=2**62 + 1)
    while not episode.finished:
        assert episode.observe().proprio_array().tolist() == np.ravel(expected).tolist()
        action = env.spec.action.sample(rng)
        step = episode.step(action)
        plain = action.discrete["action"] if action.discrete else action.get_continuous("action")
        plain = plain if action.discrete else plain.astype(np.float32)
        expected, reward, terminated, truncated, _ = theirs.step(plain)
        assert (step.reward, step.done) == (reward, terminated or truncated)


class Everything(gymnasium.Env):
    observation_space = spaces.Dict(
        eye=spaces.Box(0, 255, (4, 6, 3), np.uint8),
        arm=spaces.Dict(pose=spaces.Box(-1, np.inf, (2, 2)), touch=spaces.MultiBinary(2)),
        sign=spaces.Text(5),
    )
    action_space = spaces.Dict(
        gear=spaces.Discrete(3, start=-1),
        keys=spaces.MultiDiscrete([2, 5]),
        pair=spaces.Tuple([spaces.Box(-1, 1, (2, 2)), spaces.Text(4, min_length=0)]),
    )
    render_mode = "rgb_array"

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.taken = action
        return self.observation_space.sample(), 0, False, False, {"is_success": np.True_}

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


def test_nested_spaces_become_channels_and_cameras():
    env = wrapped(Everything)
    episode = start(env, 0, images=True)
    seen = episode.observe()
    assert ({*seen.proprio}, {*seen.rgb}, {*seen.extra}) == (
        {"arm_pose", "arm_touch"},
        {"eye", "render"},
        {"sign"},
    )
    action = env.spec.action.idle()
    action.discrete["keys_1"] = 4
    episode.step(action)
    assert (env.gym.taken["gear"], env.gym.taken["keys"].tolist()) == (-1, [0, 4])


def test_random_text_is_drawn_from_its_space():
    env, rng = wrapped(Everything), np.random.default_rng(0)
    texts = {env.random_action(rng).extra["pair_1"] for _ in range(20)}
    assert len(texts) > 10
    assert all(text in Everything.action_space["pair"][1] for text in texts)


def test_success_is_read_from_info_and_never_guessed():
    class Plain(GymEnvironment):
        def make(self):
            return gymnasium.make(self.task) if self.task else Everything()

    known, unknown = Plain("", Options()), Plain("CartPole-v1", Options())
    assert start(known, 0).step(known.spec.action.idle()).success is True
    with pytest.raises(EnvironmentFault, match="write succeeded"):
        start(unknown, 0).step(unknown.spec.action.idle())


def test_an_opened_family_plays_the_episode_that_evaluate_does(enter):
    result = enter(TEMPLATE, "myenv").evaluate(
        5, env_id="myenv/park", policy="random", record=True
    )["extra"]
    env = make("myenv/park", images=False, privileged=True)
    observation, _ = env.reset(seed=5)
    assert set(observation) == {"base_pos", "base_vel", "state"}
    steps = [env.step(action["continuous"]["thrust"]) for action in result["actions"]]
    assert sum(step[1] for step in steps) == result["total_reward"]
    assert steps[-1][2:4] == (False, True)
    assert steps[-1][4]["metrics"] == result["metrics"]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])
    env.reset()
    with pytest.raises(InvalidAction, match="needs 2 values"):
        env.step([0])
    with pytest.raises(UsageError, match="Did you mean 'image_size'"):
        make(image_sise=3)


@pytest.mark.parametrize(
    ("channels", "space"),
    [
        ('discrete={"go": Choice(labels=["no", "yes"])}', spaces.Discrete),
        ('extra={"plan": Text(max_length=9)}', spaces.Text),
        ('continuous={"thrust": THRUST}, extra={"plan": Text(max_length=9)}', spaces.Dict),
    ],
)
def test_one_shot_families_with_other_channels_pass_the_checker(enter, tmp_path, channels, space):
    edits = [
        ("import ActionSpec,", "import Choice, Text, ActionSpec,"),
        ('continuous={"thrust": THRUST}', channels),
        ('action.get_continuous("thrust")', "1"),
        ('Action(continuous={"thrust": thrust.tolist()})', "self.spec.action.idle()"),
    ]
    enter(edited_template(tmp_path, edits, {"max_timesteps": 1}))
    env = make()
    assert isinstance(env.action_space, space)
    check_env(env)
    env.reset()
    assert env.expert() in env.action_space


@pytest.mark.proof
@pytest.mark.parametrize("family", FOLDERS)
def test_every_family_passes_gymnasiums_checker(family):
    program = (
        "from gymnasium.utils.env_checker import check_env\n"
        "from kinitro.worker.training import make\n"
        "check_env(make()); print('sound')"
    )
    done = kinitro("env", "python", FOLDERS[family], "-c", program, cwd=ROOT / "tests")
    assert done.stdout.split()[-1] == "sound"
