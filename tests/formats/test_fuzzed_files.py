"""Any config and statistics are refused in words, or give actions that the spec admits."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kinitro.errors import KinitroError
from kinitro.miner.formats import ActionFormat, FormatConfig
from kinitro.miner.formats.config import ROTATION_CHANNELS
from tests.formats.rigs import PLAIN, observed, spec_of
from tests.miner.fuzzing import NUMBERS, VALUES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SPEC, SEEN = spec_of(), observed()
NORMALISATION = {"method": "mean_std", "per": "dimension", "file": "statistics.json"}
PLAUSIBLE = st.builds(
    lambda *parts: {key: value for part in parts for key, value in part.items()},
    st.sampled_from([{}, {"frame": "wrist"}, {"frame": "camera", "camera": "eye"}]),
    st.just({}) | st.fixed_dictionaries({"encoding": st.just("arc_length"), "seconds": NUMBERS}),
    st.fixed_dictionaries(
        {"rotation": st.sampled_from(list(ROTATION_CHANNELS)), "slots": st.integers(1, 4)},
        optional={
            "arms": st.just(["right", "left"]),
            "gripper": st.none() | st.fixed_dictionaries({"open": NUMBERS, "closed": NUMBERS}),
            "rest_radius": NUMBERS,
        },
    ),
)
ARBITRARY = st.dictionaries(st.sampled_from(list(FormatConfig.model_fields)), VALUES, max_size=2)
DAMAGE = st.dictionaries(st.sampled_from(["fingerprint", "centre", "spread"]), VALUES, max_size=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("checkpoint")


def load(folder, change, centre, spread, damage):
    text = json.dumps(PLAIN | {"normalisation": NORMALISATION} | change)
    (folder / "format.json").write_text(text)
    try:
        config = FormatConfig.model_validate_json(text)
    except ValueError:
        return ActionFormat.load(folder / "format.json")
    width = len(config.channels)
    statistics = {
        "fingerprint": config.fingerprint,
        "centre": [[centre] * width],
        "spread": [[spread] * width],
    }
    (folder / "statistics.json").write_text(json.dumps(statistics | damage))
    return ActionFormat.load(folder / "format.json")


@settings(max_examples=150)
@given(PLAUSIBLE | ARBITRARY, NUMBERS, NUMBERS.map(abs), st.just({}) | DAMAGE)
@example({}, 0, 1e308, {})
@example({"gripper": {"open": 0, "closed": 5e-324}}, 0, 1, {})
@example({"gripper": {"open": -1e308, "closed": 1e308}}, 0, 1, {})
@example({"normalisation": NORMALISATION | {"file": "\0"}}, 0, 1, {})
def test_a_checkpoints_files_are_refused_or_play(folder, change, centre, spread, damage):
    try:
        chosen = load(folder, change, centre, spread, damage)
        actions = chosen.decode(np.random.default_rng(0).normal(size=chosen.shape), SEEN, SPEC)
    except KinitroError as error:
        assert str(error).isprintable()
        return
    assert 1 <= len(actions) <= chosen.config.replan
    for action in actions:
        SPEC.action.admit(action)
