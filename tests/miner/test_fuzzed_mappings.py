"""Any mapping file is refused in words before a run, or plays with no fault of ours."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kinitro.errors import KinitroError
from kinitro.metadata import read_json_file
from kinitro.rl_interface import Observation
from kinitro.worker.policies.dialects import OpenpiClient
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.mapping import Layout, ServerMapping
from tests.miner.fuzzing import NUMBERS, VALUES
from tests.miner.test_mapping import SPEC

SEEN = Observation(
    rgb={"corner": np.zeros((8, 8, 3), np.uint8)},
    proprio={"ee_pos": [1, -2, 3], "ee_quat": [0, 1, 0, 0]},
    extra={"task_prompt": "Go."},
)
SELECTIONS = st.builds(
    str.format,
    st.sampled_from(["{}", "{}[{}]", "{}[{}:{}]", " {} [ {} : {} ] ", "{}[{}", "{}[:{}]"]),
    st.sampled_from(["ee_pos", "ee_quat", "ee_twist", "gripper", ""]),
    *[st.integers(-1, 7)] * 2,
)
PIECES = st.lists(
    SELECTIONS
    | st.fixed_dictionaries({"unused": st.integers(0, 5000)})
    | st.fixed_dictionaries(
        {"channel": SELECTIONS},
        optional={"scale": NUMBERS, "offset": NUMBERS, "rotation_vector": st.booleans()},
    ),
    max_size=2,
)
KEYS = st.sampled_from(["image", "observation/state", "prompt", ""])
PLAUSIBLE = st.fixed_dictionaries(
    {},
    optional={
        "cameras": st.dictionaries(KEYS, st.just("corner")),
        "state": PIECES,
        "state_key": KEYS,
        "prompt_key": KEYS,
    },
) | st.fixed_dictionaries({"action": PIECES, "fixed": st.dictionaries(SELECTIONS, NUMBERS)})
ARBITRARY = st.dictionaries(st.sampled_from(list(ServerMapping.model_fields)), VALUES, max_size=2)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("mapping") / "mapping.json"


def fitted(path, change):
    path.write_text(json.dumps({"action": ["ee_twist", "gripper"]} | change))
    mapping = read_json_file(path, ServerMapping)
    OpenpiClient(Endpoint("openpi+ws://127.0.0.1"), mapping)  # It connects only when called.
    return mapping, Layout(mapping, SPEC)


@settings(max_examples=150)
@given(PLAUSIBLE | ARBITRARY)
@example({"state": ["ee_pos"], "state_key": "prompt"})
@example({"state": [{"channel": "ee_pos", "scale": 1e308}]})
@example({"state": [f"ee_pos[{'1' * 5000}]"]})
@example({"state": [" " * 255 + "["]})
def test_a_mapping_is_refused_or_sends_all_that_it_names(path, change):
    try:
        mapping, layout = fitted(path, change)
        inputs = layout.inputs(SEEN, *OpenpiClient.input_keys)
    except KinitroError as error:
        assert str(error).isprintable() and len(str(error)) < 1000
        return
    sent = [*(layout.images(SEEN) | inputs).values()]
    assert len(sent) == len(mapping.cameras) + bool(mapping.state) + 1
    assert all(np.isfinite(each).all() for each in sent if not isinstance(each, str))
    [action] = layout.actions(np.ones(layout.width))
    SPEC.action.admit(action)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"state": ["ee_pos"] * 257}, "state: List should have at most 256 items"),
        ({"action": ["x" * 257]}, "at most 256 characters"),
        ({"fixed": {"x" * 257: 0}}, "at most 256 characters"),
        ({"cameras": dict.fromkeys(map(str, range(65)), "corner")}, "at most 64 items"),
        ({"state": [{"unused": 4097}]}, "less than or equal to 4096"),
        ({"concurrency": 4097}, "less than or equal to 4096"),
        ({"fixed": {"gripper": 2e9}}, "less than or equal to 1000000000"),
    ],
)
def test_each_limit_is_named(path, change, complaint):
    with pytest.raises(KinitroError, match=complaint):
        fitted(path, change)
