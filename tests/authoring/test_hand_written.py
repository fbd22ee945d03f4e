"""Actors with a loop of their own, and families that are only an image."""

import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest

import kinitro as api
from kinitro.errors import KinitroError, UsageError
from kinitro.host.authoring.checking import CheckOptions, check_async
from kinitro.host.authoring.folders import new_family
from kinitro.host.building.builder import BuildOptions, build
from kinitro.host.building.packages import LENT_FOLDER
from kinitro.host.building.wrapping import split_last_copies
from kinitro.host.families.staging import File, platform_files
from kinitro.worker.checks import CHECKS
from tests.support.commands import copy_family, kinitro, kinitro_json
from tests.support.policies import PolicyServer

LEGACY = Path(__file__).with_name("legacy")
STOCK_SERVER = b"""ARG BASE_IMAGE
FROM ${BASE_IMAGE} AS packages
RUN python -m pip install --target /opt/packages fastapi uvicorn numpy \\
    && python -m pip install --target /opt/packages --no-deps affinetes==0.2.0
FROM ${BASE_IMAGE}
COPY --from=packages /opt/packages /opt/packages
COPY . /app
ENV PYTHONPATH=/app:/opt/packages/affinetes/templates:/opt/packages
CMD ["python", "-m", "uvicorn", "http_server:app", "--host", "0.0.0.0"]
"""


@pytest.fixture(autouse=True)
def in_an_empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score(envs, **arguments):
    with PolicyServer() as policy:
        return api.evaluate(envs, policy.url, episodes=1, workers=1, **arguments)


def assert_dispatched(run):
    [result] = [each for each in run.results() if each.extra.fault is None]
    assert (result.extra.env_id, result.score, result.success) == ("legacy/guess-v0", 1, True)
    assert result.extra.given_seed == result.extra.actor_seed == result.extra.seed % 2**31
    assert (result.extra.author, result.extra.given_timeout) == ("Zoë", 60)
    assert not run.plan.families["legacy"].verifiable
    return result


def test_it_is_dispatched_as_it_is_and_an_impossible_score_is_not_counted(tmp_path):
    copy_family(LEGACY, tmp_path)
    run = score("legacy")
    assert_dispatched(run)
    assert not run.complete
    assert "unverifiable" in {each.verdict for each in api.verify(run).findings}


def test_its_policys_outage_is_waited_out(tmp_path):
    statuses = iter([200, 502, 502, 502, 502])
    copy_family(LEGACY, tmp_path)
    with PolicyServer(health=lambda _, handler: handler.send(b"{}", next(statuses, 200))) as policy:
        run = api.evaluate("legacy/guess-v0", policy.url, episodes=1)
    assert run.summary()[-1].successes == 1
    assert [route for route, _ in policy.requests] == ["health"] * 6 + ["act"]


def test_a_flag_that_it_cannot_honour_is_refused(tmp_path):
    copy_family(LEGACY, tmp_path)
    with pytest.raises(UsageError, match="a built-in policy"):
        api.evaluate("legacy", "idle", episodes=1, workers=1)


def test_checks_that_need_our_loop_do_not_apply(tmp_path):
    folder = copy_family(LEGACY, tmp_path)
    (folder / "rl_interface.py").write_text("MINE = 1")
    (folder / "env.py").write_text(
        "from rl_interface import MINE\nclass Actor:\n def evaluate(self, task_id): ..."
    )
    report = asyncio.run(check_async("legacy", options=CheckOptions(workers=1)))
    assert (report.passed, report.env_ids) == (True, ["legacy/default"])
    assert {each.check: each.status for each in report.checks} == {
        "files": "passed",
        "pins": "warning",
        "no-platform-copy": "warning",
        "starts": "passed",
        **dict.fromkeys(CHECKS, "not applicable"),
    }


@pytest.mark.parametrize(
    ("ending", "put_off"),
    [
        (
            "COPY a \\\r\n b /c/\r\n# why\r\nENV A=1\r\ncopy d /e\r\nCMD x",
            "COPY a \\\n b /c/\ncopy d /e\n",
        ),
        ("COPY a /b\nRUN x \\\n COPY c d", ""),
        ("COPY a b\nWORKDIR /c\nCOPY d e", "COPY d e\n"),
        ("COPY a b\nCOPY --from=c d e", ""),
        ("COPY a $HOME", ""),
    ],
)
def test_only_copies_that_nothing_needs_are_put_off(ending, put_off):
    dockerfile = f"FROM python\n{ending}"
    rest, copies = split_last_copies(dockerfile)
    assert copies == put_off
    assert sorted((rest + copies).split()) == sorted(dockerfile.split())


@pytest.fixture
def forget(docker_engine):
    """Takes tags to remove afterwards."""
    tags = []
    yield tags.extend
    for tag in tags:
        docker_engine.api.remove_image(tag)


@pytest.mark.proof
def test_its_own_dockerfile_builds_and_keeps_nothing_of_the_host(tmp_path, docker_engine, forget):
    source = copy_family(LEGACY, tmp_path) / "env.py"
    first = kinitro("env", "build", "legacy").stdout.split()[-1]
    source.write_text(source.read_text().replace('"given_seed"', '"edited": 1, "given_seed"'))
    tag = kinitro("env", "build", "legacy").stdout.split()[-1]
    forget([first, tag, "kinitro/legacy:latest"])
    # The edit redid nothing up to the flattened layer, which holds the server's packages.
    assert len({docker_engine.api.history(each)[-1]["Id"] for each in (first, tag)}) == 1
    result = assert_dispatched(score("legacy/guess-v0", runtime="docker"))
    assert (result.extra.greeting, result.extra.edited) == ('a "quoted" $word', 1)
    index = os.environ.get("PIP_INDEX_URL", LENT_FOLDER)
    search = f"ls -d {LENT_FOLDER} /root/.cache/pip; grep -rlF '{index}' /root /run /opt /app; true"
    command = ["sh", "-c", f"({search}) 2>/dev/null"]
    assert docker_engine.containers.run(tag, command, user="0", remove=True) == b""
    record = json.dumps([docker_engine.api.history(tag), docker_engine.api.inspect_image(tag)])
    assert LENT_FOLDER not in record
    assert index not in record


@pytest.mark.proof
def test_an_image_with_the_stock_server_needs_one_entry(tmp_path, docker_engine, forget):
    files = {name: File((LEGACY / name).read_bytes()) for name in ("env.py", "metadata.json")}
    files |= {**platform_files(), "Dockerfile": File(STOCK_SERVER)}
    build(docker_engine, files, "kinitro-test/stock:1", BuildOptions())
    forget(["kinitro-test/stock:1"])
    (tmp_path / "registry.json").write_text('{"legacy": {"image": "kinitro-test/stock:1"}}')
    assert_dispatched(score("legacy/guess-v0", runtime="docker"))
    report = kinitro_json("env", "check", "legacy", "--runtime", "docker")
    assert report["env_ids"] == ["legacy/guess-v0", "legacy/overrated-v0"]
    assert report["counts"]["passed"] == 1


@pytest.mark.proof
def test_the_template_builds_and_then_needs_only_its_image(tmp_path, forget):
    folder = new_family("shipped")
    tag = kinitro("env", "build", "shipped").stdout.split()[-1]
    forget([tag, "kinitro/shipped:latest"])
    shutil.rmtree(folder)
    entries = {"shipped": {"image": tag}, "renamed": {"image": tag}}
    (tmp_path / "registry.json").write_text(json.dumps(entries))
    report = kinitro_json("env", "check", "shipped", "--runtime", "docker")
    assert report["counts"] == {"not applicable": 3, "passed": 1 + 2 * len(CHECKS)}
    run = api.evaluate("shipped", "expert", episodes=1, runtime="docker")
    assert [result.success for result in run.results()] == [True, True]
    with pytest.raises(KinitroError, match="serves the family shipped"):
        api.evaluate("renamed", "expert", runtime="docker")
    with pytest.raises(KinitroError, match="--runtime docker"):
        api.evaluate("shipped", "expert")
