"""`kinitro` as a user runs it, on the process runtime."""

import importlib.metadata
import re
import signal
import subprocess
import sys

import psutil
import pytest
import typer
from typer.testing import CliRunner

from kinitro import KinitroError, Run
from kinitro.cli import app
from kinitro.cli.options import runtime_options
from kinitro.host.extras import import_extra
from kinitro.host.families.catalog import Catalog
from kinitro.host.runtimes.process import install
from tests.support.commands import (
    ROOT,
    alive,
    eventually,
    free_port,
    kinitro,
    kinitro_json,
    printed_url,
    running,
)


def test_the_mock_is_scored_and_json_is_all_that_is_printed(project):
    with running("miner", "mock", "--port", 0) as mock:
        url = printed_url(mock)
        report = kinitro_json("eval", "toy/reach", "toy/gra*", "--policy", url, "--episodes", 2)
    assert set(report) == {"run", "summary", "episodes"}
    played = [(each["extra"]["env_id"], each["extra"]["task_id"]) for each in report["episodes"]]
    assert played == [("toy/reach", 0), ("toy/reach", 1), ("toy/graded", 0), ("toy/graded", 1)]
    assert [row["name"] for row in report["summary"]] == [
        "toy/reach",
        "toy/graded",
        "toy",
        "overall",
    ]
    assert not any(each["extra"]["fault"] for each in report["episodes"])
    assert "4 of 4 episodes verified" in kinitro("verify", report["run"]).stdout


def test_a_table_shows_counts_intervals_marks_and_what_is_unscored(project):
    done = kinitro(
        *("eval", "toy/reach", "toy/bad-reset", "--policy", "expert", "-o", "privileged=true"),
        *("--episodes", 1, "--out", "run"),
        status=1,
    )
    assert "1/1" in done.stdout
    assert "3.4% - 100.0%" in done.stdout
    assert "1 unscored" in done.stdout
    assert "PRIVILEGED" in done.stdout
    assert "the run is incomplete: 1 of 2" in done.stderr
    assert Run("run").commitment in done.stderr
    assert str(Run("run").plan.seed) not in done.stdout + done.stderr
    assert {path.stat().st_mode & 0o777 for path in (project / "run").iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("metaworld/raech-v3 --policy expert", 2, "Did you mean 'metaworld/reach-v3'?"),
        ("metawrld/push-v3 --policy expert", 2, "Did you mean 'metaworld/push-v3'?"),
        ("toy --policy expret", 2, "Did you mean 'expert'?"),
        ("toy --policy idle -o privilegd=true", 2, "Did you mean 'privileged'?"),
        ("toy/reach --policy idle --out environments/toy/env.py/run", 1, "Choose another --out"),
        ("toy --policy idle --runtime docker", 1, "use --runtime process"),
        (f"toy --policy http://127.0.0.1:{free_port()}", 1, "kinitro miner mock"),
        (
            "toy --policy http://127.0.0.1:1 --policy http://127.0.0.1:2 --policy-header A:b",
            2,
            "say whose it is",
        ),
    ],
    ids=range(8),
)
def test_a_mistake_gets_one_message_with_the_next_step(project, arguments, status, message):
    no_engine = {"DOCKER_HOST": f"unix://{project}/nothing.sock"}
    done = kinitro("eval", *arguments.split(), status=status, env=no_engine)
    assert message in done.stderr
    assert done.stdout == ""
    assert not (project / "runs").exists()


def test_a_worker_that_dies_at_start_shows_its_log(project):
    (project / "environments/toy/env.py").write_text("import a_missing_simulator\n")
    done = kinitro("eval", "toy", "--policy", "idle", status=1)
    assert done.stderr.count("worker died while starting") == 1
    assert "No module named 'a_missing_simulator'" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_host_even_a_hung_one(project, stop):
    with running("eval", "toy/hang", "--policy", "idle", "--workers", 1) as host:

        def family():
            found = alive(psutil.Process(host.pid).children(recursive=True))
            return found if any(each.name() == "sleep" for each in found) else None

        started = eventually(family)
        host.send_signal(stop)
        _, errors = host.communicate()
    eventually(lambda: not alive(started), seconds=10)
    if stop != signal.SIGKILL:
        assert host.returncode == 1
        assert "To resume, repeat the command with --out" in errors
        assert "Traceback" not in errors


def test_a_killed_run_resumes_to_the_same_results_as_an_unbroken_one(project):
    command = ("eval", "toy/graded", "--policy", "random", "--episodes", 300)
    with running(*command, "--out", "run") as host:
        eventually(lambda: (project / "run/run.sqlite").exists() and Run("run").scored > 10)
        host.kill()
    kept = {each.position: each.result for each in Run("run").episodes()}
    assert 10 < len(kept) < 300
    resumed = kinitro_json(*command, "--out", "run")["episodes"]
    unbroken = kinitro_json(*command, "--seed-from", "run")["episodes"]
    assert [each["extra"]["trajectory_sha256"] for each in resumed] == [
        each["extra"]["trajectory_sha256"] for each in unbroken
    ]
    assert all(Run("run").episode(position).result == each for position, each in kept.items())


def test_doctor_passes_without_docker_and_fails_on_a_broken_family(project):
    (project / "environments/toy/metadata.json").write_text("{")
    no_engine = {"DOCKER_HOST": f"unix://{project}/nothing.sock", "UV_OFFLINE": "1"}
    checks = kinitro_json("doctor", status=1, env=no_engine)["checks"]
    status = {check["name"]: check["status"] for check in checks}
    assert (status["toy"], status["metaworld"], status["docker"]) == ("fail", "ok", "warn")


def test_help_loads_no_heavy_library():
    script = "import sys, kinitro.cli; assert not {'numpy', 'pydantic', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_eval_starts_its_workers_before_it_loads_the_slow_libraries():
    script = (
        "import sys, kinitro.cli.summary_view, kinitro.host.scoring.evaluation;"
        "assert not {'aiohttp', 'docker', 'httpx', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_a_worker_keeps_its_bytecode_even_if_the_host_does_not(project):
    (project / "environments/toy/unique.txt").write_text(str(project))
    kinitro("env", "info", "toy/reach", env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert list(install(Catalog().family("toy")).context.glob("__pycache__/env.*.pyc"))
    assert not list(project.rglob("__pycache__"))


def test_a_missing_extra_is_named_with_the_way_to_get_it():
    with pytest.raises(KinitroError, match=r"-m pip install 'kinitro\[absent\]'"):
        import_extra("absent")


def test_the_version_is_the_installed_one():
    assert kinitro("--version").stdout == f"kinitro {importlib.metadata.version('kinitro')}\n"


def test_exported_worker_urls_are_left_to_the_url_runtime(monkeypatch):
    monkeypatch.setenv("KINITRO_WORKER_URLS", "http://127.0.0.1:1/a http://127.0.0.1:2/b")
    assert len(runtime_options("url").urls) == 2
    assert not runtime_options("process").urls


def single_valued_options(command, words=()):
    for name, each in getattr(command, "commands", {}).items():
        yield from single_valued_options(each, (*words, name))
    for each in command.params:
        if each.param_type_name == "option" and not (each.multiple or each.is_flag):
            yield words, each.opts[0]


def test_no_command_drops_the_first_of_two_values():
    found = list(single_valued_options(typer.main.get_command(app)))
    assert {(("eval",), "--seed"), (("env", "check"), "--episodes")} <= set(found)
    for words, flag in found[::5]:
        done = CliRunner().invoke(app, [*words, flag, "7171", f"{flag}=8282"])
        assert done.exit_code == 2
        assert re.search(f"{flag}.*given twice", done.output), (words, flag)
        assert "7171" not in done.output


def test_a_value_may_be_repeated_and_a_list_may_grow(project):
    command = ["eval", "toy/reach", "--policy", "idle", "--policy", "expert", "--episodes", 1]
    assert "given twice" in kinitro(*command, "--seed", 0, "--seed", 1, status=2).stderr
    assert Run(kinitro_json(*command, "--seed", 3, "--seed=3")["run"]).plan.seed == 3


def test_a_user_with_no_home_and_no_account_is_told_what_to_set():
    script = "import pwd, kinitro.cli; pwd.getpwuid = {}.__getitem__; kinitro.cli.main()"
    command = [sys.executable, "-c", script, "eval", "metaworld/reach-v3", "--policy", "idle"]
    done = subprocess.run(command, env={}, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert "Set KINITRO_CACHE_DIR" in done.stderr
