import pytest

from kinitro.miner.definition import Definition
from kinitro.runs.store import Run
from tests.miner.tools import actor_for, kit
from tests.support.manual import executed, follow, titled
from tests.support.metaworld_tools import FOLDER


def test_the_example_closes_the_drawer(tmp_path, monkeypatch):
    files = titled("docs/action-formats.md")
    config = tmp_path / "checkpoint/action_format.json"
    config.parent.mkdir()
    config.write_text(files["poses/checkpoint/action_format.json"])
    monkeypatch.chdir(tmp_path)
    with kit(Definition.model_validate(executed(files["poses/policy.py"]))) as server:
        scene = {"env_id": "metaworld/drawer-close-v3", "use_images": False, "action_timeout": 60}
        assert actor_for(FOLDER).evaluate(0, base_url=server.url, **scene)["success"]


@pytest.mark.proof
def test_the_page_runs_as_it_is_written(tmp_path):
    follow("docs/action-formats.md", tmp_path)
    assert [result.success for result in Run(tmp_path / "runs/poses").results()] == [True]
    [video] = tmp_path.glob("runs/poses/videos/*.mp4")
    assert video.stat().st_size > 10_000
