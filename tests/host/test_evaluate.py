"""The Python API and the dispatcher, with real workers."""

import asyncio
import json
import logging
import sqlite3
import subprocess
import sys
import threading
import time

import psutil
import pytest

import kinitro
from kinitro import Entrant, KinitroError, RuntimeOptions
from kinitro.errors import UsageError
from kinitro.runs.plan import commitment
from tests.support.commands import TOY, copy_family, free_port, served
from tests.support.policies import PolicyServer, move, seek_goal
from tests.support.runs import outcomes, overall


def test_results_depend_on_neither_workers_nor_order_nor_runtime(project, score):
    envs = ["toy/reach", "toy/graded"]
    one = score(envs, "random", episodes=6, seed=0, workers=1)
    many = kinitro.evaluate(envs[::-1], "random", episodes=6, seed=0, workers=8)
    assert sorted(outcomes(one)) == sorted(outcomes(many))
    assert len({seed for _, seed, _, _ in outcomes(one)}) == 12
    assert 2**60 < max(seed for _, seed, _, _ in outcomes(one)) < 2**63
    assert many.folder.parent == project / "runs"
    assert not [child for child in psutil.Process().children() if "--lifeline" in child.cmdline()]


def test_the_api_leaves_the_callers_event_loop_as_it_was(project):
    script = """
import asyncio, sys, uvloop, kinitro
run = asyncio.run
async def main():
    assert (await kinitro.evaluate_async("toy/reach", "expert", episodes=1)).complete
    assert kinitro.evaluate("toy/reach", "expert", episodes=1).complete
    await asyncio.wait_for(asyncio.sleep(0), 5)
uvloop.run(main())
assert asyncio.run is run and "nest_asyncio" not in sys.modules
assert not {"mujoco", "metaworld"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_drawn_seed_is_committed_to_and_can_be_reused(score):
    first, other = score("toy/reach", "idle"), score("toy/reach", "idle")
    again = score("toy/reach", "idle", seed_from=first.folder)
    assert first.plan.seed.bit_length() > 90
    assert first.commitment == commitment(first.plan.seed)
    assert outcomes(again) == outcomes(first) != outcomes(other)


def test_the_policys_seed_tells_nothing_of_the_runs(score):
    with PolicyServer() as policy:
        for seed in (1, 2):
            score("toy/reach", policy.url, seed=seed, episodes=2)
    a, b, c, d = (request["task_config"]["seed"] for request in policy.received("reset"))
    assert a == c != b == d


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"episodes": 3}, "--episodes was 1 and is now 3"),
        ({"seed": 5}, "seed commitment was"),
        ({"options": {"privileged": True}}, "toy option privileged was False and is now True"),
        ({"max_steps": 3}, "--max-steps was None"),
    ],
)
def test_a_different_plan_is_not_resumed(score, change, complaint):
    run = score("toy/reach", "idle")
    with pytest.raises(UsageError, match=complaint):
        score("toy/reach", "idle", out=run.folder, **change)


def test_an_edited_family_is_not_resumed_and_cannot_be_verified(project):
    run = kinitro.evaluate("toy/reach", "expert", episodes=1)
    source = project / "environments/toy/env.py"
    source.write_text(source.read_text().replace("uniform(2, 6)", "uniform(3, 6)"))
    with pytest.raises(UsageError, match="toy content was"):
        kinitro.evaluate("toy/reach", "expert", episodes=1, out=run.folder)
    assert [each.verdict for each in kinitro.verify(run).findings] == ["cannot verify here"]


def test_a_policy_fault_scores_zero_once(score):
    with PolicyServer(lambda *_: {"action": move(float("nan"))}) as policy:
        run = score("toy/reach", policy.url, episodes=2)
        score("toy/reach", policy.url, episodes=2, out=run.folder)
    assert len(policy.received("reset")) == 2
    row = overall(run)
    assert (row.scored, row.mean_score) == (2, 0)
    assert row.faults == {"policy": 2, "environment": 0, "platform": 0}


@pytest.mark.parametrize(
    "mishaps", ["step", "step step", "step reset", "step step reset", "step step none reset"]
)
def test_a_crash_that_does_not_recur_is_retried_with_the_same_seed(score, tmp_path, mishaps):
    (tmp_path / "mishaps").write_text(mishaps)
    with PolicyServer() as policy:
        run = score("toy/flaky", policy.url, options={"scratch": str(tmp_path)})
    assert overall(run).successes == 1
    assert overall(run).failed_attempts == {"environment": 1, "platform": 0}
    first, _, retried, *_ = policy.received("act")
    assert first == retried


@pytest.mark.parametrize(("task", "amount"), [("fragile", 1), ("fragile-eye", -1)])
def test_breaking_the_simulator_earns_a_zero_and_no_second_try(score, toy_worker, task, amount):
    with PolicyServer(lambda *_: {"action": move(amount)}) as policy:
        run = score(f"toy/{task}", policy.url)
        [result] = run.results()
        assert run.complete
        assert (result.score, result.extra.fault) == (0, "policy")
        assert "break the simulator each time" in result.error
        # As if the host had been killed between the crash and the verdict.
        with sqlite3.connect(run.folder / "run.sqlite") as database:
            database.execute("DELETE FROM episodes")
        database.close()
        assert overall(score(f"toy/{task}", policy.url, out=run.folder)).faults["policy"] == 1
    assert len(policy.received("reset")) == 1
    assert kinitro.verify(run, runtime=RuntimeOptions("url", urls=[toy_worker.url])).passed


def test_a_mishap_before_any_action_does_not_confirm_a_stored_crash(score, toy_worker, tmp_path):
    (tmp_path / "mishaps").write_text("step step none step reset")
    run = score("toy/flaky", "expert", options={"scratch": str(tmp_path)})
    assert overall(run).faults["policy"] == 1
    [finding] = kinitro.verify(run, runtime=RuntimeOptions("url", urls=[toy_worker.url])).findings
    assert "said to break the simulator, and do not" in finding.detail


def test_a_simulator_that_crashes_by_itself_is_never_the_policys_zero(score):
    with PolicyServer() as policy:
        run = score("toy/segfault", policy.url)
    assert not run.complete
    assert overall(run).faults == {"policy": 0, "environment": 1, "platform": 0}
    assert len(policy.received("reset")) == 1


def test_a_lasting_outage_leaves_the_run_incomplete_until_it_is_resumed(score, tmp_path):
    (tmp_path / "down").touch()
    call = {"envs": ["toy/reach", "toy/outage"], "options": {"scratch": str(tmp_path)}}
    run = score(policy="expert", **call)
    row = overall(run)
    assert (row.planned, row.scored, row.failed_attempts["environment"]) == (2, 1, 3)
    assert "the scene is missing" in (run.folder / "faults.log").read_text()
    (tmp_path / "down").unlink()
    assert overall(score(policy="expert", out=run.folder, **call)).successes == 2


def test_a_killed_worker_is_replaced_and_loses_no_episode(project, score):
    def kill_the_worker_once(request, handler):
        if len(handler.server.received("act")) == 5:
            [worker] = [c for c in psutil.Process().children() if "--lifeline" in c.cmdline()]
            worker.kill()
        return seek_goal(request, handler)

    with PolicyServer(kill_the_worker_once) as policy:
        run = kinitro.evaluate("toy/reach", policy.url, episodes=3, seed=1)
    assert overall(run).failed_attempts == {"environment": 0, "platform": 1}
    assert outcomes(run) == outcomes(score("toy/reach", "expert", episodes=3, seed=1))


def test_a_slow_entrant_holds_up_no_other_and_all_meet_the_same_episodes(score):
    others_done = threading.Event()
    ended = []

    def stall(request, handler):
        others_done.wait(20)
        return seek_goal(request, handler)

    def note(slot, _):
        ended.append(slot.entrant)
        if ended.count("quick") == 6:
            others_done.set()

    with PolicyServer(stall, concurrency=8) as slow, PolicyServer() as quick:
        entrants = [f"slow={slow.url}", f"quick={quick.url}"]
        run = score(
            "toy/reach", entrants, episodes=6, workers=2, warmup_timeout=30, on_episode=note
        )
    assert ended == ["quick"] * 6 + ["slow"] * 6
    assert outcomes(run)[:6] == outcomes(run)[6:]


def test_a_server_with_no_concurrency_gets_one_episode_at_a_time_across_workers(project):
    def act(request, handler):
        time.sleep(0.005)
        return seek_goal(request, handler)

    with PolicyServer(act) as policy:
        entrants = [f"a={policy.url}", f"b={policy.url}"]
        run = kinitro.evaluate("toy/reach", entrants, episodes=4, workers=2)
    calls = "".join(route[0] for route, _ in policy.requests if route != "health")
    lengths = [len(acts) for acts in calls.split("r")[1:]]
    assert sorted(lengths) == sorted(each.extra.timesteps for each in run.results())


def test_a_dead_policy_is_reported_before_anything_is_stored(score, tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(KinitroError, match=r"cannot reach the policy.*refused"):
        score("toy/reach", url)
    assert not list(tmp_path.iterdir())
    assert overall(score("toy/reach", url, allow_dead=True, max_downtime=0)).faults["policy"] == 1


def test_no_credential_or_worker_secret_is_stored_or_logged(score, toy_worker, caplog):
    def echo(_, handler):
        handler.send(f"{handler.path} {handler.headers}".encode(), 401)

    caplog.set_level(logging.DEBUG)
    with PolicyServer(echo) as policy:
        url = policy.url.replace("//", "//someone:secret1@") + "/secret2?token=secret3"
        run = score("toy/reach", Entrant(url, headers={"X-Key": "secret4"}))
    assert policy.last_headers["X-Key"] == "secret4"
    assert "HTTP 401" in next(run.results()).error
    kept = b"".join(path.read_bytes() for path in run.folder.iterdir()) + caplog.text.encode()
    for secret in ("someone", "secret1", "secret2", "secret3", "secret4", toy_worker.url[-32:]):
        assert secret.encode() not in kept


def test_two_writers_cannot_share_a_run(score):
    def intrude(run):
        with pytest.raises(KinitroError, match="another kinitro is writing"):
            score("toy/reach", "idle", out=run.folder)
        refused.append(True)

    refused = []
    assert score("toy/reach", "idle", on_start=intrude).complete
    assert refused


def test_a_worker_that_goes_away_is_routed_around(score, toy_worker):
    with served(TOY) as doomed:

        def stop_it(*_):
            doomed.process.terminate()
            doomed.process.wait()

        runtime = RuntimeOptions("url", urls=[doomed.url, toy_worker.url])
        run = score("toy/reach", "expert", episodes=20, runtime=runtime, on_episode=stop_it)
    assert overall(run).successes == 20


def test_cancelling_the_api_takes_the_workers_down(project):
    async def main():
        started = asyncio.Event()
        call = kinitro.evaluate_async("toy/hang", "idle", on_start=lambda _: started.set())
        task = asyncio.create_task(call)
        await started.wait()
        workers = [c for c in psutil.Process().children() if "--lifeline" in c.cmdline()]
        task.cancel()
        await asyncio.wait([task])
        return workers

    workers = asyncio.run(main())
    assert workers
    assert not any(worker.is_running() for worker in workers)


def test_every_action_and_the_time_of_each_phase_are_stored(score):
    with PolicyServer() as policy:
        run = score("toy/reach", policy.url)
    [result] = run.results()
    sent = [seek_goal(request, None)["action"] for request in policy.received("act")]
    assert json.dumps(run.actions(0)) == json.dumps(sent)
    assert set(result.extra.seconds) == {"load", "reset", "observe", "policy", "step"}
    family = run.plan.families["toy"]
    assert family.machine.packages["numpy"] in (TOY / "requirements.txt").read_text()


@pytest.mark.parametrize("names", [["goal.txt"], ["in/a", "in/deeper/b"]], ids=["file", "folder"])
def test_a_file_option_travels_by_content_and_the_run_keeps_it(project, score, names):
    for name in (*names, "in/.hidden"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(str(1.5 / len(names)))
    options = {"goals": names[0].partition("/")[0]}
    run = score("toy/reach", "expert", options=options)
    assert run.actions(0) == [move(0.5)] * 3
    (project / names[0]).write_text("4")
    assert kinitro.verify(run).passed
    with pytest.raises(UsageError, match="toy option goals was"):
        score("toy/reach", "expert", options=options, out=run.folder)


def test_a_file_option_that_is_absent_or_too_large_is_refused(project, score):
    with pytest.raises(UsageError, match="option goals: cannot read nowhere: No such file"):
        score("toy/reach", "expert", options={"goals": "nowhere"})
    with (project / "huge").open("wb") as file:
        file.truncate(200 << 20)
    with pytest.raises(UsageError, match="larger than 128 MiB"):
        score("toy/reach", "expert", options={"goals": "huge"})


def test_a_resumed_run_keeps_no_worker_of_a_finished_family(project):
    copy_family(TOY, project, "second")
    earlier = set(psutil.Process().children())
    serving = []

    def stop(slot, result):
        raise InterruptedError

    def look(slot, result):
        started = set(psutil.Process().children()) - earlier
        serving.append([child.cwd().rpartition("/")[2].partition("-")[0] for child in started])

    ids = ["toy/reach", "second/reach"]
    arguments = {"episodes": 1, "workers": 1, "out": "run"}
    with pytest.raises(InterruptedError):
        kinitro.evaluate(ids, "idle", on_episode=stop, **arguments)
    assert kinitro.evaluate(ids, "idle", on_episode=look, **arguments).complete
    assert serving == [["second"]]


def test_a_task_that_cannot_load_is_refused_before_any_run(project):
    source = project / "environments/toy/env.py"
    refusal = """
    def __init__(self, task, options):
        if task == "graded":
            raise UsageError("it needs a download")
        super().__init__(task, options)

    def reset("""
    text = source.read_text().replace("\n    def reset(", refusal)
    source.write_text(f"from kinitro.errors import UsageError\n{text}")
    with pytest.raises(UsageError, match="it needs a download"):
        kinitro.evaluate(["toy/reach", "toy/graded"], "idle", workers=1, out="run")
    assert not (project / "run").exists()
