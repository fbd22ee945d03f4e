import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

from kinitro.host.building.builder import BuildOptions, publish
from kinitro.host.building.images import content_tag, ensure_image
from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import stage
from tests.runtimes.basilica_stand_in import TOKEN, StandIn
from tests.runtimes.servers import Sshd, image_registry, single_node_cluster
from tests.support.commands import TOY, copy_family

# Only the last layer differs from the toy family's image. An episode can be made to take time.
SLOW = """
import time

class Options(Options):
    pause: float = 0

class Slow(Line):
    options_type = Options

    def step(self, action):
        time.sleep(self.options.pause)
        return super().step(action)

Actor.environment = Slow
"""


@dataclass
class Roamer:
    """The toy family, under a name of its own so that no other test's containers are counted."""

    project: Path
    folder: Path

    @property
    def tag(self):
        return content_tag(stage(Family("roamer", self.folder)))


@pytest.fixture(autouse=True)
def nothing_real(monkeypatch, tmp_path):
    """No test here can reach the user's own account, cluster or state."""
    monkeypatch.setenv("BASILICA_API_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("BASILICA_API_TOKEN", TOKEN)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture(scope="session")
def _roamer(tmp_path_factory):
    project = tmp_path_factory.mktemp("roaming")
    folder = copy_family(TOY, project, "roamer")
    (folder / "env.py").write_text((folder / "env.py").read_text() + SLOW)
    facts = json.loads((folder / "metadata.json").read_text())
    facts["resources"] = {"cpus": 0.25, "memory_mb": 512}
    facts["deadlines"] = {"action": 20, "warmup": 20, "simulator": 20}
    (folder / "metadata.json").write_text(json.dumps(facts))
    return Roamer(project, folder)


@pytest.fixture
def roamer(_roamer, monkeypatch):
    monkeypatch.chdir(_roamer.project)
    return _roamer


@pytest.fixture(scope="session")
def image(docker_engine, _roamer, tmp_path_factory):
    with FileLock(tmp_path_factory.getbasetemp().parent / "roamer.lock"):  # One build for xdist.
        ensure_image(docker_engine, Family("roamer", _roamer.folder), BuildOptions())
    return _roamer.tag


@pytest.fixture(scope="session")
def registry(docker_engine, tmp_path_factory):
    with image_registry(tmp_path_factory.mktemp("registry")) as address:
        yield address
    for found in docker_engine.api.images():
        for tag in found["RepoTags"] or ():
            if tag.startswith(f"{address}/"):
                docker_engine.api.remove_image(tag)


@pytest.fixture(scope="session")
def pushed(docker_engine, image, registry):
    return publish(docker_engine, image, None, registry, push=True)


@pytest.fixture
def basilica(docker_engine, monkeypatch):
    with StandIn(docker_engine) as service:
        monkeypatch.setenv("BASILICA_API_URL", service.url)
        yield service


@pytest.fixture
def sshd(docker_engine, tmp_path_factory, monkeypatch):
    server = Sshd(tmp_path_factory.mktemp("sshd"))
    monkeypatch.setenv("PATH", f"{server.bin}:{os.environ['PATH']}")
    with server.running() as server.process:
        yield server


@pytest.fixture(scope="module")
def _cluster(image, tmp_path_factory):
    with single_node_cluster(tmp_path_factory.mktemp("k8s") / "cluster", image) as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(_cluster.kubeconfig))
    return _cluster
