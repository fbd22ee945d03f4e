"""The kit's server, over real sockets."""

import asyncio
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest

from kinitro.miner import Action, Observation, episodes
from kinitro.miner.mock import MOCK
from kinitro.protocol import MAX_CHUNK_LENGTH, MSGPACK, TaskConfig
from kinitro.worker.policies.connection import Connection
from tests.miner.tools import TOY_SPEC, kit, move, seek
from tests.support.commands import eventually
from tests.support.policies import PolicyServer


def count(_, episode):
    episode.state += 1
    return move(episode.state)


async def count_async(obs, episode):
    await asyncio.sleep(0)
    return count(obs, episode)


async def start_async(_):
    return 0


class Memory:
    pass


@pytest.mark.parametrize(("reset", "act"), [(lambda _: 0, count), (start_async, count_async)])
def test_each_episode_counts_from_zero(reset, act):
    with kit(reset=reset, act=act, concurrency=2) as server:
        first = server.reset()
        assert [server.moved(first), server.moved(first)] == [1, 2]
        second = server.reset()
        assert [server.moved(each) for each in (second, first, second)] == [1, 3, 2]


def test_the_mock_follows_the_spec_and_its_seed():
    with kit(MOCK) as server:
        moves = [server.moved(server.reset(seed)) for seed in (1, 1, 2)]
    assert moves[0] == moves[1] != moves[2]
    assert all(-1 <= amount <= 1 for amount in moves)


def test_an_abandoned_episode_expires_and_its_state_is_freed():
    states = weakref.WeakSet()

    def reset(_):
        states.add(memory := Memory())
        return memory

    with kit(reset=reset, act=seek, expiry_seconds=0.05) as server:
        episode = server.reset()
        eventually(lambda: not states)
        reply = server.act(episode)
    assert (reply.status_code, "expired" in reply.text) == (404, True)


def test_an_episode_in_use_outlives_the_expiry(monkeypatch):
    store = episodes.Sessions(capacity=9, expiry=10)
    config = TaskConfig.of("a/b", 0)
    used, left = (episodes.Session(episodes.Episode(config, TOY_SPEC)) for _ in range(2))
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: now)})
    monkeypatch.setattr(episodes, "time", clock)
    now = 0
    store.add(used)
    store.add(left)
    now = 8
    store.use(used.episode.id)
    now = 16
    store.expire()
    assert (store.use(used.episode.id), store.use(left.episode.id)) == (used, None)


def test_a_worker_ends_its_episode_so_that_the_state_is_freed_at_once(toy):
    ids = []
    with kit(reset=lambda episode: ids.append(episode.id), act=seek) as server:
        assert toy.evaluate(0, base_url=server.url)["success"]
        assert server.act(*ids).status_code == 404


def test_by_default_a_reset_ends_the_episode_before():
    with kit(act=seek) as server:
        first, second = server.reset(), server.reset()
        assert [server.act(each).status_code for each in (first, second)] == [404, 200]


@pytest.mark.parametrize("style", ["plain", "blocking coroutine", "batch"])
def test_health_answers_during_slow_inference(style):
    entered, release = threading.Event(), threading.Event()

    def slow(obs, _):
        if obs.proprio["offset"] == [9]:
            entered.set()
            assert release.wait(60)
        return move(0)

    async def blocking(obs, episode):
        return slow(obs, episode)

    fields = {
        "plain": {"act": slow, "concurrency": 2},
        "blocking coroutine": {"act": blocking},
        "batch": {"act_batch": lambda *lists: [*map(slow, *lists)]},
    }
    with kit(**fields[style]) as server, ThreadPoolExecutor() as threads:
        waiting = threads.submit(server.moved, server.reset(), 9)
        assert entered.wait(60)
        assert server.http.get("/health").json()["model_loaded"]
        if style == "plain":
            assert server.moved(server.reset()) == 0
        assert not waiting.done()
        release.set()
        assert waiting.result() == 0


def test_a_token_guards_every_call_but_health(toy):
    with kit(act=seek, token="sesame") as server:
        assert server.http.get("/health").json()["authorized"] is False
        for path in ("/reset", "/act", "/end"):
            for headers in ({}, {"Authorization": "Bearer sesam"}, {"Authorization": b"\xe9"}):
                assert server.http.post(path, json={}, headers=headers).status_code == 401
        headers = {"Authorization": "bearer sesame"}
        assert toy.probe_policy(server.url, headers)["authorized"]
        assert toy.evaluate(0, base_url=server.url, policy_headers=headers)["success"]


def test_an_oversized_request_is_refused_whether_declared_or_not():
    with kit(act=seek, max_request_mib=1) as server:
        for body in (bytes(2 << 20), iter([bytes(1 << 20)] * 2)):
            assert server.http.post("/act", content=body).status_code == 413
        assert server.moved(server.reset()) == 0.5


def test_a_bad_request_is_told_what_is_wrong():
    short_image = {"data": b"1", "shape": [1, 1, 3]}
    cases = [
        (b"{", "", "Invalid JSON"),
        (b"[" * 100_000, "", "Invalid JSON"),
        (b'{"obs": {"extra": ' + b'{"a":' * 100_000, "", "recursion"),
        (b'{"obs": {"pixels": 1}}', "", "obs.pixels"),
        (b"\x91" * 100_000, MSGPACK, "nested too deeply"),
        (b"\xdd\x00\x0f\x00\x00" * 200_000, MSGPACK, "exceeds"),
        (b"\xc1", MSGPACK, "invalid msgpack"),
        (msgpack.packb({"obs": {"rgb": {"eye": short_image}}}), MSGPACK, "has 3 bytes, got 1"),
    ]
    with kit(act=seek) as server:
        for body, kind, complaint in cases:
            reply = server.http.post("/act", content=body, headers={"Content-Type": kind})
            assert (reply.status_code, complaint in reply.text) == (422, True), reply.text


def test_msgpack_and_json_carry_the_same_observation():
    rng = np.random.default_rng(0)
    sent = Observation(
        rgb={"eye": rng.integers(256, size=(5, 7, 3), dtype=np.uint8)[::-1]},
        depth={"eye": rng.random((5, 7), np.float32)},
        proprio={"offset": [1 / 3]},
        cam_intrinsics={"eye": np.eye(3).tolist()},
        extra={"task_prompt": "Déjà vu"},
    )
    seen = []

    def act(obs, _):
        obs.get_image("eye")[0, 0] += 0  # It is the policy's to write to.
        seen.append(obs)
        return move(0)

    with kit(act=act) as server:
        episode = {"episode_id": server.reset()}
        server.http.post("/act", json={"obs": sent.to_payload(), **episode})
        packed = msgpack.packb({"obs": sent.to_payload(binary=True), **episode})
        server.http.post("/act", content=packed, headers={"Content-Type": MSGPACK})
    assert seen == [sent, sent]


def test_msgpack_is_sent_only_to_a_server_that_offers_it(toy, monkeypatch):
    kinds, request = [], Connection.request

    def watched(self, path, allowance, body, kind):
        kinds.extend([kind] * (path == "/act"))
        return request(self, path, allowance, body, kind)

    monkeypatch.setattr(Connection, "request", watched)
    with kit(act=seek) as offering, PolicyServer() as plain:
        first, second = (toy.evaluate(0, base_url=each.url)["extra"] for each in (offering, plain))
    assert first["trajectory_sha256"] == second["trajectory_sha256"]
    assert kinds == [MSGPACK] * first["timesteps"] + ["application/json"] * second["timesteps"]


async def leave(*_):
    sys.exit(3)


@pytest.mark.parametrize(
    ("act", "complaint"),
    [
        (lambda *_: 1 / 0, "ZeroDivisionError: division by zero (test_server.py, line"),
        (lambda *_: next(iter(())), "StopIteration"),
        (lambda *_: sys.exit(3), "SystemExit: 3"),
        (leave, "SystemExit: 3"),
        (lambda *_: None, "expected an Action, got NoneType"),
        (lambda *_: np.zeros(1), "expected an Action, got ndarray"),
        (lambda *_: move(np.nan), "channel 'move': expected finite values, got [nan]"),
        (lambda *_: Action(), "channel 'move': expected length 1, got nothing"),
        (lambda *_: [], "a chunk has 1 to 256 actions, got 0"),
        (lambda *_: move(0).model_copy(update={"extra": {"a": {1}}}), "not JSON serializable"),
    ],
)
def test_an_authors_mistake_ends_one_episode_and_is_named(toy, act, complaint):
    with kit(act=act) as server:
        for _ in range(2):
            result = toy.evaluate(0, base_url=server.url)
            assert (result["extra"]["fault"], complaint in result["error"]) == ("policy", True)


def test_a_chunk_plays_as_its_actions_do_singly_with_no_look_between(toy, monkeypatch):
    amounts = np.random.default_rng(0).uniform(-0.1, 0.1, 21)
    looks, observe = [], toy.environment.observe

    def watched(env, images):
        looks.append(env.steps)
        return observe(env, images)

    with kit(act=lambda _, episode: move(amounts[episode.step])) as server:
        singly = toy.evaluate(0, base_url=server.url, record=True)["extra"]
    monkeypatch.setattr(toy.environment, "observe", watched)
    with kit(act=lambda _, episode: [*map(move, amounts[episode.step :][:7])]) as server:
        chunked = toy.evaluate(0, base_url=server.url, record=True)["extra"]
    assert looks == [0, 7, 14]
    assert chunked["timesteps"] == 20
    assert chunked["actions"] == singly["actions"]
    assert chunked["trajectory_sha256"] == singly["trajectory_sha256"]


def test_success_in_the_middle_of_a_chunk_ends_the_episode(toy):
    with kit(act=lambda obs, _: [move(obs.proprio["offset"][0] / 8)] * 16) as server:
        result = toy.evaluate(0, base_url=server.url)
    assert (result["success"], result["extra"]["timesteps"]) == (True, 8)


@pytest.mark.parametrize("excess", [0, 1])
def test_the_worker_caps_a_chunk(toy, excess):
    chunk = [move(0).model_dump()] * (MAX_CHUNK_LENGTH + excess)
    with PolicyServer(lambda *_: {"actions": chunk}) as server:
        result = toy.evaluate(0, base_url=server.url)
    assert ("at most 256 items" in result.get("error", "")) == bool(excess)
    assert result["extra"]["timesteps"] == (0 if excess else 20)
