from kinitro.miner.definition import Definition
from tests.miner.tools import actor_for, kit
from tests.support.manual import executed, titled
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
