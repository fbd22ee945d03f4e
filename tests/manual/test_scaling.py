"""Each section of the page on scaling, with the toy family and servers on loopback."""

import pytest

from kinitro import Run
from tests.runtimes.basilica_stand_in import TOKEN
from tests.runtimes.conftest import (  # noqa: F401 (fixtures)
    _cluster,
    _roamer,
    basilica,
    cluster,
    image,
    nothing_real,
    registry,
    roamer,
    sshd,
)
from tests.support.commands import copy_family
from tests.support.manual import follow

pytestmark = pytest.mark.proof
POLICY = """\
from kinitro.rl_interface import Action

def act(obs, episode):
    return Action(continuous={"move": [min(obs.proprio["offset"][0], 0.5)]})
"""


@pytest.fixture
def followed(request, tmp_path):
    """Gives what a section printed. Each of its `runs` must have succeeded throughout."""
    copy_family(request.getfixturevalue("roamer").folder, tmp_path)
    (tmp_path / "my-policy").mkdir()
    (tmp_path / "my-policy/policy.py").write_text(POLICY)

    def section(heading, replacing, runs=1):
        printed = follow("docs/scaling.md", tmp_path, heading=heading, replacing=replacing)
        rates = [Run(folder).summary()[-1].success_rate for folder in tmp_path.glob("runs/*")]
        assert rates == [1] * runs
        return printed

    return section


def test_url(followed):
    followed("url", {"serve metaworld": "serve roamer", "metaworld": "roamer/reach"})


@pytest.mark.usefixtures("image")
@pytest.mark.parametrize("heading", ["Scaling", "ssh"])
def test_ssh_from_python_and_from_the_command(followed, request, heading):
    hosts = zip(["me@a", "me@b:2222"], request.getfixturevalue("sshd").hosts, strict=True)
    followed(heading, {"metaworld": "roamer/reach", **dict(hosts)})


@pytest.mark.usefixtures("cluster")
def test_kubernetes(followed, request):
    # The cluster has no route out, to a registry or to a policy.
    within = {
        "--registry registry.example/team": f"--image {request.getfixturevalue('image')}",
        "https://policy.example": "expert",
    }
    followed("kubernetes", {"metaworld": "roamer/reach", "--workers 64": "--workers 2", **within})


@pytest.mark.usefixtures("image")
def test_basilica(followed, request):
    service, address = map(request.getfixturevalue, ("basilica", "registry"))
    ours = {
        "TOKEN=...": f"TOKEN={TOKEN}",
        "ghcr.io/me": address,
        "create metaworld": "create roamer",
        "metaworld": "roamer/reach",
        "--workers 32": "--workers 2",
        '"$url"': "expert",  # The stand-in's URLs are on loopback, which this runtime refuses.
    }
    assert "Deleted kinitro-mine" in followed("basilica", ours, runs=2)
    assert len(service.created) == 5
    assert not service.live
