"""docs/demonstrations.md, with fewer episodes and a shorter training."""

import shutil

import pytest

from kinitro.host.building.venvs import ensure_venv
from kinitro.runs.store import Run
from tests.demos.tools import meta
from tests.support.commands import ROOT
from tests.support.manual import follow

pytestmark = pytest.mark.proof
PAGE = "docs/demonstrations.md"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    follow(PAGE, folder, heading="Demonstrations", replacing={"--episodes 100": "--episodes 2"})
    return folder


def test_the_first_commands_record_both_tasks(recorded):
    assert [tally["episodes"] for tally in meta(recorded / "demos", "kinitro")["summary"]] == [2, 2]


def test_lerobot_loads_what_they_record(recorded):
    python = ensure_venv("lerobot", [ROOT / "tests/demos/lerobot.txt"], ">=3.12,<3.14")
    printed = follow(
        PAGE,
        recorded,
        heading="Loading it in LeRobot",
        replacing={
            "python -c": f"{python} -c",
            'root="demos")': 'root="demos"); print(len(dataset))',
        },
        HF_HUB_OFFLINE="1",
        HF_HOME=str(recorded / "cache"),
    )
    assert int(printed.split()[-1]) == meta(recorded / "demos", "info")["total_frames"]


def test_a_policy_learns_to_look_and_scores_alike_on_both_renderers(tmp_path):
    example = "examples/imitation"
    shutil.copytree(ROOT / example, tmp_path / example, ignore=shutil.ignore_patterns("weights"))
    shorter = {
        " metaworld/door-lock-v3 metaworld/window-open-v3": "",
        "--episodes 100 --seed 1": "--episodes 60 --seed 1",
        "train.py demos": "train.py demos --steps 1500",
        "--episodes 100 --seed 2": "--episodes 20 --max-steps 150 --seed 1",
    }
    follow(PAGE, tmp_path, heading="The whole loop", replacing=shorter)

    def successes(name):
        results = list(Run(tmp_path / "runs" / name).results())
        assert [result.error for result in results] == [None] * 20
        return sum(result.success for result in results)

    assert successes("fast") >= 16
    assert successes("blanked") <= successes("fast") - 8
    assert abs(successes("gl") - successes("fast")) <= 1
