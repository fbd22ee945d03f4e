import metaworld
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from kinitro.errors import EnvironmentFault, UsageError
from kinitro.rl_interface import Action
from kinitro.worker.episode import Episode, play
from kinitro.worker.policies.local import Expert, Idle, Random
from tests.support.families import load_family, open_env, start
from tests.support.metaworld_tools import FOLDER, TASKS, direct_expert_episode

pytestmark = pytest.mark.filterwarnings("ignore:Constant")


def act(x=0, y=0, z=0, gripper=0, angular=0):
    return Action(continuous={"ee_twist": [x, y, z, *[angular] * 3], "gripper": [gripper]})


def played(env, policy, seed, steps=500):
    episode = Episode(env, start(env, seed, steps).limits, images=False)
    play(episode, policy, seed)
    return episode


def test_all_fifty_tasks_are_listed_with_a_prompt_of_their_own():
    prompts = load_family(FOLDER).PROMPTS
    assert sorted(TASKS) == sorted(metaworld.ALL_V3_ENVIRONMENTS) == sorted(prompts)
    assert len(set(prompts.values())) == 50


def assert_equals_a_direct_loop(task, seeds, privileged):
    env = open_env(FOLDER, task, privileged=privileged)
    played(env, Random(0), 99, steps=20)  # Some history, which must not matter.
    for seed in seeds:
        first, steps = direct_expert_episode(task, seed)
        episode = start(env, seed)
        if privileged:
            assert episode.observe().extra["state"] == first.tolist()
        for state, reward, success in steps:
            assert not episode.finished
            step = episode.step(episode.expert())
            assert (step.reward, step.success) == (reward, success)
            if privileged:
                assert episode.observe().extra["state"] == state.tolist()
        assert episode.finished


@pytest.mark.parametrize("task", TASKS[::5])
def test_the_expert_through_our_loop_equals_a_direct_loop(task):
    assert_equals_a_direct_loop(task, [2**62 + 5], privileged=True)


@pytest.mark.parametrize("task", ["pick-place-v3", "stick-pull-v3"])
def test_hiding_the_state_changes_no_reward(task):
    assert_equals_a_direct_loop(task, [1], privileged=False)


@pytest.mark.proof
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("privileged", [True, False])
def test_the_expert_equals_a_direct_loop_on_many_seeds(task, privileged):
    assert_equals_a_direct_loop(task, range(5), privileged)


def test_each_seed_draws_its_own_goal_and_global_random_state_is_left_alone():
    env = open_env(FOLDER, "reach-v3", privileged=True)
    np.random.seed(1)
    before = np.random.get_state()[1].copy()
    goals = [tuple(start(env, seed).observe().extra["state"][-3:]) for seed in range(50)]
    assert len(set(goals)) == 50
    assert (np.random.get_state()[1] == before).all()


def test_randomised_physics_starts_from_nominal_values_and_keeps_the_goal():
    stock = open_env(FOLDER, "push-v3", privileged=True)
    varied = open_env(FOLDER, "push-v3", privileged=True, randomize=True)
    first = played(varied, Expert(), 3).trajectory_sha256
    for seed in range(20):
        start(varied, seed)
    assert played(varied, Expert(), 3).trajectory_sha256 == first
    assert played(stock, Expert(), 3).trajectory_sha256 != first
    assert (varied.privileged_state()[-3:-1] == stock.privileged_state()[-3:-1]).all()
    ratio = varied.model.geom_friction[:, 0] / stock.model.geom_friction[:, 0]
    assert 0.8 <= ratio.min() < ratio.max() <= 1.2


def test_an_idle_policy_fails_and_the_angular_part_has_no_effect():
    env = open_env(FOLDER, "reach-v3")
    idle = played(env, Idle(), 0)
    assert (idle.score, len(idle.actions)) == (0, 500)
    poses = []
    for angular in (0, 1):
        start(env, 0).step(act(x=1, angular=angular))
        poses.append(env.state())
    assert (poses[0] == poses[1]).all()


def test_proprioception_is_the_hands_true_motion():
    episode = start(open_env(FOLDER, "reach-v3"), 0)
    assert episode.observe().get_proprio("gripper") < 0.05
    for _ in range(20):
        before = episode.observe()
        episode.step(act(x=1, z=0.5, gripper=1))
    after = episode.observe()
    assert set(after.extra) == {"task_prompt"}
    assert after.get_proprio("gripper") > 0.6
    velocity = (after.get_proprio("ee_pos") - before.get_proprio("ee_pos")) * 80
    np.testing.assert_allclose(velocity, [0.8, 0, 0.4], atol=0.06)
    np.testing.assert_allclose(after.get_proprio("ee_vel_lin"), velocity, atol=0.15)
    turned = [Rotation.from_quat(each.get_proprio("ee_quat")) for each in (before, after)]
    spin = (turned[1] * turned[0].inv()).as_rotvec() * 80
    np.testing.assert_allclose(after.get_proprio("ee_vel_ang"), spin, atol=0.15)
    hand = episode.env.data.body("hand").xmat.reshape(3, 3)
    np.testing.assert_allclose(turned[1].as_matrix(), hand, atol=1e-9)


def project(observation, camera, point):
    local = np.linalg.solve(observation.cam_extrinsics[camera], [*point, 1])[:3]
    column, row, depth = np.array(observation.cam_intrinsics[camera]) @ local
    return np.array([column / depth, row / depth]), depth


@pytest.mark.parametrize("renderer", ["fast", "gl"])
def test_the_goal_marker_is_drawn_where_the_matrices_put_the_goal(renderer):
    cameras = "corner,corner2,corner3,topview"
    env = open_env(
        FOLDER, "reach-v3", renderer=renderer, cameras=cameras, image_size="320x240", depth=True
    )
    episode = start(env, 4, images=True)
    goal = env.privileged_state()[-3:]
    observation = episode.observe()
    env.model.site("goal").rgba[3] = 0
    without_marker = episode.observe()
    env.close()
    for camera, image in observation.rgb.items():
        assert image.shape == (240, 320, 3)
        nearer = without_marker.depth[camera] - observation.depth[camera] > 0.01
        rows, columns = np.nonzero(nearer)
        pixel, depth = project(observation, camera, goal)
        np.testing.assert_allclose([columns.mean(), rows.mean()], pixel, atol=0.75)
        column, row = np.round(pixel).astype(int)
        assert observation.depth[camera][row, column] == pytest.approx(depth - 0.02, abs=0.005)
        assert image[row, column, 0] > 2 * image[row, column, 1]
        pose = np.array(observation.cam_extrinsics[camera])
        assert np.linalg.det(pose) == pytest.approx(1), "mirrored"
        assert pose[2, 1] <= 0, "upside down"


@pytest.mark.parametrize("task", ["reach-v3", "assembly-v3", "sweep-v3", "window-close-v3"])
def test_the_drawn_goal_is_the_scored_goal_from_the_first_frame(task):
    env = open_env(FOLDER, task)
    for seed in range(5):
        episode = start(env, seed)
        for _ in range(2):
            marker = env._simulation._env._target_site_config[0][0]
            drawn = env._simulation.as_drawn().site(marker).xpos
            np.testing.assert_array_equal(drawn, env.privileged_state()[-3:])
            episode.step(act())


def test_nothing_is_rendered_unless_somebody_looks_and_looking_changes_nothing():
    env = open_env(FOLDER, "door-open-v3")
    blind = played(env, Expert(), 2, steps=10)
    blind.observe()
    assert env.cameras._renderer is None
    watched = start(env, 2, 10, images=True)
    while not watched.finished:
        assert {name: rgb.shape for name, rgb in watched.observe().rgb.items()} == {
            "corner": (84, 84, 3),
            "corner2": (84, 84, 3),
        }
        watched.step(watched.expert())
    assert watched.trajectory_sha256 == blind.trajectory_sha256


def test_an_unknown_camera_is_an_error():
    with pytest.raises(UsageError, match="Did you mean 'corner'"):
        open_env(FOLDER, "reach-v3", cameras="cornr")


def test_mujocos_silent_reset_counts_as_a_crash(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = open_env(FOLDER, "reach-v3")
    episode = start(env, 0)
    env.data.qvel[:] = 10 * mujoco.mjMAXVAL
    with pytest.raises(EnvironmentFault, match="unstable: mjWARN_BADQVEL"):
        episode.step(act())
    assert not list(tmp_path.iterdir())
    assert played(env, Expert(), 0).score == 1
