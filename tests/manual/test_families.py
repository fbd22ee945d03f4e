"""Each family's README, followed as a reader would."""

import json
import shlex
import shutil

import av
import pytest

from kinitro import Run
from kinitro.host.settings import Settings
from tests.families.procthor.family import stand_in_for_unity
from tests.support.commands import ROOT
from tests.support.manual import blocks, follow
from tests.support.policies import PolicyServer

MAZE, METAWORLD = "environments/maze/README.md", "environments/metaworld/README.md"
PROCTHOR, ROBOMANIP = "environments/procthor/README.md", "environments/robomanip/README.md"
pytestmark = pytest.mark.proof


def scores(run):
    results = list(Run(run).results())
    assert [result.extra.fault for result in results] == [None] * len(results)
    return [result.score for result in results]


def video_sizes(run):
    sizes = []
    for path in sorted(run.rglob("*.mp4")):
        with av.open(path) as video:
            frames = list(video.decode(video=0))
        assert len(frames) > 5
        sizes.append((frames[0].width, frames[0].height))
    return sizes


def test_metaworld(tmp_path):
    follow(METAWORLD, tmp_path)
    assert scores(tmp_path / "runs/arm") == [1] * 10
    assert video_sizes(tmp_path / "runs/arm")


def test_robomanip(tmp_path):
    assert "ee_twist" in follow(ROBOMANIP, tmp_path)
    played = scores(tmp_path / "runs/tabletop")
    assert len(played) == 12 and sum(played) >= 10
    [(width, _)] = video_sizes(tmp_path / "runs/tabletop")
    assert width >= 2 * 320


def test_maze_with_a_stand_in_for_the_language_model(tmp_path):
    shutil.copytree(ROOT / "examples/maze_llm", tmp_path / "examples/maze_llm")
    model = PolicyServer()
    model.routes["completions"] = lambda *_: {"choices": [{"message": {"content": "N E"}}]}
    with model:
        printed = follow(MAZE, tmp_path, replacing={"http://127.0.0.1:8000": model.url})
    assert set(scores(tmp_path / "runs/maze")) == {1}
    assert video_sizes(tmp_path / "runs/maze")
    bound = json.loads((tmp_path / "bound.json").read_text())
    records = [each.extra.metrics["execution"] for each in Run(tmp_path / "runs/mine").results()]
    assert [(r["spec_sha256"], r["success"]) for r in records] == [(bound["spec_sha256"], True)] * 4
    assert {request["model"] for request in model.received("completions")} == {"my-model"}
    assert "0.0 None execution: it did not reach the goal" in printed
    assert "0.0 None program: token 1, 'go', is not one of" in printed
    assert (tmp_path / "gait.json").read_text() == (
        ROOT / "environments/maze/gait.json"
    ).read_text()


def test_procthor_lite(tmp_path):
    [on_unity] = [block.text for block in blocks(PROCTHOR) if "UNITY=1" in block.text]
    follow(PROCTHOR, tmp_path, replacing={on_unity: ""})
    assert scores(tmp_path / "runs/houses") == scores(tmp_path / "runs/open") == [1] * 5
    assert video_sizes(tmp_path / "runs/houses")
    metrics = [result.extra.metrics for result in Run(tmp_path / "runs/open").results()]
    assert {(each["house"], each["task_type"]) for each in metrics} == {("house.json", "open")}


def test_procthor_with_a_stand_in_for_unity(tmp_path, docker_engine):
    """Tests download no Unity, so the image is built without, and the episodes run beside it."""
    variables = stand_in_for_unity(tmp_path) | {"KINITRO_CACHE_DIR": Settings().cache_dir}
    prefix = shlex.join(["env", *(f"{name}={value}" for name, value in variables.items())])
    changes = {
        "UNITY=1": "UNITY=0",
        "kinitro eval": f"{prefix} kinitro eval",
        "--runtime docker": "--runtime process",
    }
    assert "kinitro/procthor:" in follow(PROCTHOR, tmp_path, heading="AI2-THOR", replacing=changes)
    assert len(scores(tmp_path / "runs/unity")) == 2
    assert "CreateHouse" in (tmp_path / "actions").read_text()
