"""How the kit orders a policy's calls: turns, numbered steps, time in the queue, and history."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from kinitro.metadata import Deadlines
from kinitro.miner.definition import Definition
from kinitro.protocol import POLICY_TIME_HEADER, RUN_HEADER
from tests.miner.tools import Served, kit, move, seek, seen
from tests.support.commands import eventually


def batched(act):
    return {"act_batch": lambda *lists: [*map(act, *lists)]}


def plain(act):
    return {"act": act}


def awaited(act):
    async def act_async(obs, episode):
        return await asyncio.to_thread(act, obs, episode)

    return {"act": act_async}


STYLES = pytest.mark.parametrize("style", [plain, awaited, batched])


class Held:
    """An `act` that counts its calls, and does not return until it is released."""

    def __init__(self):
        self.entered, self.release, self.events = threading.Event(), threading.Event(), []

    def act(self, *_):
        self.events.append("act")
        self.entered.set()
        assert self.release.wait(60)
        self.events.append("acted")
        return move(self.events.count("act"))

    def abandon(self, server, episode):
        with pytest.raises(httpx.ReadTimeout):
            server.act(episode, step=0, timeout=httpx.Timeout(60, read=0.05))
        assert self.entered.wait(60)


@pytest.mark.parametrize(
    ("fields", "declared"),
    [
        (plain(seek), 1),
        (awaited(seek), 1),
        (batched(seek), 64),
        ({"CONCURRENCY": 5, "act": seek}, 5),
    ],
)
def test_a_policy_gets_one_episode_at_a_time_unless_it_says_otherwise(fields, declared):
    with kit(**fields) as server:
        health = server.http.get("/health").json()
    assert (health["concurrency"], health["accepts_repeats"]) == (declared, True)


@STYLES
def test_a_late_act_ends_before_the_next_episode_begins(style):
    held = Held()
    with (
        kit(
            reset=lambda _: held.events.append("reset"), concurrency=1, **style(held.act)
        ) as server,
        ThreadPoolExecutor() as threads,
    ):
        held.abandon(server, first := server.reset())
        second = threads.submit(server.reset)
        time.sleep(0.1)
        held.release.set()
        assert server.moved(second.result()) == 2
        assert server.act(first, step=1).status_code == 404
    assert held.events == ["reset", "act", "acted"] * 2


def test_an_act_that_arrives_during_the_next_reset_is_not_played():
    held, resets = Held(), []

    def reset(_):
        resets.append(None)
        if len(resets) == 2:
            held.act()

    with kit(reset=reset, act=seek) as server, ThreadPoolExecutor() as threads:
        first = server.reset()
        second = threads.submit(server.reset)
        assert held.entered.wait(60)
        assert server.act(first).status_code == 404
        held.release.set()
        assert server.moved(second.result()) == 0.5


def test_a_second_caller_waits_until_the_first_has_ended_its_episode_or_gone(toy):
    with kit(act=seek) as server:
        with httpx.Client(base_url=server.url, trust_env=False) as http:
            first = Served(server.url, http)
            episode = first.reset()
            refused = toy.evaluate(0, base_url=server.url)
            assert (refused["extra"]["outage"], "another caller" in refused["error"]) == (
                True,
                True,
            )
            assert first.moved(episode) == 0.5
            http.post("/end", json={"episode_id": episode})
            assert toy.evaluate(0, base_url=server.url)["success"]
            first.reset()
        eventually(lambda: toy.evaluate(0, base_url=server.url)["success"], 10)


def test_a_run_is_not_locked_out_by_its_own_abandoned_episode(toy):
    """The first caller's connection stays open, as a proxy's does."""
    headers = {RUN_HEADER: "resumed"}
    with kit(act=seek) as server:
        server.http.headers.update(headers)
        server.reset()
        assert toy.evaluate(0, base_url=server.url, policy_headers=headers)["success"]


def test_an_episode_does_not_expire_while_its_policy_works():
    def act(_, episode):
        time.sleep(0.8 if episode.step == 0 else 0)
        return move(0)

    with kit(act=act, expiry_seconds=0.5) as server:
        episode = server.reset()
        assert [server.act(episode, step=step).status_code for step in (0, 1)] == [200, 200]
    assert Definition(act=seek).expiry_seconds > 10 * Deadlines().warmup


@STYLES
def test_a_repeated_step_is_answered_from_memory_and_any_other_is_refused(style):
    steps = []

    def act(_, episode):
        steps.append(episode.step)
        return [move(len(steps))] * 3

    with kit(**style(act)) as server:
        episode = server.reset()
        replies = [server.act(episode, step=step) for step in (1, 0, 0, 1, 3, 0, 3, 7, 6)]
    statuses = [reply.status_code for reply in replies]
    assert statuses == [409, 200, 200, 409, 200, 409, 200, 409, 200]
    assert replies[1].text == replies[2].text != replies[4].text == replies[6].text
    assert steps == [0, 3, 6]


@STYLES
def test_a_repeat_waits_for_the_step_whose_client_has_gone(style):
    held = Held()
    with kit(**style(held.act)) as server, ThreadPoolExecutor() as threads:
        held.abandon(server, episode := server.reset())
        repeat = threads.submit(server.act, episode, step=0)
        assert server.act(episode, step=1).status_code == 409
        time.sleep(0.05)
        held.release.set()
        assert repeat.result().json()["action"]["continuous"] == {"move": [1]}
        assert float(repeat.result().headers[POLICY_TIME_HEADER]) >= 0.05
    assert held.events == ["act", "acted"]


@STYLES
def test_a_repeat_gets_the_same_error_and_no_second_try(style):
    results = [move(0), None]
    with kit(**style(lambda *_: results.pop() or 1 / 0)) as server:
        episode = server.reset()
        first, second = (server.act(episode, step=0) for _ in range(2))
        assert server.act(episode, step=1).status_code == 409
    assert (first.status_code, second.status_code, first.text) == (500, 500, second.text)
    assert len(results) == 1


@pytest.mark.parametrize("style", ["batch", "blocking coroutine"])
def test_a_reply_gives_the_policys_own_time_without_the_wait_for_other_episodes(style):
    held = Held()

    async def blocking(obs, episode):
        return held.act(obs, episode)

    fields = batched(held.act) if style == "batch" else {"act": blocking, "concurrency": 2}
    with kit(**fields) as server, ThreadPoolExecutor() as threads:
        one, other = server.reset(), server.reset()
        first = threads.submit(server.act, one)
        assert held.entered.wait(60)
        second = threads.submit(server.act, other)
        time.sleep(0.6)
        held.release.set()
        replies = first.result(), second.result()
    held_up, behind = (float(each.headers[POLICY_TIME_HEADER]) for each in replies)
    assert behind < 0.6 <= held_up


@STYLES
def test_a_policy_gets_exactly_the_history_that_it_asks_for(style):
    histories = []

    def act(obs, episode):
        assert obs is episode.history[-1]
        for each in episode.history:
            each.proprio["offset"][0] *= 10
        histories.append([each.proprio["offset"][0] for each in episode.history])
        return [move(0)] * (1 if episode.step == 0 else 4)

    with kit(HISTORY=3, **style(act)) as server:
        assert server.http.get("/health").json()["history"] == 3
        episode = server.reset()
        server.act(episode, 1, step=0)
        server.act(episode, 2, step=1, history=[seen(1)])
        short = server.act(episode, 6, step=5, history=[seen(5)])
        server.act(episode, 6, step=5, history=[seen(3), seen(4), seen(5)])
        assert server.act(episode, 10).status_code == 422
    assert histories == [[10, 10, 10], [10, 10, 20], [40, 50, 60]]
    assert (short.status_code, "needs the 2 observations" in short.text) == (422, True)


def test_a_worker_gives_neighbouring_frames_to_a_policy_that_returns_chunks(toy):
    gaps = []

    def act(_, episode):
        gaps.append(-np.diff([each.proprio["offset"][0] for each in episode.history]))
        return [move(0.001 * (episode.step + index + 1)) for index in range(8)]

    with kit(act=act, history=3) as server:
        assert toy.evaluate(0, base_url=server.url)["extra"]["finished"]
    np.testing.assert_allclose(gaps, [[0, 0], [0.007, 0.008], [0.015, 0.016]], atol=1e-9)
