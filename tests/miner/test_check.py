"""`kinitro miner check` finds each planted flaw, and blames nothing else."""

import itertools
import json
import random
import threading
import time

import pytest

from kinitro.host.policies import fitness
from kinitro.host.policies.entrants import Contender, Entrant
from kinitro.host.policies.fitness import Examination, Script
from kinitro.metadata import Deadlines
from kinitro.miner.mock import MOCK
from kinitro.protocol import TaskConfig
from kinitro.rl_interface import Observation
from tests.miner.tools import TOY_SPEC, actor_for, kit, move, seek
from tests.support.commands import TOY, free_port, kinitro
from tests.support.policies import PolicyServer

ROOMY = Deadlines(action=30, warmup=30)


def examine(url, deadlines=ROOMY, steps=3):
    """What is not ok, by the check's name."""
    scripts = [
        Script(
            TaskConfig.of("toy/reach", seed),
            [
                *map(
                    Observation.model_validate,
                    actor_for(TOY).sample_observations("toy/reach", seed, steps),
                )
            ],
        )
        for seed in (0, 1)
    ]
    findings = Examination(Contender(Entrant(url)).client, TOY_SPEC, deadlines, *scripts).findings()
    return {
        each.name: f"{each.status}: {each.message}"
        for each in findings
        if each.status in ("warn", "fail")
    }


def with_global(clears, concurrency):
    """Smooths what it sees, in one variable for all episodes."""
    last = [0.0]

    def reset(_):
        if clears:
            last[0] = 0.0

    def act(obs, _):
        before, last[0] = last[0], obs.proprio["offset"][0]
        return move(before / 10)

    return kit(reset=reset, act=act, concurrency=concurrency)


def test_sound_servers_pass():
    with kit(MOCK) as mock, PolicyServer() as bare, with_global(True, 1) as careful:
        assert [examine(each.url) for each in (mock, bare, careful)] == [{}, {}, {}]


def test_state_that_outlives_a_reset_is_found():
    with with_global(clears=False, concurrency=1) as server:
        assert list(examine(server.url)) == ["state after an episode"]


def test_state_that_episodes_share_is_found():
    with with_global(clears=True, concurrency=2) as server:
        [(name, verdict)] = examine(server.url).items()
    assert name == "state between episodes"
    assert verdict.startswith("fail: beside another episode, request 1 got move = ")


@pytest.mark.parametrize("source", [random.random, itertools.count(0, 0.001).__next__])
def test_unseeded_noise_and_an_endless_counter_do_not_repeat(source):
    with kit(act=lambda *_: move(source())) as server:
        [(name, verdict)] = examine(server.url).items()
    assert (name, verdict[:4]) == ("repeatability", "fail")


@pytest.mark.parametrize(
    ("values", "verdict"),
    [([0, 0], "fail: request 0: channel 'move': expected length 1"), ([7], "warn: values beyond")],
)
def test_actions_are_held_to_the_spec(values, verdict):
    with PolicyServer(lambda *_: {"action": {"continuous": {"move": values}}}) as server:
        [(name, found)] = examine(server.url).items()
    assert (name, found[: len(verdict)]) == ("channels", verdict)


def test_breaches_of_the_protocol_are_named():
    with (
        PolicyServer(concurrency=4) as no_ids,
        PolicyServer(lambda *_: b"<html>") as html,
        kit(act=seek, token="sesame") as guarded,
    ):
        assert "episode_id" in examine(no_ids.url)["protocol"]
        assert "Invalid JSON" in examine(html.url)["protocol"]
        assert "token is missing or wrong" in examine(guarded.url)["protocol"]
    assert list(examine(f"http://127.0.0.1:{free_port()}")) == ["protocol"]


def test_a_slow_action_and_a_slow_warm_up_are_told_apart():
    def slow_at(step):
        return lambda _, episode: time.sleep(0.06 * (episode.step == step)) or move(0)

    with kit(act=slow_at(1), concurrency=1) as server:
        found = examine(server.url, Deadlines(action=0.05, warmup=30), steps=2)
    assert list(found) == ["latency"]
    assert found["latency"].startswith("fail: median")
    with kit(act=lambda *_: move(0), reset=lambda _: time.sleep(0.06), concurrency=1) as server:
        found = examine(server.url, Deadlines(action=0.05, warmup=0.05), steps=1)
    assert found["latency"].startswith("fail: a reset or first action took")


def test_a_server_that_declares_more_than_it_can_serve_in_time_fails():
    device = threading.Lock()

    def act(_, episode):
        with device:
            time.sleep(0.04 * (episode.step == 1))
        return move(0)

    with kit(act=act, concurrency=64) as server:
        found = examine(server.url, Deadlines(action=0.1, warmup=30), steps=3)
    assert found["latency in a crowd"].startswith("fail: with 8 episodes at once")


def test_a_policy_with_history_and_chunks_is_sent_both_steps_and_history():
    calls = []

    def act(_, episode):
        calls.append((episode.step, len(episode.history)))
        return [move(0)] * 4

    with kit(act=act, history=3) as server:
        assert examine(server.url) == {}
    assert {*calls} == {(0, 3), (4, 3), (8, 3)}


def test_a_server_that_plays_a_repeat_again_fails():
    counter = itertools.count()

    def act(*_):
        return {"action": move(next(counter) / 100).model_dump()}

    with PolicyServer(act, health=lambda *_: {"accepts_repeats": True}) as server:
        assert "a repeated step got another answer" in examine(server.url)["protocol"]


def test_a_slow_policy_is_examined_on_fewer_observations(monkeypatch):
    monkeypatch.setattr(fitness, "EPISODE_SECONDS", 0.01)
    steps = set()
    with kit(
        act=lambda _, episode: steps.add(episode.step) or time.sleep(0.01) or move(0)
    ) as server:
        assert examine(server.url, Deadlines(), steps=12) == {}
    assert steps == {0, 1, 2}


def test_a_hung_action_is_not_given_the_warm_ups_time(monkeypatch):
    monkeypatch.setattr(fitness, "_GRACE_SECONDS", 1)
    monkeypatch.setattr(fitness, "DRAIN_SECONDS", 0)
    release = threading.Event()
    with kit(act=lambda _, episode: (episode.step and release.wait(60)) or move(0)) as server:
        found = examine(server.url, Deadlines(action=0.05))
        release.set()
    assert "1.05 s" in found["protocol"]


def test_the_command_reports_in_json_and_exits_with_1(toy_worker):
    with kit(act=lambda *_: move(random.random()), token="sesame", concurrency=2) as server:
        done = kinitro(
            *("miner", "check", server.url, "--env", "toy/reach", "--policy-token", "sesame"),
            *("--runtime", "url", "--url", toy_worker.url, "--action-timeout", 30, "--json"),
            status=1,
        )
    report = json.loads(done.stdout)
    assert not report["fit"]
    assert [check["status"] for check in report["checks"]] == [
        "ok",
        "ok",
        "fail",
        "skip",
        "skip",
        "ok",
        "ok",
    ]
