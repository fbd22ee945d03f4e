import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pydantic import ValidationError

from kinitro import rl_interface
from kinitro.rl_interface import (
    Action,
    ActionKeys,
    Observation,
    ProprioKeys,
    decode_image,
    encode_image,
)

RGB = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
DEPTH = np.linspace(0.5, 2, 8, dtype=np.float32).reshape(2, 4)


@given(
    arrays(st.sampled_from(["uint8", "<f4", ">f4", "uint16"]), array_shapes(min_dims=2, max_dims=3))
)
def test_an_image_survives_json_in_any_memory_layout(image):
    for view in (image, image[::-1], np.asfortranarray(image)):
        decoded = decode_image(json.loads(json.dumps(encode_image(view))))
        np.testing.assert_array_equal(decoded, view)
        assert decoded.flags.writeable


def test_the_wire_form_is_base64_of_the_raw_bytes():
    image = np.array([[[1, 2, 3]]], np.uint8)
    assert encode_image(image) == {"data": "AQID", "shape": [1, 1, 3], "dtype": "uint8"}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"shape": [2, 4, 4]}, "has 32 bytes, got 24"),
        ({"shape": [-1, 4, 3]}, "greater than 0"),
        ({"shape": [10**4, 10**4, 3]}, "got 24"),
        ({"shape": [10**9, 10**9, 3]}, "less than or equal to 16384"),
        ({"dtype": "object"}, "dtype"),
        ({"data": "not base64!"}, "base64"),
    ],
)
def test_a_broken_image_is_refused(change, complaint):
    with pytest.raises(ValueError, match=complaint):
        decode_image(encode_image(RGB) | change)


def test_an_observation_takes_arrays_or_encoded_images_and_survives_json():
    observation = Observation(rgb={"a": RGB}, depth={"a": encode_image(DEPTH)}, extra={"k": 1})
    for text in (observation.model_dump_json(), json.dumps(observation.to_payload())):
        assert Observation.model_validate_json(text) == observation
    np.testing.assert_array_equal(observation.get_depth("a"), DEPTH)
    np.testing.assert_array_equal(observation.images["a"], RGB)
    assert observation != Observation(rgb={"a": RGB + 1}, depth={"a": DEPTH}, extra={"k": 1})
    bare = observation.to_payload(include_images=False)
    assert (bare["rgb"], bare["depth"], bare["extra"]) == ({}, {}, {"k": 1})


@pytest.mark.parametrize(
    "make",
    [
        lambda: Observation(colour={}),
        lambda: Action(twist=[0]),
        lambda: Action.model_validate_json('{"continuous": {"gripper": 1.0}}'),
        lambda: Action(continuous={"gripper": np.ones((2, 2))}),
        lambda: Action(continuous={"gripper": np.array([1j])}),
        lambda: Action(continuous={"gripper": np.ma.masked_all(1)}),
        lambda: Action(discrete={"interact": np.array(0.5)}),
        lambda: Action(discrete={"interact": np.arange(2)}),
        lambda: Observation(rgb={"a": DEPTH}),
        lambda: Observation(depth={"a": RGB}),
        lambda: Observation(cam_intrinsics={"a": np.eye(4).tolist()}),
    ],
)
def test_unknown_fields_and_wrong_shapes_are_refused(make):
    with pytest.raises(ValidationError):
        make()


def test_channels_come_sorted_unless_named_and_an_absent_one_is_an_error():
    observation = Observation(proprio={ProprioKeys.GRIPPER: [1], ProprioKeys.EE_POS: [2, 3, 4]})
    assert observation.proprio_array().tolist() == [2, 3, 4, 1]
    assert observation.proprio_array(["gripper", "ee_pos"]).tolist() == [1, 2, 3, 4]
    assert observation.proprio_array([]).size == 0
    for read in (observation.get_proprio, observation.get_image, Action().get_continuous):
        with pytest.raises(KeyError, match="nope"):
            read("nope")


def test_from_array_follows_the_schema_and_never_pads():
    schema = {ActionKeys.GRIPPER: 1, ActionKeys.EE_TWIST: 2}
    action = Action.from_array(np.array([1, 2, 3]), schema)
    assert action.continuous == {"gripper": [1], "ee_twist": [2, 3]}
    assert action.continuous_array().tolist() == action.to_array().tolist() == [2, 3, 1]
    for wrong in ([1, 2], [1, 2, 3, 4], [[1, 2, 3]] * 2):
        with pytest.raises(ValueError, match="needs 3 values"):
            Action.from_array(wrong, schema)


def test_a_quaternion_is_normalized_and_zeros_are_no_rotation():
    assert rl_interface.normalize_quaternion([0, 3, 0, 4]) == pytest.approx([0, 0.6, 0, 0.8])
    assert rl_interface.normalize_quaternion(np.zeros(4)).tolist() == [0, 0, 0, 1]


def test_the_file_works_alone(tmp_path):
    shutil.copy(rl_interface.__file__, tmp_path)
    script = "import rl_interface, sys; rl_interface.Action(); assert 'kinitro' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
