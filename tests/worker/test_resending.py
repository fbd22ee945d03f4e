"""What a worker does for a policy within a step's deadline, and what it never holds against one."""

import asyncio
import json
import socket
import threading
import time
from contextlib import aclosing
from email.utils import formatdate

import numpy as np
import pytest

from kinitro.host.client import Unreachable, WorkerClient
from kinitro.host.runtimes.base import Launch
from kinitro.host.workers.worker import Worker
from kinitro.worker.policies import network, remote
from tests.miner import tools
from tests.miner.tools import actor_for, kit
from tests.support.commands import TOY
from tests.support.policies import PolicyServer, seek_goal


@pytest.fixture
def toy():
    return actor_for(TOY)


def refusing(times, refuse):
    """Solves the task, but meets step 2 with `refuse` that many times."""
    arrivals = []

    def act(request, handler):
        if request["step"] == 2:
            arrivals.append(time.time())
            if len(arrivals) <= times:
                return refuse(handler)
        return seek_goal(request, handler)

    return act, arrivals


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("advice", "at_least"),
    [("1", 1), ("date", 0.5), ("soon", 0), ("-1", 0), ("9" * 400, 0), ("\xff", 0)],
)
def test_a_refused_step_is_sent_again_when_the_server_asks(toy, status, advice, at_least):
    def refuse(handler):
        when = formatdate(time.time() + 1.6, usegmt=True) if advice == "date" else advice
        handler.send(b"", status, Retry_After=when)

    act, arrivals = refusing(1, refuse)
    with PolicyServer(act) as policy:
        result = toy.evaluate(0, base_url=policy.url, action_timeout=3 if at_least else 1)
    assert result["success"]
    assert arrivals[1] - arrivals[0] >= at_least
    steps = [request["step"] for request in policy.received("act")]
    assert steps == [0, 1, 2, *range(2, result["extra"]["timesteps"])]


@pytest.mark.parametrize(
    "refuse",
    [
        lambda handler: handler.send(b"", 502),
        lambda handler: handler.send(b"", 504),
        lambda handler: setattr(handler, "close_connection", True),
    ],
)
@pytest.mark.parametrize("repeats", [False, True])
def test_a_step_that_may_have_been_taken_is_resent_only_if_that_is_safe(toy, refuse, repeats):
    act, arrivals = refusing(2, refuse)
    with PolicyServer(act, health=lambda *_: {"accepts_repeats": repeats}) as policy:
        result = toy.evaluate(0, base_url=policy.url)
    assert (result["success"], len(arrivals)) == ((True, 3) if repeats else (False, 1))


def test_endless_refusals_end_at_the_deadline(toy):
    act, arrivals = refusing(10**6, lambda handler: handler.send(b"busy", 503))
    with PolicyServer(act) as policy:
        result = toy.evaluate(0, base_url=policy.url, action_timeout=0.5)
    assert (result["extra"]["fault"], result["extra"]["outage"]) == ("policy", False)
    assert 2 < len(arrivals) < 20


def test_a_server_that_stops_listening_for_a_while_loses_nothing(toy):
    def act(request, handler):
        if request["step"] == 2:
            first.socket.shutdown(socket.SHUT_RDWR)
            handler.close_connection = True
            threading.Timer(0.5, lambda: later.append(PolicyServer(port=port).__enter__())).start()
        return seek_goal(request, handler)

    later = []
    with PolicyServer(act) as first:
        port = first.server_port
        result = toy.evaluate(0, base_url=first.url)
    later[0].__exit__()
    assert result["success"]
    assert later[0].received("act")[0]["step"] == 3


def test_the_kit_applies_no_step_twice_when_a_proxy_loses_its_answers(toy):
    applied, forwarded = [], []

    def act(obs, episode):
        applied.append(episode.step)
        return tools.seek(obs, episode)

    def forward(request, handler):
        reply = served.http.request(handler.command, handler.path, json=request)
        forwarded.append(handler.path)
        if handler.path == "/act" and len(forwarded) % 2:
            return handler.send(b"", 502)
        return reply.json() | ({"encodings": ["json"]} if handler.path == "/health" else {})

    routes = dict.fromkeys(("health", "reset", "end"), forward)
    with kit(act=act) as served, PolicyServer(forward, **routes) as proxy:
        result = toy.evaluate(0, base_url=proxy.url)
    assert result["success"]
    assert applied == list(range(result["extra"]["timesteps"]))
    assert forwarded.count("/act") == 2 * len(applied)


def test_a_name_is_looked_up_once_for_an_episode_before_its_first_observation(toy, monkeypatch):
    def and_close(request, handler):
        handler.send(json.dumps(seek_goal(request, handler)).encode(), Connection="close")

    def counted(host, *arguments, real=socket.getaddrinfo, **keywords):
        policy.requests.append(("look-up", host))
        return real(host, *arguments, **keywords)

    with PolicyServer(and_close) as policy:
        monkeypatch.setattr(socket, "getaddrinfo", counted)
        url = f"http://localhost:{policy.server_port}"
        assert all(toy.evaluate(seed, base_url=url)["success"] for seed in (0, 1))
    calls = [route for route, _ in policy.requests if route != "act"]
    assert calls == ["look-up", "health", "reset"] * 2


def test_a_resolver_that_hangs_is_cut_off(toy, monkeypatch):
    monkeypatch.setattr(network, "LOOK_UP_SECONDS", 0.1)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: time.sleep(5))
    details = toy.evaluate(0, base_url="http://policy.test")["extra"]
    assert (details["fault"], details["outage"]) == ("platform", True)


def test_a_history_too_large_to_hold_is_refused_before_any_observation(toy, monkeypatch):
    monkeypatch.setattr(remote, "MAX_HISTORY_BYTES", 4 * 6 * 3 * 10)
    with PolicyServer(health=lambda *_: {"history": 11}) as policy:
        result = toy.evaluate(0, base_url=policy.url)
    assert ("a history of 11" in result["error"], result["extra"]["outage"]) == (True, True)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda seen: seen.proprio["offset"].append(0.0), "has shape (2,)"),
        (lambda seen: seen.rgb.clear(), "rgb 'eye' is missing"),
        (lambda seen: seen.rgb.update(eye=np.zeros((4, 6, 3))), "expected uint8"),
        (lambda seen: seen.cam_intrinsics.update(eye=[[np.nan] * 3] * 3), "not finite"),
    ],
)
def test_a_bad_observation_at_any_step_is_the_environments_fault(
    toy, monkeypatch, spoil, complaint
):
    def observe(self, images, real=toy.environment.observe):
        seen = real(self, images)
        if self.steps:
            spoil(seen)
        return seen

    monkeypatch.setattr(toy.environment, "observe", observe)
    with PolicyServer() as policy:
        result = toy.evaluate(0, base_url=policy.url)
    assert (result["extra"]["fault"], len(policy.received("act"))) == ("environment", 1)
    assert complaint in result["error"]


def test_an_answer_that_was_lost_is_kept_however_many_others_follow(toy_worker):
    others_done = asyncio.Event()

    class Lossy(WorkerClient):
        async def call(self, method, /, **kwargs):
            answer = await super().call(method, **kwargs)
            if kwargs.get("base_url") and not others_done.is_set():
                await others_done.wait()
                raise Unreachable("the answer was lost")
            return answer

    async def main():
        async with aclosing(Lossy(toy_worker.url)) as client:
            worker = await Worker.when_ready("toy", Launch(toy_worker.url), client, 10)
            lost = asyncio.create_task(worker.call("evaluate", task_id=0, base_url=policy.url))
            for _ in range(300):
                await worker.call("evaluate", task_id=0, policy="idle", max_timesteps=1)
            others_done.set()
            return await lost

    with PolicyServer() as policy:
        assert asyncio.run(main())["success"]
    assert len(policy.received("reset")) == 1
