"""Kinitro installed outside its checkout."""

import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from kinitro.host.building.images import content_tag
from kinitro.host.building.packages import uv_environment
from kinitro.host.families.catalog import Catalog
from kinitro.host.families.staging import stage
from tests.support.commands import ROOT, kinitro, kinitro_json


def run(*command, cwd=None):
    return subprocess.run(
        command, cwd=cwd, env=uv_environment(), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.fixture(scope="module", params=["wheel", pytest.param("git", marks=pytest.mark.proof)])
def installed(request, tmp_path_factory):
    """The command, installed from a copy of the working tree that is then deleted."""
    folder = tmp_path_factory.mktemp(request.param)
    source, uv = folder / "source", find_uv_bin()
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    if request.param == "wheel":
        run(uv, "build", "--quiet", "--python", sys.executable, "--out-dir", folder, source)
        [package] = folder.glob("*.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
            run("git", *command, cwd=source)
        package = f"git+{source.as_uri()}"
    run(uv, "venv", "--quiet", "--python", sys.executable, folder / "venv")
    pins = ("-c", ROOT / "requirements.lock")
    run(uv, "pip", "install", "--quiet", "--python", folder / "venv", *pins, package)
    shutil.rmtree(source)
    return folder / "venv/bin/kinitro"


def test_it_scores_metaworld(installed, tmp_path):
    command = ("eval", "metaworld/reach-v3", "--policy", "expert", "--episodes", 1, "--seed", 0)
    assert kinitro_json(*command, cwd=tmp_path, program=installed)["episodes"][0]["success"]


def test_it_builds_the_same_image_as_the_checkout(installed, tmp_path, docker_engine):
    built = kinitro("env", "build", "metaworld", cwd=tmp_path, program=installed).stdout.split()[-1]
    assert built == content_tag(stage(Catalog().family("metaworld")))
    assert docker_engine.images.get(built)
