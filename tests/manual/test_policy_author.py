"""The examples in the policy guide and the protocol reference, and the published schemas."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from kinitro.miner.definition import Definition
from kinitro.protocol import ActReply, ActRequest
from kinitro.rl_interface import Observation
from kinitro.runs.store import Run
from kinitro.worker.policies.mapping import Layout, ServerMapping
from scripts.schemas import FOLDER as SCHEMAS
from scripts.schemas import schemas
from tests.miner.tools import actor_for, kit, real_server, seek
from tests.support.commands import free_port, require, user_environment
from tests.support.families import open_env, start
from tests.support.manual import blocks, executed
from tests.support.metaworld_tools import FOLDER
from tests.support.policies import PolicyServer

GUIDE, PROTOCOL = blocks("docs/policy-guide.md"), blocks("docs/policy-protocol.md")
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
                max_timesteps=None if closes_the_drawer else 3,
                use_images=not closes_the_drawer,
            )
            assert result["extra"]["finished"], result
            assert result["success"] == closes_the_drawer


def test_the_curl_example_gets_the_reply_that_is_shown():
    require("curl")
    [script] = [block.text for block in GUIDE if block.text.startswith("curl")]
    policy = Definition.model_validate(executed(FILES["my-policy/policy.py"]))
    with kit(policy, token="change-me") as server:
        script = script.replace("http://127.0.0.1:8001", server.url)
        printed = subprocess.check_output(["bash", "-eo", "pipefail", "-c", script], text=True)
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


def test_real_bodies_fit_the_schemas_and_wrong_ones_do_not(toy):
    with PolicyServer() as recorder, kit(act=seek) as server:
        toy.evaluate(0, base_url=recorder.url)
        validate(server.http.get("/health").json(), "health")
        validate(server.act(server.reset()).json(), "act-reply")
    validate(recorder.received("reset")[0], "reset-request")
    validate(recorder.received("act")[0], "act-request")
    for wrong in ({}, {"actions": []}, {"action": {}, "actions": [{}]}, {"action": {"move": 1}}):
        with pytest.raises(jsonschema.ValidationError):
            validate(wrong, "act-reply")


@pytest.mark.proof
def test_the_whole_guide_runs_as_it_is_written(tmp_path, docker_engine):
    script = ["trap 'kill $(jobs -p)' EXIT"]
    for language, title, text in GUIDE:
        if language == "sh":
            script.append(text)
        elif title.endswith((".py", ".json")):
            script.append(f"mkdir -p {Path(title).parent}; cat > {title} <<'END'\n{text}END")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with real_server("openpi", width=4) as url:
        text = "\n".join(script).replace("8001", str(free_port()))
        subprocess.run(
            ["bash", "-eo", "pipefail", "-c", text.replace("openpi+ws://127.0.0.1:8000", url)],
            cwd=tmp_path,
            env=user_environment(PATH=path),
            check=True,
        )
    for tag in docker_engine.images.get("my-policy:v1").tags:
        docker_engine.images.remove(tag, noprune=True)
    runs = [Run(folder) for folder in (tmp_path / "runs").iterdir()]
    assert len(runs) == text.count("kinitro eval")
    assert not [result.error for run in runs for result in run.results() if result.error]
