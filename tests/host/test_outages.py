"""An outage costs at most the episodes in flight, and earns no second look at a scene."""

import asyncio
import logging
import threading
import time
from collections import Counter
from datetime import UTC, datetime

import orjson
import pytest

import kinitro
from kinitro import RuntimeOptions
from kinitro.host.policies.downtime import Downtime
from tests.support import commands
from tests.support.commands import free_port
from tests.support.policies import PolicyServer, move, seek_goal
from tests.support.runs import outcomes, overall


class Gateway(PolicyServer):
    """Answers every request with 502 while it is down, as a proxy does when its server is."""

    def __init__(self, act=seek_goal, **keywords):
        super().__init__(act, **keywords)
        self.down_until = 0
        self.routes = {name: self._guarded(route) for name, route in self.routes.items()}

    def _guarded(self, route):
        def answer(request, handler):
            if time.monotonic() < self.down_until:
                return handler.send(b"Bad Gateway", 502)
            return route(request, handler)

        return answer

    def go_down(self, seconds):
        self.down_until = time.monotonic() + seconds


def after(episodes, action):
    ended = []

    def on_episode(slot, _):
        ended.append(slot)
        if len(ended) == episodes:
            action()

    return on_episode


def first_observations(policy):
    """How often each scene was shown. In the toy family the first offset tells them apart."""
    firsts = (request for request in policy.received("act") if request["step"] == 0)
    return Counter(request["obs"]["proprio"]["offset"][0] for request in firsts)


def verifies(run, toy_worker):
    return kinitro.verify(run, runtime=RuntimeOptions("url", urls=[toy_worker.url])).passed


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_gateway_outage_loses_only_episodes_in_flight(score, toy_worker, concurrency):
    with Gateway(concurrency=concurrency) as policy:
        stop = after(5, lambda: policy.go_down(1))
        run = score("toy/reach", policy.url, episodes=40, workers=4, seed=0, on_episode=stop)
    calm = score("toy/reach", "expert", episodes=40, seed=0)
    lost = [a for a, b in zip(outcomes(run), outcomes(calm), strict=True) if a != b]
    assert run.complete
    assert len(lost) == overall(run).faults["policy"] <= concurrency - 1
    assert set(first_observations(policy).values()) == {1}
    assert verifies(run, toy_worker)


def test_the_others_play_while_one_entrant_is_down(score, caplog):
    ended = []

    def note(slot, _):
        ended.append(slot.entrant)
        if ended.count("up") == 8:
            down.go_down(0)

    with Gateway() as down, PolicyServer() as up:
        run = score(
            *("toy/reach", [f"down={down.url}", f"up={up.url}"]),
            episodes=8,
            on_start=lambda _: down.go_down(600),
            on_episode=note,
        )
    assert ended == ["up"] * 8 + ["down"] * 8
    assert outcomes(run)[:8] == outcomes(run)[8:]
    assert caplog.text.count("down is paused, and loses no score") == 1


def test_a_model_that_is_loading_again_is_waited_for(score):
    answers = iter([True, False, False])

    def health(*_):
        return {"model_loaded": next(answers, True)}

    with PolicyServer(health=health) as policy:
        assert overall(score("toy/reach", policy.url)).successes == 1
    assert (len(policy.received("health")), len(policy.received("reset"))) == (4, 1)


def test_downtime_past_the_budget_leaves_the_run_incomplete_and_resumable(project):
    down = threading.Event()

    def reset(_, handler):
        if len(handler.server.received("reset")) == 3:
            down.set()
        return handler.send(b"Bad Gateway", 502) if down.is_set() else {"status": "ok"}

    with PolicyServer(reset=reset) as policy:
        command = ["eval", "toy/reach", "--policy", f"ada={policy.url}", "--policy", "expert"]
        command += ["--episodes", 6, "--out", "run", "--max-downtime", 0.5]
        done = commands.kinitro(*command, status=1)
        assert "8 of 12 episodes are scored" in done.stderr
        assert "ada is left incomplete: the policy was down for 0.5 s (--max-d" in done.stderr
        assert "Cause: a policy could not start its episodes" in done.stderr
        assert "HTTP 502" in (project / "run/faults.log").read_text()
        assert "Results hash" not in done.stderr
        assert not any(each.extra.fault for each in kinitro.Run("run").results())
        down.clear()
        resumed = commands.kinitro(*command)
    run = kinitro.Run("run")
    assert outcomes(run)[:6] == outcomes(run)[6:]
    assert "Resuming: 8 episodes were scored earlier" in resumed.stderr
    assert f"Plan hash (SHA-256): {run.plan_sha256}" in done.stderr
    assert f"Results hash (SHA-256): {run.results_sha256()}" in resumed.stderr


def test_allow_dead_turns_the_rest_into_zeros_that_verify(score, toy_worker):
    with Gateway() as policy:
        stop = after(2, lambda: policy.go_down(600))
        limits = {"allow_dead": True, "max_downtime": 0.3}
        run = score("toy/reach", policy.url, episodes=30, on_episode=stop, **limits)
    row = overall(run)
    assert (row.scored, row.successes, row.faults["policy"]) == (30, 2, 28)
    assert all("--max-downtime" in each.error for each in run.results() if each.error)
    assert len(policy.received("health")) < 15
    assert verifies(run, toy_worker)


def test_an_entrant_that_is_dead_at_the_start_may_still_come_in_time(score):
    with Gateway() as policy:
        policy.go_down(600)
        revive = threading.Timer(0.5, policy.go_down, [0])
        run = score("toy/reach", policy.url, allow_dead=True, on_start=lambda _: revive.start())
    assert overall(run).successes == 1


def test_a_policy_that_cannot_start_one_task_still_plays_the_others(score):
    def reset(request, handler):
        if request["task_config"]["task_name"] == "graded":
            return handler.send(b"unknown task", 500)
        return {"status": "ok"}

    with PolicyServer(reset=reset) as policy:
        limits = {"allow_dead": True, "max_downtime": 0.5}
        run = score(["toy/graded", "toy/reach"], policy.url, episodes=5, **limits)
    assert [each.success for each in run.results()] == [False] * 5 + [True] * 5


def test_short_outages_add_up(score):
    def reset(_, handler):
        if len(handler.server.received("reset")) % 2:
            return handler.send(b"", 502)
        return {"status": "ok"}

    with PolicyServer(reset=reset) as policy:
        run = score("toy/reach", policy.url, episodes=50, max_downtime=0.45)
    assert 1 <= run.scored <= 5


def test_an_entrant_gets_a_last_try_when_its_budget_ends(score):
    with Gateway() as policy:
        limits = {"max_downtime": 1.4, "on_start": lambda _: policy.go_down(1.2)}
        assert overall(score("toy/reach", policy.url, **limits)).successes == 1


@pytest.mark.parametrize("status", [429, 503])
def test_a_rate_limit_with_no_burst_is_no_outage(score, status):
    def limited(route):
        def answer(request, handler):
            if time.monotonic() - last_taken[0] < 0.02:
                return handler.send(b"", status)
            last_taken[0] = time.monotonic()
            return route(request, handler)

        return answer

    last_taken = [0]
    with PolicyServer() as policy:
        policy.routes = {name: limited(route) for name, route in policy.routes.items()}
        assert overall(score("toy/reach", policy.url, episodes=2, max_downtime=0)).successes == 2


def test_an_episode_that_the_operator_interrupts_is_on_record(toy_worker, tmp_path):
    shown, resumed, runs = threading.Event(), threading.Event(), set()

    def stall(request, handler):
        runs.add(handler.headers["Kinitro-Run"])
        shown.set()
        resumed.wait(60)
        return seek_goal(request, handler)

    async def interrupt():
        task = asyncio.create_task(kinitro.evaluate_async("toy/reach", policy.url, **call))
        await asyncio.to_thread(shown.wait, 60)
        task.cancel()
        await asyncio.wait([task])

    call = {"episodes": 1, "out": tmp_path, "runtime": RuntimeOptions("url", [toy_worker.url])}
    with PolicyServer(stall) as policy:
        asyncio.run(interrupt())
        resumed.set()
        run = kinitro.evaluate("toy/reach", policy.url, **call)
    assert (overall(run).successes, overall(run).failed_attempts["platform"], len(runs)) == (
        1,
        1,
        1,
    )
    assert "was stopped while this episode was under way" in (tmp_path / "faults.log").read_text()


def test_episodes_that_fail_together_are_one_outage():
    downtime = Downtime(300)
    for _ in range(64):
        downtime.record_outage(2, local=False)
    assert 2 < downtime.seconds < 2.5


def reset_by_peer(_, handler):
    handler.abort()


def stop_listening(_, handler):
    handler.server.socket.shutdown(2)
    handler.abort()


LOOK_AND_FAIL = {
    "429": lambda _, h: h.send(b"", 429, Retry_After=86400),
    "502": lambda _, h: h.send(b"", 502),
    "503": lambda _, h: h.send(b"", 503),
    "504": lambda _, h: h.send(b"", 504),
    "404": lambda _, h: h.send(b"unknown episode", 404),
    "reset": reset_by_peer,
    "closed": lambda _, h: setattr(h, "close_connection", True),
    "stops listening": stop_listening,
    "silent": lambda _, h: h.rfile.read(1) and None,
    "claims a queue": lambda r, h: (
        time.sleep(0.6) or h.send(orjson.dumps(seek_goal(r, h)), Kinitro_Policy_Seconds=0)
    ),
}


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("name", LOOK_AND_FAIL)
def test_failing_after_a_look_at_the_first_observation_earns_no_retry(score, name, repeats):
    def health(*_):
        return {"accepts_repeats": repeats, "concurrency": 2}

    with PolicyServer(LOOK_AND_FAIL[name], health=health) as policy:
        run = score("toy/reach", policy.url, action_timeout=0.3, warmup_timeout=0.3)
    [result] = run.results()
    assert (run.complete, result.extra.fault, result.extra.outage) == (True, "policy", False)
    assert len(policy.received("reset")) == 1


def test_retry_faults_plays_each_policy_fault_once_more_and_marks_it(score, toy_worker):
    broken = {1: 1, 2: 3}

    def act(request, handler):
        episode = seeds.index(request["episode_id"])
        if request["step"] == 1 and broken.get(episode):
            broken[episode] -= 1
            return {"action": move(float("nan"))}
        return seek_goal(request, handler)

    def reset(request, _):
        return {"status": "ok", "episode_id": request["task_config"]["seed"]}

    seeds = [kinitro.runs.plan.policy_seed("toy/reach", index) for index in range(4)]
    with PolicyServer(act, reset=reset) as policy:
        call = {"envs": "toy/reach", "policy": policy.url, "episodes": 4}
        run = score(**call, retry_faults=True)
        assert [each.extra.fault_retries for each in run.results()] == [0, 1, 1, 0]
        assert overall(run).successes == 3
        assert overall(score(**call, out=run.folder)).successes == 3
        for _ in range(2):
            score(**call, out=run.folder, retry_faults=True)
    assert [each.extra.fault_retries for each in run.results()] == [0, 1, 3, 0]
    assert overall(run).successes == 4
    replaced = [run.failed_attempt(attempt) for attempt in (1, 2, 3, 4)]
    assert all("finite" in each.error and each.extra.actions for each in replaced)
    assert "retried faults" in kinitro.compare([run, run]).entrants[0].marks
    assert verifies(run, toy_worker)


def test_a_retry_that_reaches_nobody_keeps_the_stored_zero(score):
    with PolicyServer(lambda *_: {}) as policy:
        run = score("toy/reach", policy.url)
        policy.routes["reset"] = lambda _, handler: handler.send(b"", 502)
        before = run.results_sha256()
        score("toy/reach", policy.url, out=run.folder, retry_faults=True, max_downtime=0)
    assert run.results_sha256() == before


def test_a_finished_run_says_that_nothing_was_played_and_when_it_was(score, caplog):
    began = datetime.now(UTC).replace(microsecond=0)
    with PolicyServer() as policy:
        run = score("toy/reach", policy.url)
        assert "Nothing was played" not in caplog.text
        score("toy/reach", policy.url, out=run.folder)
    [result] = run.results()
    started, ended = map(datetime.fromisoformat, (result.extra.started_at, result.extra.ended_at))
    assert began <= started <= ended <= datetime.now(UTC)
    assert "Nothing was played" in caplog.text
    assert result.extra.ended_at in caplog.text


@pytest.mark.parametrize(("declared", "given"), [(None, 1), (2, 2), (64, 4)])
def test_the_concurrency_given_is_recorded_and_idle_workers_are_reported_once(
    score, caplog, declared, given
):
    caplog.set_level(logging.INFO)
    with PolicyServer(concurrency=declared) as policy:
        run = score("toy/reach", f"ada={policy.url}", episodes=8, workers=4)
    assert run.concurrency() == {"ada": given}
    notice = "ada plays one episode at a time, so only 1 of 4 workers are used"
    assert caplog.text.count(notice) == (declared is None)


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_the_budget_must_be_a_time(score, seconds):
    with pytest.raises(kinitro.KinitroError, match="--max-downtime"):
        score("toy/reach", f"http://127.0.0.1:{free_port()}", max_downtime=seconds)
