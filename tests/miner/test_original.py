"""The original Kinitro's requests, `RobotPolicy` class and flags."""

import signal

import httpx
import numpy as np
import pytest

from kinitro.miner import Action, Observation
from kinitro.miner.mock import MOCK
from kinitro.miner.original import functions_of
from kinitro.runs.store import Run
from tests.miner.tools import kit, move, seek, seen
from tests.support.commands import kinitro, printed_url, running

ROBOT_POLICY = """
from rl_interface import Action


class RobotPolicy:
    def __init__(self):
        self.stride = None

    def is_loaded(self):
        return True

    async def reset(self, task_config):
        self.stride = {"toy/reach": 0.5}[task_config["env_id"]]
        return "an id of its own"

    async def act(self, observation):
        return Action(continuous={"move": [min(observation.get_proprio("offset")[0], self.stride)]})

    async def cleanup(self):
        print("cleaned up")
"""


def begin(http, **task_config):
    http.post("/reset", json={"task_config": task_config}).raise_for_status()


def action(http, obs=None):
    return http.post("/act", json={"obs": obs or {}}).raise_for_status().json()["action"]


@pytest.mark.parametrize(
    "config", [{}, {"env_id": "metaworld/reach-v3", "seed": 4}, {"seed": None, "task_id": 9}]
)
def test_a_reset_with_no_spec_and_an_act_with_no_id_get_an_action(config):
    with kit(MOCK) as server:
        begin(server.http, **config)
        channels = action(server.http, seen(1))["continuous"]
    assert {name: len(values) for name, values in channels.items()} == {"ee_twist": 6, "gripper": 1}


def test_such_a_caller_gets_any_channels_and_a_chunk_one_action_at_a_time():
    with kit(act=lambda _, episode: [move(episode.step + 0.5), move(-1)]) as server:
        begin(server.http)
        moves = [action(server.http)["continuous"]["move"] for _ in range(3)]
        begin(server.http)
        moves.append(action(server.http)["continuous"]["move"])
    assert moves == [[0.5], [-1], [2.5], [0.5]]
    with kit(act=lambda *_: move(np.nan)) as server:
        begin(server.http)
        assert "finite" in server.act(None).json()["detail"]


def test_an_act_with_no_id_never_joins_an_episode_that_has_a_spec():
    with kit(act=seek, concurrency=2) as server:
        server.reset()
        assert server.act(None).status_code == 404


@pytest.mark.parametrize(
    "result",
    [
        Action(continuous={"ee_twist": [0, 1, 2, 3, 4, 5], "gripper": [6]}),
        {"continuous": {"ee_twist": np.arange(6), "gripper": [6]}},
        np.arange(7),
        list(range(7)),
    ],
)
def test_a_robot_policy_is_given_and_may_return_what_it_always_could(result):
    given = []

    class RobotPolicy:
        async def reset(self, task_config):
            given.append(task_config)

        async def act(self, observation):
            given.append(observation)
            return result

        def is_loaded(self):
            return bool(given)

    image = np.arange(6, dtype=np.uint8).reshape(1, 2, 3)
    sent = Observation(rgb={"eye": image}, proprio={"b": [2], "a": [1]}).to_payload()
    with kit(**functions_of(RobotPolicy())) as server:
        health = server.http.get("/health").json()
        begin(server.http, env_id="a/b", seed=3, task_id=7)
        reply = action(server.http, sent)
    assert (health["model_loaded"], health["concurrency"]) == (False, 1)
    assert reply["continuous"] == {"ee_twist": [0, 1, 2, 3, 4, 5], "gripper": [6]}
    config, obs = given
    assert config == {"env_id": "a/b", "env_name": "a", "task_name": "b", "seed": 3, "task_id": 7}
    assert obs.to_payload() == sent
    assert obs.rgb["eye"]["shape"] == [1, 2, 3]
    assert obs.get_image("eye").tolist() == obs.images["eye"].tolist() == image.tolist()
    assert (obs.proprio_array().tolist(), obs.proprio_array().dtype) == ([1, 2], np.float32)
    assert obs.get_image("absent") is obs.get_depth("eye") is obs.get_proprio("absent") is None


def test_a_robot_policys_file_plays_and_cleans_up(tmp_path, toy):
    (tmp_path / "policy.py").write_text(ROBOT_POLICY)
    with running("miner", "serve", tmp_path, "--port", 0) as process:
        assert toy.evaluate(0, base_url=printed_url(process))["success"]
        process.send_signal(signal.SIGTERM)
        assert (process.wait(60), process.stdout.read()) == (0, "cleaned up\n")


@pytest.mark.parametrize(
    ("flag", "moves"), [("--random-actions", True), ("--no-random-actions", False)]
)
def test_the_mock_takes_its_flag(flag, moves):
    with (
        running("miner", "mock", "--port", 0, flag) as process,
        httpx.Client(base_url=printed_url(process), trust_env=False) as http,
    ):
        begin(http, env_id="metaworld/reach-v3")
        assert any(action(http)["continuous"]["ee_twist"]) == moves


def test_env_test_plays_random_actions_and_records_only_on_request(project):
    assert "toy/reach" in kinitro("env", "test", "toy/reach", "--max-steps", 2).stdout
    assert [path.name for path in project.iterdir()] == ["environments"]
    kinitro("env", "test", "toy/reach", "--episodes", 2, "-s", 3, "-r", "kept", "--save-images")
    assert Run(project / "kept").scored == len(list(project.glob("kept/videos/*.mp4"))) == 2
