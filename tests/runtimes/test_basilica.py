"""The real SDK, against the stand-in."""

import json
import logging
import os
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import kinitro as api
from kinitro.errors import KinitroError, UsageError
from kinitro.host.runtimes.service_calls import Passing
from tests.support.commands import copy_family, eventually, kinitro, kinitro_json

proof = pytest.mark.proof


@pytest.fixture
def score(roamer, basilica, pushed, tmp_path):
    def play(env="roamer/reach", policy="expert", image=pushed, ttl=None, gpus=None, **arguments):
        runtime = api.RuntimeOptions("basilica", image=image, ttl=ttl, gpus=gpus)
        arguments = {"episodes": 2, "seed": 1, "out": tmp_path / "run"} | arguments
        return api.evaluate(env, policy, runtime=runtime, **arguments)

    yield play
    assert not basilica.live


def test_n_deployments_play_a_whole_run_through_429s_5xx_and_slow_starts(score, basilica, pushed):
    basilica.start_seconds = 1
    basilica.troubles = {"POST": [429, -502, 503], "GET": [429, 500, 0, 503], "DELETE": [500, 429]}
    run = score(workers=2, episodes=12)
    assert run.complete
    assert run.plan.families["roamer"].image == pushed
    assert not any(basilica.troubles.values())
    first, second = basilica.created
    assert (first["image"], first["ttlSeconds"]) == (pushed, 3600)
    assert first["resources"] == {"cpu": "250m", "memory": "512Mi"}
    secret = first["env"]["KINITRO_WORKER_SECRET"]
    assert secret != second["env"]["KINITRO_WORKER_SECRET"]
    assert not any(secret.encode() in path.read_bytes() for path in run.folder.iterdir())


@proof
def test_a_gateway_that_cuts_long_requests_loses_no_episode(score, basilica):
    basilica.gateway_seconds = 1.2
    run = score(policy="idle", options={"pause": 0.2})
    assert [result.extra.timesteps for result in run.results()] == [20, 20]
    assert basilica.cuts >= 4
    assert not (run.folder / "faults.log").exists()
    runtime = api.RuntimeOptions("basilica", image=basilica.created[0]["image"])
    assert api.verify(run, runtime=runtime).passed


@proof
def test_a_deployment_is_replaced_before_its_ttl_ends(score, basilica):
    run = score(policy="idle", episodes=40, ttl=30, options={"pause": 0.04})
    assert run.complete
    assert len(basilica.created) > 1
    assert not basilica.expired
    assert not (run.folder / "faults.log").exists()


@proof
def test_a_deployment_that_expires_in_mid_run_is_replaced(score, basilica):
    def age(_):
        [deployment] = basilica.live.values()
        deployment.created -= 3600

    run = score(policy="idle", options={"pause": 0.1}, on_start=age)
    assert run.complete
    assert (basilica.expired, len(basilica.created)) == (1, 2)
    assert "its time ran out" in (run.folder / "faults.log").read_text()


def test_a_failed_deployment_gives_the_services_reason(score, basilica):
    basilica.failure = "no node has 2 free GPUs"
    with pytest.raises(KinitroError, match="failed: no node has 2 free GPUs"):
        score(gpus="2")
    assert basilica.created[0]["resources"]["gpus"]["count"] == 2


def test_a_deployment_that_never_starts_is_deleted(score, basilica, monkeypatch):
    monkeypatch.setattr("kinitro.host.runtimes.basilica.account.PLACEMENT_SECONDS", 0.2)
    basilica.start_seconds = 600
    with pytest.raises(KinitroError, match=r"not ready after 0.2 s \(pulling\)"):
        score()


@proof
def test_what_cannot_be_deleted_is_named_and_left_to_the_janitor(
    score, basilica, monkeypatch, caplog
):
    monkeypatch.setattr(Passing, "patience", 0)
    basilica.troubles["DELETE"] = [503, 503]
    with caplog.at_level(logging.WARNING, "kinitro"):
        assert score().complete
    assert basilica.created[0]["instanceName"].removesuffix("0") in caplog.text
    eventually(lambda: not basilica.live)


def test_mistakes_are_found_before_money_is_spent(score, basilica, registry, monkeypatch, tmp_path):
    def refused(kind, message, **arguments):
        with pytest.raises(kind, match=message):
            score(**arguments)

    refused(UsageError, "--registry R", image=None)
    refused(KinitroError, "has not been pushed", image=f"{registry}/kinitro/roamer:v9")
    refused(UsageError, "cannot name an image", image="Not an image")
    refused(UsageError, "takes a count", gpus="all")
    refused(UsageError, "kinitro miner deploy", policy="http://127.0.0.1:9")
    edited = copy_family(Path("environments/roamer"), tmp_path)
    (edited / "env.py").write_text((edited / "env.py").read_text() + "# An edit.\n")
    refused(KinitroError, "is stale", env=str(edited))
    monkeypatch.setenv("BASILICA_API_TOKEN", "wrong")
    refused(KinitroError, "BASILICA_API_TOKEN was refused.*invalid API key")
    monkeypatch.delenv("BASILICA_API_TOKEN")
    refused(UsageError, "set BASILICA_API_TOKEN")
    monkeypatch.setitem(sys.modules, "basilica", None)
    refused(KinitroError, r"kinitro\[basilica\]")
    assert not basilica.created


@proof
def test_a_family_that_is_only_an_image_takes_its_size_from_the_registry(
    score, basilica, pushed, tmp_path, monkeypatch
):
    (tmp_path / "registry.json").write_text(json.dumps({"roamer": {"image": pushed}}))
    monkeypatch.chdir(tmp_path)
    assert score(image=None).complete
    assert basilica.created[0]["resources"]["memory"] == "512Mi"


@proof
def test_long_lived_workers_are_pushed_made_listed_used_and_deleted(roamer, basilica, registry):
    arguments = ("roamer", "--registry", f"{registry}/team", "--name", "pool")
    made = kinitro("deploy", "create", *arguments, "--workers", 2, "--slots", 2, "--ttl", "2h")
    urls = made.stdout.split()
    assert "Pushing" in made.stderr
    assert {each["ttlSeconds"] for each in basilica.created} == {7200}
    assert basilica.created[0]["image"].startswith(f"{registry}/team/kinitro/roamer@sha256:")
    assert basilica.created[0]["resources"] == {"cpu": "500m", "memory": "1024Mi"}
    assert "exists" in kinitro("deploy", "create", *arguments, status=2).stderr

    assert kinitro("deploy", "list", "--urls").stdout.split() == urls
    table = kinitro("deploy", "list").stdout
    assert "kinitro-pool-1" in table
    assert not any(url[-32:] in table for url in urls)
    kept = list(Path(os.environ["XDG_STATE_HOME"]).glob("kinitro/deployments/*"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in kept] == [0o600] * 2

    command = ("eval", "roamer/bad-reset", "--policy", "idle", "--episodes", 1, "--runtime", "url")
    kinitro(*command, env={"KINITRO_WORKER_URLS": " ".join(urls)}, status=1)
    assert "the scene is missing" in kinitro("deploy", "logs", "pool").stdout

    assert "Did you mean" in kinitro("deploy", "delete", "kinitro-pol-0", status=2).stderr
    kinitro("deploy", "delete", "pool-0")
    assert [each["name"] for each in kinitro_json("deploy", "list")] == ["kinitro-pool-1"]
    kinitro("deploy", "delete", "--all")
    assert not basilica.live
    assert not any(path.exists() for path in kept)


@proof
def test_deploy_create_leaves_nothing_if_it_fails(roamer, basilica, pushed):
    basilica.start_seconds = 600
    basilica.troubles["POST"] = [0, 0, 400]
    kinitro("deploy", "create", "roamer", "--image", pushed, "--workers", 3, status=1)
    assert len(basilica.created) == 2
    assert not basilica.live


@proof
def test_a_deployed_policy_is_scored_at_the_url_that_was_printed(
    roamer, basilica, registry, docker_engine, tmp_path
):
    (tmp_path / "mover").mkdir()
    (tmp_path / "mover/policy.py").write_text(
        "import os\nfrom kinitro.rl_interface import Action\n\ndef act(obs, episode):\n"
        "    step = min(obs.proprio['offset'][0], float(os.environ['STRIDE']))\n"
        "    return Action(continuous={'move': [step]})\n"
    )
    secrets = {"KINITRO_POLICY_TOKEN": "open-sesame", "STRIDE": "0.5"}
    command = ("miner", "deploy", tmp_path / "mover", "--registry", registry, "--env", "STRIDE")
    [url] = kinitro(*command, "--ttl", "never", env=secrets).stdout.split()
    assert "ttlSeconds" not in basilica.created[0]
    assert httpx.post(f"{url}/reset", json={}, trust_env=False).status_code == 401
    entrant = api.Entrant(url, headers={"Authorization": "Bearer open-sesame"})
    run = api.evaluate("roamer/reach", entrant, episodes=2, out=tmp_path / "run")
    assert [result.success for result in run.results()] == [True, True]
    kinitro("deploy", "delete", "--all")
    built = basilica.created[0]["image"].partition("@")[0].removeprefix(f"{registry}/")
    [tag] = docker_engine.images.list(built)[0].tags[-1:]
    subprocess.run(["docker", "rmi", tag], check=True)

    absent = kinitro("miner", "deploy", "--image", f"{registry}/absent:v1", status=1)
    assert "has not been pushed" in absent.stderr
    assert len(basilica.created) == 1
