"""Real images and real containers."""

import json
import signal
import subprocess
import sys
import time

import httpx
import pytest

import kinitro as api
from kinitro.host.building.images import content_tag
from kinitro.host.families.catalog import Catalog
from kinitro.host.families.staging import stage
from kinitro.host.runtimes.docker.containers import create_container
from kinitro.host.runtimes.docker.relay import Relay
from kinitro.metadata import Resources
from tests.runtimes.servers import image_registry
from tests.support.commands import (
    TOY,
    copy_family,
    eventually,
    kinitro,
    running,
    served,
)
from tests.support.metaworld_tools import expert_over_http
from tests.support.policies import PolicyServer, seek_goal

SERVE = "CMD python -m kinitro.worker\n"
pytestmark = pytest.mark.usefixtures("docker_engine")


@pytest.fixture(scope="module")
def toy_image(docker_engine, tmp_path_factory):
    """Under a name of its own, so that no other test's containers are taken for these."""
    folder = copy_family(TOY, tmp_path_factory.mktemp("project"), "boxed")
    return folder, kinitro("env", "build", folder).stdout.split()[-1]


def containers(engine, tag):
    return engine.api.containers(all=True, filters={"ancestor": tag})


def hashes(run):
    return [result.extra.trajectory_sha256 for result in run.results()]


@pytest.mark.filterwarnings("ignore:Constant")
def test_metaworlds_expert_on_loopback_succeeds_in_a_container_as_in_a_process(tmp_path):
    def score(runtime):
        with PolicyServer(expert_over_http) as expert:
            run = api.evaluate(
                ["metaworld/reach-v3", "metaworld/pick-place-v3"],
                [f"expert-server={expert.url}", "idle"],
                episodes=1,
                seed=0,
                runtime=runtime,
                options={"privileged": True},
                action_timeout=10,
                out=tmp_path / runtime,
            )
        return run, [request["obs"] for request in expert.received("act")]

    (boxed, seen_boxed), (plain, seen_plain) = score("docker"), score("process")
    assert [result.success for result in boxed.results()] == [True, True, False, False]
    assert hashes(boxed) == hashes(plain)
    assert set(seen_boxed[0]["rgb"]) == {"corner", "corner2"}
    assert sorted(map(json.dumps, seen_boxed)) == sorted(map(json.dumps, seen_plain))
    assert boxed.plan.families["metaworld"].image.startswith("sha256:")


def test_an_image_without_gl_says_how_to_get_it_before_the_run(tmp_path):
    with PolicyServer() as policy, pytest.raises(api.KinitroError, match="--build-arg GL=1"):
        api.evaluate(
            "metaworld/reach-v3",
            policy.url,
            runtime="docker",
            options={"renderer": "gl"},
            out=tmp_path / "run",
        )
    assert not (tmp_path / "run").exists()


@pytest.mark.proof
def test_an_image_built_with_gl_renders_with_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_family(Catalog().family("metaworld").folder, tmp_path, "withgl")
    kinitro("env", "build", "withgl", "--build-arg", "GL=1")
    with running("miner", "mock", "--port", 0) as mock:
        url = mock.stdout.readline().split()[-1]
        run = api.evaluate(
            "withgl/reach-v3",
            url,
            episodes=1,
            max_steps=3,
            runtime="docker",
            options={"renderer": "gl"},
        )
    assert [result.extra.timesteps for result in run.results()] == [3]


def test_a_container_has_no_more_rights_than_it_needs(docker_engine, toy_image):
    folder, tag = toy_image
    with served(folder, "--runtime", "docker", "--slots", 1) as worker:
        [found] = containers(docker_engine, tag)
        container = docker_engine.containers.get(found["Id"])
        status = container.exec_run(["cat", "/proc/self/status"]).output.decode()
        assert "Uid:\t10001" in status
        assert "CapBnd:\t0000000000000000" in status
        assert "NoNewPrivs:\t1" in status
        assert b"Read-only file system" in container.exec_run(["touch", "/var/tmp/x"]).output
        limits = container.attrs["HostConfig"]
        assert (limits["Memory"], limits["PidsLimit"]) == (2048 << 20, 512)
        assert limits["NetworkMode"] == "default"
        assert [port["IP"] for port in found["Ports"]] == ["127.0.0.1"]
        root = worker.url.rpartition("/")[0]
        assert httpx.get(f"{root}/health", trust_env=False).status_code == 404
        assert worker.evaluate("boxed/segfault", policy="idle")["extra"]["fault"] == "environment"
        assert worker.url[-32:].encode() not in container.logs()
    assert not containers(docker_engine, tag)


def test_gpus_are_asked_of_the_engine(docker_engine, toy_image):
    container = create_container(docker_engine, toy_image[1], Resources(), 1, {}, {}, "device=0,1")
    container.remove()
    assert container.attrs["HostConfig"]["DeviceRequests"][0]["DeviceIDs"] == ["0", "1"]


@pytest.mark.parametrize(
    "stop",
    [pytest.param(each, marks=pytest.mark.proof) for each in (signal.SIGINT, signal.SIGTERM)]
    + [signal.SIGKILL],
)
def test_no_container_outlives_the_host(docker_engine, toy_image, tmp_path, stop):
    folder, tag = toy_image
    command = ("eval", folder, "--policy", "idle", "--runtime", "docker", "--workers", 2)
    with running(*command, cwd=tmp_path) as host:
        eventually(lambda: containers(docker_engine, tag))
        host.send_signal(stop)
        _, errors = host.communicate()
    assert "Traceback" not in errors
    if stop == signal.SIGKILL:
        time.sleep(1.5)  # The engine may still be creating the second.
        eventually(lambda: not containers(docker_engine, tag))
    assert not containers(docker_engine, tag)


def test_the_real_affinetes_runs_the_image_in_docker_and_url_mode(toy_image, toy_worker):
    script = """
import asyncio, secrets, sys, affinetes
async def main():
    image, url = sys.argv[1:]
    name = "affinetes-test-" + secrets.token_hex(4)
    boxed = affinetes.load_env(image=image, container_name=name, restart_policy={"Name": "no"})
    try:
        for env in (boxed, affinetes.load_env(mode="url", base_url=url)):
            assert "evaluate" in [m["name"] for m in await env.list_methods(print_info=False)]
            first = (await env.list_environments())[0]
            result = await env.evaluate(task_id=0, env_id=first, policy="expert", timeout=60)
            assert result["success"], result
    finally:
        await boxed.cleanup()
asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", script, toy_image[1], toy_worker.url], check=True)


def test_an_edit_is_built_before_it_is_run_and_idle_closes_pass_the_relay(toy_image, project):
    def answer_then_close(request, handler):
        handler.send(json.dumps(seek_goal(request, handler)).encode())
        time.sleep(0.02)
        handler.close_connection = True

    source = project / "environments/toy/env.py"
    prompt = f"Edited at {time.time()}."
    source.write_text(source.read_text().replace("Reach the goal.", prompt))
    with PolicyServer(answer_then_close) as policy:
        run = api.evaluate("toy/reach", policy.url, episodes=1, runtime="docker")
    assert policy.received("act")[0]["obs"]["extra"]["task_prompt"] == prompt
    assert next(run.results()).success
    subprocess.run(["docker", "rmi", content_tag(stage(Catalog().family("toy")))], check=True)


def test_the_relay_admits_only_its_own_containers():
    with PolicyServer() as policy:
        relay = Relay("127.0.0.1", policy.server_address, {"127.0.0.7"}.__contains__)

        def ask(source):
            transport = httpx.HTTPTransport(local_address=source)
            return httpx.Client(transport=transport).get(f"http://127.0.0.1:{relay.port}/health")

        assert ask("127.0.0.7").status_code == 200
        with pytest.raises(httpx.TransportError):
            ask("127.0.0.8")
        relay.close()
    assert policy.connections == 1


def test_a_failed_build_shows_the_end_of_its_log(project):
    (project / "environments/toy/Dockerfile").write_text(
        "ARG BASE_IMAGE\nFROM ${BASE_IMAGE}\nARG WORD\nRUN echo $WORD is missing && false\n" + SERVE
    )
    done = kinitro("env", "build", "toy", "--no-cache", "--build-arg", "WORD=glue", status=1)
    assert "the build of kinitro/toy" in done.stderr
    assert "glue is missing" in done.stderr


def test_the_hosts_index_settings_reach_the_build_but_not_the_image(docker_engine, project):
    (project / "environments/toy/Dockerfile").write_text(
        "ARG BASE_IMAGE\nFROM ${BASE_IMAGE} AS packages\n"
        'RUN (echo "$PIP_INDEX_URL"; cat "$SSL_CERT_FILE") | tr a-z A-Z > /seen\n'
        "FROM ${BASE_IMAGE}\nCOPY --from=packages /seen /seen\nCOPY . /app\n" + SERVE
    )
    (project / "ca.pem").write_text("hostsecret certificate")
    settings = {
        "PIP_INDEX_URL": "http://u:hostsecret$x@127.0.0.1/",
        "PIP_CERT": f"{project}/ca.pem",
    }
    tag = kinitro("env", "build", "toy", env=settings).stdout.split()[-1]
    look = "cat /seen; env; grep -rs hostsecret /app /run /etc /root /tmp; true"
    inside = docker_engine.containers.run(tag, ["sh", "-c", look], remove=True).decode()
    recorded = json.dumps([docker_engine.api.history(tag), docker_engine.api.inspect_image(tag)])
    docker_engine.images.remove(tag)
    assert "U:HOSTSECRET$X@" in inside
    assert "HOSTSECRET CERTIFICATE" in inside
    assert "hostsecret" not in inside + recorded


@pytest.fixture
def registry(tmp_path):
    with image_registry(tmp_path) as address:
        yield address


@pytest.mark.proof
def test_a_pushed_image_is_used_by_its_digest(docker_engine, toy_image, registry, project):
    arguments = ("--tag", "org/boxed:v1", "--registry", registry, "--push")
    pushed = kinitro("env", "build", toy_image[0], *arguments).stdout.split()[-1]
    assert pushed.startswith(f"{registry}/org/boxed@sha256:")
    docker_engine.images.remove(f"{registry}/org/boxed:v1")
    (project / "registry.json").write_text(json.dumps({"boxed": {"image": pushed}}))
    run = api.evaluate("boxed/reach", "expert", episodes=1, runtime="docker")
    docker_engine.images.remove(pushed)
    assert next(run.results()).success
