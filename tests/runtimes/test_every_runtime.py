"""The one suite that every runtime passes."""

import asyncio
import signal
from contextlib import aclosing
from dataclasses import replace

import httpx
import pytest

import kinitro
from kinitro import KinitroError
from kinitro.errors import UsageError
from kinitro.host.client import WorkerClient
from kinitro.host.families.catalog import Catalog
from kinitro.host.runtimes import RUNTIMES, open_runtime
from kinitro.host.workers.survey import open_fleet
from tests.runtimes.places import place_named
from tests.support.commands import copy_family, eventually, running
from tests.support.policies import PolicyServer

ENVS = ["roamer/reach", "roamer/graded"]
proof = pytest.mark.proof


def every(*sampled):
    """`make test` samples these. `make proof` runs the others."""
    names = [pytest.param(name, marks=() if name in sampled else proof) for name in RUNTIMES]
    return pytest.mark.parametrize("place", names, indirect=True)


@pytest.fixture
def place(request, roamer):
    with place_named(request.param, request) as found:
        yield found
        if found.owns_workers:
            # A cluster removes what it was told to a moment later.
            eventually(lambda: not found.workers(), 60 * (request.param == "kubernetes"))


def outcomes(run):
    return [
        (result.score, result.extra.fault, result.extra.trajectory_sha256, run.actions(position))
        for position, result in enumerate(run.results())
    ]


def score(out, policies=("expert", "random"), **arguments):
    return kinitro.evaluate(ENVS, list(policies), episodes=3, seed=7, out=out, **arguments)


@pytest.fixture(scope="module")
def expected(_roamer, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, PolicyServer() as policy:
        patch.chdir(_roamer.project)
        run = score(tmp_path_factory.mktemp("run"), ["expert", "random", policy.url], workers=1)
    assert len({each[2] for each in outcomes(run)}) >= 12
    return outcomes(run)


@every("ssh")
def test_results_are_the_same_though_a_worker_is_killed(place, expected, tmp_path):
    killed = []

    def kill_one(*_):
        if not killed:
            killed.append(place.workers()[0])
            place.kill(killed[0])

    with PolicyServer() as policy:
        run = score(
            tmp_path / "run",
            ["expert", "random", *[policy.url] * place.reaches_loopback],
            workers=2,
            runtime=place.options,
            options={"pause": 0.01},
            on_episode=kill_one,
        )
    assert outcomes(run) == expected[: 18 if place.reaches_loopback else 12]


@every()
def test_the_only_worker_is_replaced_in_mid_episode(place, expected, tmp_path):
    def kill_soon(_):
        loop = asyncio.get_running_loop()
        loop.call_later(0.5, loop.run_in_executor, None, place.kill, place.workers()[0])

    run = score(
        tmp_path / "run",
        ["random"],
        workers=1 if place.owns_workers else 2,
        runtime=place.options,
        options={"pause": 0.15},
        on_start=kill_soon,
    )
    assert outcomes(run) == expected[6:12]
    assert "roamer/" in (run.folder / "faults.log").read_text()


@every()
def test_a_worker_answers_only_its_secret_and_says_what_it_runs(place, roamer):
    async def ask():
        async with (
            open_runtime(place.options) as runtime,
            open_fleet(runtime, Catalog().family("roamer")) as fleet,
            fleet.lane() as worker,
            httpx.AsyncClient(trust_env=False) as http,
        ):
            base, _, secret = worker.launch.url.rpartition("/")
            paths = ("/health", f"/{'0' * len(secret)}/health", f"/{secret}/health")
            statuses = [(await http.get(base + path)).status_code for path in paths]
            async with aclosing(WorkerClient(worker.launch.url)) as client:
                return statuses, await client.health(30), secret in await worker.launch.log()

    statuses, health, logged = asyncio.run(ask())
    assert statuses == [404, 404, 200]
    assert health.staged.digest.startswith(roamer.tag.partition(":")[2])
    assert not logged


@every()
def test_a_failure_leaves_nothing_behind_and_a_crash_shows_its_log(place, tmp_path):
    with pytest.raises(KinitroError, match="colour"):
        score(tmp_path / "bad", runtime=place.options, workers=2, options={"colour": "red"})
    run = kinitro.evaluate(
        "roamer/bad-reset", "idle", episodes=1, runtime=place.options, out=tmp_path / "run"
    )
    assert not run.complete
    assert "the scene is missing" in (run.folder / "faults.log").read_text()


@proof
@pytest.mark.parametrize("place", ["basilica", "kubernetes"], indirect=True)
def test_a_loopback_policy_is_refused_before_anything_starts(place, tmp_path):
    with PolicyServer() as policy, pytest.raises(UsageError, match="kinitro miner deploy"):
        score(tmp_path / "run", [policy.url], runtime=place.options)
    assert not place.workers()


@every()
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_host(place, tmp_path, stop):
    command = ("eval", "roamer/reach", "--policy", "idle", "-o", "pause=1", "--workers", 2)
    with running(*command, *place.flags, "--out", tmp_path / "run") as host:
        if stop == signal.SIGINT:  # While they start.
            eventually(place.workers, 120)
        else:
            eventually((tmp_path / "run/run.sqlite").exists, 120)
            assert place.workers()
        host.send_signal(stop)
        _, errors = host.communicate()
    assert "Traceback" not in errors
    if not place.owns_workers:
        assert all(worker.http.get("/health").is_success for worker in place.workers())
    elif stop == signal.SIGKILL:
        eventually(lambda: not place.workers(), 90)


@proof
@pytest.mark.parametrize("place", ["docker", "ssh"], indirect=True)
def test_a_pushed_image_is_used_by_digest_unless_it_is_stale(
    place, roamer, pushed, registry, expected, tmp_path
):
    named = replace(place.options, image=pushed)
    found = replace(place.options, registry=registry) if place.options.hosts else named
    assert outcomes(score(tmp_path / "run", runtime=found)) == expected[:12]
    edited = copy_family(roamer.folder, tmp_path)
    (edited / "env.py").write_text((edited / "env.py").read_text() + "# An edit.\n")
    with pytest.raises(KinitroError, match="is stale"):
        kinitro.evaluate(str(edited), "idle", runtime=named, out=tmp_path / "stale")
