"""A real single-node cluster, whose namespace enforces the `restricted` standard."""

import json
import logging
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml

import kinitro as api
from kinitro.errors import KinitroError
from kinitro.host import deployments
from kinitro.host.families.catalog import Catalog
from tests.support.commands import ROOT, copy_family, eventually, kinitro, running

proof = pytest.mark.proof


def score(out, env="roamer/reach", play=None, **options):
    runtime = api.RuntimeOptions("kubernetes", **options)
    return api.evaluate(env, "expert", runtime=runtime, out=out / "run", **(play or {}))


@pytest.fixture
def emptied(cluster, roamer):
    yield cluster
    eventually(lambda: not cluster.items("pods,jobs,secrets"), 90)


def test_the_manifest_asks_for_the_familys_size_and_keeps_the_secret_in_a_secret(roamer):
    options = api.RuntimeOptions(image="org/roamer:v1", gpus="1", namespace="robots")
    text = deployments.manifest(Catalog().family("roamer"), options, 3, 2, None)
    secret, service, workload = yaml.safe_load_all(text)
    assert text.count(secret["stringData"]["secret"]) == 1
    assert service["metadata"]["namespace"] == "robots"
    assert workload["spec"]["replicas"] == 3
    [container] = workload["spec"]["template"]["spec"]["containers"]
    wanted = {"cpu": "500m", "memory": "1024Mi", "nvidia.com/gpu": "1"}
    assert container["resources"]["requests"] == wanted


@pytest.mark.parametrize("text", [None, "", "a: [hunter2", "clusters: 3", "- hunter2"])
def test_a_kubeconfig_that_is_absent_or_broken_is_named(roamer, tmp_path, text):
    if text is not None:
        (tmp_path / "no-kubeconfig").write_text(text)
    with pytest.raises(KinitroError, match="no-kubeconfig") as raised:
        score(tmp_path, image="org/roamer:v1")
    assert "hunter2" not in str(raised.value)


@proof
def test_a_run_outlasts_its_lease_by_renewing_it(emptied, image, tmp_path):
    def look(run):
        [pod], [secret] = emptied.items("pods"), emptied.items("secrets")
        seen.update(pod=pod, secret=secret, began=time.monotonic())

    seen = {}
    play = {"episodes": 4, "seed": 1, "options": {"pause": 0.7}, "on_start": look}
    run = score(tmp_path, play=play, image=image, ttl=12)
    assert time.monotonic() - seen["began"] > 12
    assert run.complete
    assert not (run.folder / "faults.log").exists()
    [container] = seen["pod"]["spec"]["containers"]
    assert container["resources"]["requests"] == {"cpu": "250m", "memory": "512Mi"}
    assert {"startupProbe", "readinessProbe", "livenessProbe"} <= container.keys()
    assert (
        container["env"][0]["valueFrom"]["secretKeyRef"]["name"]
        == seen["secret"]["metadata"]["name"]
    )


@proof
def test_a_host_that_slept_past_its_lease_takes_a_new_one(emptied, image, tmp_path):
    command = ("eval", "roamer/reach", "--policy", "idle", "-o", "pause=0.2", "--episodes", 1)
    flags = ("--runtime", "kubernetes", "--image", image, "--ttl", 10, "--out", tmp_path / "run")
    with running(*command, *flags) as host:
        eventually((tmp_path / "run/run.sqlite").exists, 120)
        host.send_signal(signal.SIGSTOP)
        try:
            assert len(emptied.items("pods,jobs,secrets")) == 3
            eventually(lambda: not emptied.items("pods,jobs,secrets"), 90)
        finally:
            host.send_signal(signal.SIGCONT)
        assert host.wait() == 0, host.stderr.read()


@proof
def test_the_clusters_reasons_are_shown(emptied, image, tmp_path, monkeypatch, caplog):
    with pytest.raises(KinitroError, match=r"failed: (ErrImagePull|ImagePullBackOff)"):
        score(tmp_path, image="127.0.0.1:9/absent:v1")
    with pytest.raises(KinitroError, match='namespaces "nowhere" not found'):
        score(tmp_path, image=image, namespace="nowhere")
    edited = copy_family(Path("environments/roamer"), tmp_path)
    (edited / "env.py").write_text((edited / "env.py").read_text() + "# An edit.\n")
    with pytest.raises(KinitroError, match="is stale"):
        score(tmp_path, str(edited), image=image)
    monkeypatch.setattr("kinitro.host.runtimes.kubernetes.runtime.PLACEMENT_SECONDS", 3)
    with caplog.at_level(logging.WARNING, "kinitro"), pytest.raises(KinitroError, match="ready"):
        score(tmp_path, image=image, gpus="1")
    assert "Insufficient nvidia.com/gpu" in caplog.text


def on_the_node(cluster, script):
    """A command prefix that joins the node's network, and runs `script` in mounts of its own."""
    [kubelet] = [
        each
        for each in psutil.Process().children(recursive=True)
        if each.name() == "kubelet" and each.cwd() == str(cluster.folder)
    ]
    private = ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]
    return ["nsenter", "--net", "-t", str(kubelet.pid), *private]


@proof
def test_inside_the_cluster_the_documented_role_is_enough(emptied, image, tmp_path, monkeypatch):
    role = (ROOT / "docs/scaling.md").read_text().partition("```yaml\n")[2].partition("```")[0]
    # With no right to forward ports, it can only be calling the pods' own addresses.
    emptied.kubectl("apply", "-f", "-", text=role.replace("pods/portforward", "pods/log"))
    emptied.kubectl("create", "serviceaccount", "host")
    emptied.kubectl(
        "create", "rolebinding", "host", "--role=kinitro", "--serviceaccount=default:host"
    )
    token = emptied.kubectl("create", "token", "host").strip()
    outside = json.loads(emptied.kubeconfig.read_text())
    outside["users"][0]["user"]["token"] = token
    (tmp_path / "kubeconfig").write_text(json.dumps(outside))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    with pytest.raises(KinitroError, match="without the right to pods/portforward"):
        score(tmp_path, image=image)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    (account := tmp_path / "account").mkdir()
    (account / "token").write_text(token)
    (account / "namespace").write_text("default")
    (account / "ca.crt").write_bytes((emptied.folder / "server.crt").read_bytes())
    mounted = "/run/secrets/kubernetes.io/serviceaccount"
    prefix = on_the_node(
        emptied,
        f"mount -t tmpfs tmpfs /run && mkdir -p {mounted} && cp -r {account}/. {mounted}",
    )
    done = kinitro(
        *(
            *prefix[1:],
            sys.executable,
            "-m",
            "kinitro",
            "eval",
            "roamer/reach",
            "--policy",
            "expert",
        ),
        *("--runtime", "kubernetes", "--image", image, "--json", "--out", tmp_path / "run"),
        program=prefix[0],
        env={"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"},
    )
    assert [each["success"] for each in json.loads(done.stdout)["episodes"]] == [True] * 10
    assert "could not" not in done.stderr


@proof
def test_the_manifest_applies_and_its_workers_play(emptied, image, tmp_path):
    text = kinitro("deploy", "manifest", "roamer", "--image", image, "--workers", 2).stdout
    emptied.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", "-", text=text)
    try:
        emptied.kubectl("rollout", "status", "statefulset/kinitro-roamer", "--timeout=180s")
        secret = next(yaml.safe_load_all(text))["stringData"]["secret"]
        pods = emptied.items("pods")
        urls = [f"--url=http://{pod['status']['podIP']}:8000/{secret}" for pod in pods]
        command = [sys.executable, "-m", "kinitro", "eval", "roamer/reach", "--policy", "expert"]
        command += ["--runtime", "url", *urls, "--out", tmp_path / "run"]
        subprocess.run(
            [*on_the_node(emptied, "true"), *command], check=True, env={"PATH": "/usr/bin"}
        )
        assert len(urls) == 2
        assert api.Run(tmp_path / "run").complete
    finally:
        emptied.kubectl("delete", "-f", "-", text=text)
