"""A `policy.py` that `eval` starts: its score is its own, whatever the workers or the mishaps."""

import json
import textwrap
import threading
import time
from contextlib import suppress

import psutil
import pytest

import kinitro
from kinitro.host.scoring import dispatch
from tests.support import commands
from tests.support.commands import eventually, running
from tests.support.policies import PolicyServer, seek_goal
from tests.support.runs import outcomes, overall

PREAMBLE = """
import os, signal, time
from pathlib import Path
from kinitro.miner import Action

NOTES = Path(".notes")
NOTES.mkdir(exist_ok=True)

def first_time(name):
    if (NOTES / name).exists():
        return False
    (NOTES / name).touch()
    return True

def seek(obs):
    return Action(continuous={"move": [min(obs.proprio["offset"][0], 0.5)]})
"""


@pytest.fixture
def write(tmp_path):
    def policy(source):
        (tmp_path / "policy").mkdir()
        (path := tmp_path / "policy/policy.py").write_text(PREAMBLE + textwrap.dedent(source))
        return str(path)

    return policy


def test_a_timeout_names_its_flag(score, write):
    policy = write("""
        def act(obs, episode):
            time.sleep(0.6 if episode.step == 1 else 0)
            return seek(obs)
    """)
    [result] = score("toy/reach", policy, action_timeout=0.2).results()
    assert result.error.endswith("within 0.2 s; --action-timeout sets this limit")


def test_the_default_deadlines_let_a_slow_policy_score(project, write):
    path = project / "environments/toy/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"deadlines": {}}))
    policy = write("""
        def act(obs, episode):
            time.sleep(0.6 if episode.step == 1 else 0)
            return seek(obs)
    """)
    run = kinitro.evaluate("toy/reach", policy, episodes=1)
    assert overall(run).successes == 1
    deadlines = run.plan.families["toy"].metadata.deadlines
    assert (deadlines.action, deadlines.warmup) == (60, 600)


def test_state_in_a_global_scores_the_same_with_any_number_of_workers(score, write):
    policy = write("""
        def reset(episode):
            global remaining
            remaining = None

        def act(obs, episode):
            global remaining
            if remaining is None:
                [remaining] = obs.proprio["offset"]
            time.sleep(0.002)
            remaining -= (step := min(remaining, 0.5))
            return Action(continuous={"move": [step]})
    """)
    one, many = (score("toy/reach", policy, episodes=8, seed=0, workers=n) for n in (1, 4))
    assert outcomes(one) == outcomes(many)
    assert overall(many).successes == 8


def test_waiting_in_the_kits_queue_is_not_charged_but_the_policys_own_time_is(score, write):
    policy = write("""
        MAX_BATCH = 1

        def act_batch(observations, episodes):
            slow = episodes[0].step == 1 and first_time("slow")
            time.sleep(0.8 if slow else 0.15)
            return [seek(obs) for obs in observations]
    """)
    run = score("toy/reach", policy, episodes=4, workers=4, max_steps=3, action_timeout=0.4)
    [late] = [each.error for each in run.results() if each.error]
    assert "within 0.4 s" in late


def test_threads_that_take_turns_at_the_interpreter_are_each_charged_their_own_time(score, write):
    policy = write("""
        CONCURRENCY = 4

        def act(obs, episode):
            until = time.thread_time() + (0.2 if episode.step == 1 else 0)
            while time.thread_time() < until:
                pass
            return seek(obs)
    """)
    run = score("toy/reach", policy, episodes=4, workers=4, action_timeout=0.7)
    assert overall(run).successes == 4


def test_a_killed_policy_is_restarted_and_loses_only_its_episode(score, write, caplog):
    policy = write("""
        def act(obs, episode):
            if episode.step == 2 and first_time("killed"):
                Path("log.txt").write_text("about to crash")
                os.kill(os.getpid(), signal.SIGKILL)
            return seek(obs)
    """)
    run = score("toy/reach", policy, episodes=20, warmup_timeout=60)
    assert overall(run).successes == 19
    assert next(run.results()).error == "step 2: the policy's process ended (signal 9, Killed)"
    assert caplog.text.count("Restarting") == 1
    assert not [each for each in psutil.Process().children() if policy in each.cmdline()]


def test_a_policy_that_dies_before_an_observation_loses_nothing(score, write):
    policy = write("""
        if not first_time("load") and first_time("second load"):
            raise SystemExit("the GPU is still busy")

        def reset(episode):
            if first_time("killed"):
                os._exit(1)

        def act(obs, episode):
            return seek(obs)
    """)
    assert overall(score("toy/reach", policy, episodes=3, warmup_timeout=60)).successes == 3


@pytest.mark.parametrize(("seconds", "batched"), [(3600, False), (3600, True), (0.6, False)])
def test_a_hung_policy_is_restarted_and_a_slow_one_is_not(
    score, write, monkeypatch, caplog, seconds, batched
):
    monkeypatch.setattr(dispatch, "HANG_SECONDS", 1.5)
    policy = write(f"""
        def act(obs, episode):
            if episode.step == 1 and first_time("hung"):
                time.sleep({seconds})
            return seek(obs)

        if {batched}:
            act_batch = lambda observations, episodes: [*map(act, observations, episodes)]
    """)
    limits = {"action_timeout": 0.3, "warmup_timeout": 600}
    row = overall(score("toy/reach", policy, episodes=3, workers=1, **limits))
    assert (row.scored, row.successes) == (3, 2)
    assert ("Restarting" in caplog.text) == (seconds == 3600)


def test_a_bug_in_reset_stops_the_run_soon_but_after_the_tasks_that_work(
    score, write, monkeypatch, caplog
):
    monkeypatch.setattr(dispatch, "RAISING_SECONDS", 0.1)
    policy = write("""
        def reset(episode):
            return {"reach": 1}[episode.task_name]

        def act(obs, episode):
            return seek(obs)
    """)
    ids = ["toy/graded", "toy/fragile", "toy/hang", "toy/reach"]
    run = score(ids, policy, episodes=2, max_downtime=86_400)
    assert [each.success for each in run.results()] == [True, True]
    assert "it keeps failing before its first observation" in caplog.text
    assert "KeyError" in (run.folder / "faults.log").read_text()


def test_a_policy_that_was_edited_meanwhile_is_not_restarted(score, write, caplog):
    policy = write("""
        def act(obs, episode):
            if episode.step == 0 and not first_time("played"):
                Path("weights").write_text("newer")
                os._exit(1)
            return seek(obs)
    """)
    limits = {"max_downtime": 86_400, "warmup_timeout": 86_400}
    assert score("toy/reach", policy, episodes=3, **limits).scored == 2
    assert "policy.py was not restarted: weights in its folder changed" in caplog.text


@pytest.mark.parametrize("concurrency", [1, 2])
def test_pausing_everything_charges_nobody(project, write, concurrency):
    policy = write(f"""
        CONCURRENCY = {concurrency}

        def act(obs, episode):
            if episode.step == 1 and first_time("thinking"):
                for _ in range(30):
                    time.sleep(0.01)
            return seek(obs)
    """)
    command = ["eval", "toy/reach", "--policy", policy, "--episodes", 2, "--action-timeout", 1]
    with running(*command, "--out", "run") as host:
        eventually((project / "policy/.notes/thinking").exists)
        tree = [psutil.Process(host.pid), *psutil.Process(host.pid).children(recursive=True)]
        for process in tree:
            process.suspend()
        time.sleep(3.5)  # Past the simulator's deadline too.
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.resume()
        assert host.wait() == 0
    row = overall(kinitro.Run("run"))
    assert (row.successes, row.failed_attempts) == (2, {"environment": 0, "platform": 0})


@pytest.mark.usefixtures("docker_engine")
def test_pausing_only_the_host_is_not_charged_to_a_policy_that_containers_reach_through_it(project):
    def act(request, handler):
        if len(policy.received("act")) == 2:
            (process := psutil.Process(host.pid)).suspend()
            threading.Timer(1.5, process.resume).start()
        elif len(policy.received("reset")) == 2 and request["step"]:
            time.sleep(2)
        return seek_goal(request, handler)

    limits = ["--episodes", 2, "--action-timeout", 0.5, "--runtime", "docker", "--out", "run"]
    with (
        PolicyServer(act) as policy,
        running("eval", "toy/reach", "--policy", policy.url, *limits) as host,
    ):
        assert host.wait() == 0
    assert [each.extra.timed_out for each in kinitro.Run("run").results()] == [False, True]


def test_a_policy_gets_neighbouring_observations_whatever_its_chunks(score, write, tmp_path):
    policy = write("""
        HISTORY = 3

        def act(obs, episode):
            start = episode.state = episode.state or obs.proprio["offset"][0]
            steps = [round((start - each.proprio["offset"][0]) * 100) for each in episode.history]
            with (NOTES / "seen").open("a") as file:
                print(steps, file=file)
            return [Action(continuous={"move": [0.01]})] * (1 if episode.step in (0, 9) else 8)
    """)
    [result] = score("toy/reach", policy).results()
    seen = [json.loads(line) for line in (tmp_path / "policy/.notes/seen").read_text().splitlines()]
    assert seen == [[0, 0, 0], [0, 0, 1], [7, 8, 9], [8, 9, 10], [16, 17, 18]]
    observed = int(result.extra.observed_steps, 16)
    assert [step for step in range(20) if observed >> step & 1] == [0, 1, 7, 8, 9, 10, 16, 17, 18]


def test_a_policy_has_none_of_the_secrets_that_kinitro_reads(project, write):
    policy = write("""
        (NOTES / "environment").write_text(repr(dict(os.environ)))

        def act(obs, episode):
            return seek(obs)
    """)
    secrets = ["BASILICA_API_TOKEN", "KINITRO_WORKER_URLS", "KINITRO_WORKER_SECRET", "KUBECONFIG"]
    secrets += ["KINITRO_POLICY_TOKEN", "SSH_AUTH_SOCK", "UV_INDEX_PRIVATE_PASSWORD"]
    urls = dict.fromkeys(["PIP_EXTRA_INDEX_URL", "all_proxy"], "http://me:hunter2@127.0.0.1:1")
    variables = dict.fromkeys(secrets, "hunter2") | urls | {"MODEL_API_KEY": "its-own"}
    commands.kinitro("eval", "toy/reach", "--policy", policy, "--episodes", 1, env=variables)
    environment = (project / "policy/.notes/environment").read_text()
    assert "hunter2" not in environment
    assert "its-own" in environment
