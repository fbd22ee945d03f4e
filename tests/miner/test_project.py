"""From `kinitro miner init` to a score, and to an image."""

import os
import signal

import httpx
import numpy as np
import psutil
import pytest

import kinitro as api
from kinitro.errors import KinitroError, UsageError
from kinitro.host.building.builder import BuildOptions
from kinitro.host.policies.image import build_context, build_image
from kinitro.host.policies.project import PolicyProject, create
from kinitro.miner import Action
from kinitro.miner.definition import Definition
from tests.miner.tools import kit, seek
from tests.support.commands import alive, eventually, kinitro_json, printed_url, running

SEEKER = """
from helper import STRIDE
from rl_interface import Action

print("loading", open("weights.txt").read())

def act(obs, episode):
    return Action(continuous={"move": [min(obs.proprio["offset"][0], STRIDE)]})
"""


@pytest.fixture
def folder(tmp_path):
    create(made := tmp_path / "my pölicy")
    return made


@pytest.fixture
def seeker(folder):
    """Saved as Windows would, with a module and a file of its own."""
    (folder / "policy.py").write_text(SEEKER, "utf-8-sig", newline="\r\n")
    (folder / "helper.py").write_text("STRIDE = 0.5")
    (folder / "weights.txt").write_text("the weights")
    return folder


@pytest.fixture
def score(toy_worker, tmp_path):
    def run(policy):
        runtime = api.RuntimeOptions("url", [toy_worker.url])
        return api.evaluate("toy/reach", policy, episodes=3, runtime=runtime, out=tmp_path / "run")

    return run


def test_the_template_scores_unedited_and_other_weights_stop_a_resume(folder, score):
    before = set(psutil.Process().children())
    (folder / "weights.txt").write_text("first")
    results = list(score(str(folder / "policy.py")).results())
    assert [result.error for result in results] == [None] * 3
    assert set(psutil.Process().children()) == before
    (folder / "weights.txt").write_text("later")
    with pytest.raises(KinitroError, match="--policy"):
        score(str(folder / "policy.py"))


def test_a_policy_that_keeps_its_memory_in_a_global_scores_as_it_does_alone(
    folder, toy_worker, tmp_path
):
    (folder / "policy.py").write_text(
        "import time\n"
        "from kinitro.miner import Action\n"
        "def act(obs, episode):\n"
        "    global stride\n"
        "    if episode.step == 0:\n"
        "        stride = obs.proprio['offset'][0] / 8\n"
        "    time.sleep(0.01)\n"
        "    return Action(continuous={'move': [stride]})\n"
    )
    runtime = api.RuntimeOptions("url", [toy_worker.url])
    run = api.evaluate(
        "toy/reach", str(folder), episodes=8, workers=4, seed=0, runtime=runtime, out=tmp_path / "r"
    )
    assert [(each.success, each.extra.timesteps) for each in run.results()] == [(True, 8)] * 8


def test_init_overwrites_nothing(folder):
    (folder / "policy.py").write_text("mine")
    with pytest.raises(UsageError, match="already"):
        create(folder)
    assert (folder / "policy.py").read_text() == "mine"


def test_what_a_policy_prints_stays_out_of_the_json(seeker, toy_worker):
    report = kinitro_json(
        *("eval", "toy/reach", "--policy", "my pölicy/policy.py", "--episodes", 2),
        *("--runtime", "url", "--url", toy_worker.url),
        cwd=seeker.parent,
        env={"KINITRO_POLICY_TOKEN": "for another command"},
    )
    assert [episode["success"] for episode in report["episodes"]] == [True, True]


def test_the_authors_traceback_is_shown_once(folder, score, capfd):
    (folder / "policy.py").write_text("def act(obs, episode):\n    return obs.get_image('nose')\n")
    results = list(score(str(folder)).results())
    assert all(
        "no camera 'nose'" in each.error and "policy.py, line 2" in each.error for each in results
    )
    shown = capfd.readouterr().err
    assert shown.count("Traceback") == 1
    assert "return obs.get_image('nose')" in shown
    assert "calling.py" not in shown


def test_a_policy_that_cannot_load_starts_no_run(folder, score, capfd, tmp_path):
    (folder / "policy.py").write_text("import no_such_module\n")
    with pytest.raises(KinitroError, match="did not start"):
        score(str(folder))
    assert "(policy.py, line 1). List its package in requirements.txt" in capfd.readouterr().err
    assert not (tmp_path / "run").exists()
    with pytest.raises(UsageError, match="miner init"):
        score(str(folder / "absent.py"))


def test_a_policy_gets_none_of_our_arguments_and_may_refuse_to_load(folder, score, capfd):
    (folder / "policy.py").write_text("import sys\nsys.exit(f'no weights in {sys.argv[1:]}')\n")
    with pytest.raises(KinitroError, match="did not start"):
        score(str(folder))
    assert capfd.readouterr().err == "error: policy.py could not be loaded: no weights in []\n"


@pytest.mark.parametrize(
    ("act", "complaint"),
    [
        (lambda *_: np.zeros(1), "got ndarray; return Action("),
        (
            lambda *_: Action(continuous={"move": None}),
            "HTTP 500: invalid Action: continuous.move: Input should be a valid list (test_",
        ),
    ],
)
def test_a_common_slip_is_named_in_plain_words(toy, act, complaint):
    with kit(act=act) as server:
        assert complaint in toy.evaluate(0, base_url=server.url)["error"]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({}, r"no function act\(obs, episode\), nor a class RobotPolicy"),
        ({"act": lambda obs: None}, r"write it as act\(obs, episode\)"),
        ({"act": seek, "reset": lambda: None}, r"write it as reset\(episode\)"),
        ({"act": seek, "CONCURRENCY": 0}, "greater than 0"),
    ],
)
def test_a_wrong_definition_is_refused_at_load(fields, complaint):
    with pytest.raises(ValueError, match=complaint):
        Definition(**fields)


def test_a_wrong_token_is_reported_before_the_run(score):
    with kit(act=seek, token="sesame") as server:
        with pytest.raises(KinitroError, match="token is missing or wrong"):
            score(server.url)
        run = score(api.Entrant(server.url, headers={"Authorization": "Bearer sesame"}))
    assert all(result.success for result in run.results())
    assert not any(b"sesame" in path.read_bytes() for path in run.folder.iterdir())


def test_serve_runs_it_with_its_own_requirements_until_interrupted(folder, toy):
    (folder / "requirements.txt").write_text("# Not one of Kinitro's.\nroman==5.0\n")
    with (folder / "policy.py").open("a") as file:
        file.write("import roman\n")
    with running("miner", "serve", folder, "--port", 0) as process:
        assert toy.evaluate(0, base_url=printed_url(process))["extra"]["finished"]
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), "Traceback" in process.stderr.read()) == (0, False)


def test_a_killed_eval_leaves_no_policy_behind(folder, toy_worker):
    (folder / "policy.py").write_text(
        "import os, subprocess, time\n"
        "child = subprocess.Popen(['sleep', '600'])\n"
        "print(os.getpid(), child.pid)\n"
        "time.sleep(600)\n"
    )
    arguments = ("--policy", folder, "--runtime", "url", "--url", toy_worker.url)
    with running("eval", "toy/reach", *arguments, cwd=folder) as process:
        started = [psutil.Process(int(pid)) for pid in process.stderr.readline().split()]
        os.kill(process.pid, signal.SIGKILL)
    assert len(started) == 2
    eventually(lambda: not alive(started))


def test_an_images_context_has_the_kit_and_no_hidden_file(seeker):
    (seeker / ".env").write_text("SECRET=1")
    names = build_context(PolicyProject(seeker)).keys()
    assert names >= {"weights.txt", "rl_interface.py", "kinitro/rl_interface.py"}
    assert not any(name.startswith((".env", "kinitro/host", "kinitro/worker")) for name in names)


@pytest.mark.proof
def test_a_policys_container_is_scored_by_a_workers_container(seeker, docker_engine, project):
    tag = build_image(PolicyProject(seeker), docker_engine, BuildOptions())
    container = docker_engine.containers.run(
        tag,
        detach=True,
        read_only=True,
        environment={"KINITRO_POLICY_TOKEN": "sesame"},
        ports={"8000/tcp": ("127.0.0.1", None)},
    )
    try:
        eventually(lambda: b"is at" in container.logs())
        container.reload()
        address = container.attrs["NetworkSettings"]["Networks"]["bridge"]["IPAddress"]
        url = f"http://{address}:8000"
        assert httpx.post(f"{url}/reset", trust_env=False).status_code == 401
        entrant = api.Entrant(url, headers={"Authorization": "Bearer sesame"})
        run = api.evaluate("toy/reach", entrant, episodes=2, workers=1, runtime="docker")
        assert [result.success for result in run.results()] == [True, True]
        assert run.plan.families["toy"].image
        unboxed = api.evaluate("toy/reach", str(seeker), episodes=2, workers=1, runtime="docker")
        assert [result.success for result in unboxed.results()] == [True, True]
        assert container.exec_run("id -u").output == b"10001\n"
    finally:
        container.remove(force=True)
        docker_engine.images.remove(tag, noprune=True)
