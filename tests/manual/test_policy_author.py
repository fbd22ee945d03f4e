"""The examples in the policy guide and the protocol reference, and the published schemas."""

import json
import secrets

import jsonschema
import numpy as np
import pytest

from kinitro.host.policies.project import create
from kinitro.miner.definition import Definition
from kinitro.protocol import ActReply, ActRequest
from kinitro.rl_interface import Observation
from kinitro.runs.store import Run
from kinitro.worker.policies.mapping import Layout, ServerMapping
from scripts.schemas import FOLDER as SCHEMAS
from scripts.schemas import schemas
from tests.miner.tools import actor_for, kit, real_server, seek
from tests.support.commands import TOY, free_port, require
from tests.support.families import open_env, start
from tests.support.manual import blocks, executed, follow
from tests.support.metaworld_tools import FOLDER
from tests.support.policies import PolicyServer

PAGE = "docs/policy-guide.md"
GUIDE, PROTOCOL = blocks(PAGE), blocks("docs/policy-protocol.md")
FILES = {block.title: block.text for block in GUIDE + PROTOCOL if block.title}


def validate(document, name):
    jsonschema.validate(document, json.loads((SCHEMAS / f"{name}.json").read_text()))


@pytest.fixture(scope="module")
def metaworld_actor():
    return actor_for(FOLDER)


@pytest.mark.parametrize("title", [block.title for block in GUIDE if block.language == "python"])
def test_each_policy_in_the_guide_plays(metaworld_actor, title):
    closes_the_drawer = title == "my-policy/policy.py"
    with kit(Definition.model_validate(executed(FILES[title]))) as server:
        for seed in range(2):
            result = metaworld_actor.evaluate(
                seed,
                env_id="metaworld/drawer-close-v3",
                base_url=server.url,
                action_timeout=30,
                max_timesteps=None if closes_the_drawer else 10,
                use_images=not closes_the_drawer,
            )
            assert result["extra"]["finished"], result
            assert result["success"] == closes_the_drawer


def test_the_curl_example_gets_the_reply_that_is_shown(tmp_path):
    require("curl")
    follow(PAGE, tmp_path, heading="`reset` and `act`")
    printed = follow(PAGE, tmp_path, heading="Serving", replacing={"8001": str(free_port())})
    assert json.loads(printed[printed.index('{"action"') :]) == json.loads(FILES["the last reply"])


def test_the_guides_mapping_fits_the_preset():
    validate(json.loads(FILES["mapping.json"]), "mapping")
    spec = open_env(FOLDER, "reach-v3", preset="lerobot").spec
    layout = Layout(ServerMapping.model_validate_json(FILES["mapping.json"]), spec)
    [action] = layout.actions(np.array([0.1, 0.2, 0.3, -1]))
    assert action.continuous == {"ee_twist": [0.1, 0.2, 0.3, 0, 0, 0], "gripper": [0]}


def test_the_protocols_bodies_are_valid():
    for name, model in {"act-request": ActRequest, "act-reply": ActReply}.items():
        model.model_validate_json(FILES[name], strict=True)
        validate(json.loads(FILES[name]), name)


def test_the_projection_example_lands_on_what_the_depth_image_shows():
    [example] = [block.text for block in PROTOCOL if block.language == "python"]
    env = open_env(FOLDER, "reach-v3", depth=True, image_size=200)
    observation: Observation = start(env, 0, images=True).observe()
    on_the_table = [0.3, 0.5, 0.0]
    for camera in observation.images:
        column, row = map(round, executed(example)["pixel"](observation, camera, on_the_table))
        pose = np.array(observation.cam_extrinsics[camera])
        distance = (on_the_table - pose[:3, 3]) @ pose[:3, 2]
        assert observation.get_depth(camera)[row, column] == pytest.approx(distance, abs=0.02)


def test_the_published_schemas_are_current():
    published = {path.name: path.read_text() for path in SCHEMAS.iterdir()}
    assert published == schemas(), "run scripts/schemas.py"


def test_real_bodies_fit_the_schemas_and_wrong_ones_do_not():
    with PolicyServer() as recorder, kit(act=seek) as server:
        actor_for(TOY).evaluate(0, base_url=recorder.url)
        validate(server.http.get("/health").json(), "health")
        validate(server.act(server.reset()).json(), "act-reply")
    validate(recorder.received("reset")[0], "reset-request")
    validate(recorder.received("act")[0], "act-request")
    for wrong in ({}, {"actions": []}, {"action": {}, "actions": [{}]}, {"action": {"move": 1}}):
        with pytest.raises(jsonschema.ValidationError):
            validate(wrong, "act-reply")


@pytest.fixture
def image(docker_engine):
    """A tag for a page to build, which is then required and removed."""
    yield (tag := f"my-policy:test-{secrets.token_hex(4)}")
    for name in docker_engine.images.get(tag).tags:
        docker_engine.images.remove(name, noprune=True)


@pytest.mark.proof
def test_the_whole_guide_runs_as_it_is_written(tmp_path, image):
    with real_server("openpi", width=4) as url:
        own = {"8001": str(free_port()), "openpi+ws://127.0.0.1:8000": url, "my-policy:v1": image}
        printed = follow(PAGE, tmp_path, replacing=own)
    runs = [Run(folder) for folder in (tmp_path / "runs").iterdir()]
    assert len(runs) == sum(block.text.count("kinitro eval") for block in GUIDE)
    assert not [result.error for run in runs for result in run.results() if result.error]
    both = Run(tmp_path / "runs/both")
    assert [result.success for result in both.results()][4:] == [True] * 4
    assert len(list(both.folder.glob("videos/*.mp4"))) == 2
    assert [run.plan.seed for run in runs].count(both.plan.seed) == 2
    assert "It is fit for metaworld/drawer-close-v3." in printed


@pytest.mark.proof
def test_the_templates_readme_runs_in_a_new_project(tmp_path, image):
    create(tmp_path)
    port = free_port()
    waited_for = f"curl -fsS --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:{port}/health"
    own = {"miner serve": f"miner serve --port {port} & {waited_for}", "my-policy:v1": image}
    printed = follow("kinitro/miner/template/README.md", tmp_path, replacing=own)
    [run] = map(Run, (tmp_path / "runs").iterdir())
    assert [result.error for result in run.results()] == [None] * 10
    assert "It is fit for metaworld/drawer-close-v3." in printed
    assert '"model_loaded":true' in printed
