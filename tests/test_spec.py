import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinitro.errors import InvalidAction
from kinitro.rl_interface import Action, Observation
from kinitro.spec import ActionSpec, Camera, Channel, Choice, ObservationSpec, Text

SPEC = ActionSpec(
    continuous={
        "move": Channel(shape=(2,), low=[-1, 0.5], high=[1, None]),
        "spare": Channel(shape=(1,), required=False),
    },
    discrete={"use": Choice(labels=["no", "yes"])},
    extra={"say": Text(max_length=3)},
)
GOOD = {"continuous": {"move": [0, 1]}, "discrete": {"use": 1}, "extra": {"say": "hi"}}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"continuous": {}}, "'move': expected length 2, got nothing"),
        ({"continuous": {"move": [0]}}, "'move': expected length 2, got length 1"),
        ({"continuous": {"move": [0, math.nan]}}, r"'move': expected finite values, got .*nan"),
        ({"continuous": {"move": [0, 1], "spare": []}}, "'spare': expected length 1"),
        ({"continuous": {"move": [0, 1], "mvoe": [0]}}, "unknown continuous channel 'mvoe'"),
        ({"discrete": {"use": 2}}, "'use': expected an integer from 0 to 1, got 2"),
        ({"discrete": {"use": 0, "x": 0}}, "unknown discrete channel 'x'; expected: use"),
        ({"extra": {"say": "hello"}}, "at most 3 characters"),
        ({"extra": {"say": "\ud800"}}, "text that UTF-8 can hold"),
        ({"extra": {"say": 3}}, "'say': expected text"),
    ],
)
def test_a_wrong_action_is_refused_by_name(change, complaint):
    with pytest.raises(InvalidAction, match=complaint):
        SPEC.admit(Action(**GOOD | change))


def test_only_an_action_is_admitted():
    with pytest.raises(InvalidAction, match="expected an Action, got dict"):
        SPEC.admit(GOOD)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2))
def test_finite_values_are_clipped_and_nothing_is_added(values):
    given = Action(**GOOD | {"continuous": {"move": values}, "extra": {"say": "", "note": 1}})
    admitted = SPEC.admit(given)
    assert admitted.continuous == {"move": np.clip(values, [-1, 0.5], [1, np.inf]).tolist()}
    assert admitted.extra == {"say": ""}


def test_idle_and_random_actions_fit_their_spec_after_a_trip_through_json():
    spec = ActionSpec.model_validate_json(SPEC.model_dump_json())
    rng = np.random.default_rng(0)
    for action in (spec.idle(), *(spec.sample(rng) for _ in range(20))):
        assert SPEC.admit(action) == action


def test_an_observation_is_compared_with_its_spec():
    spec = ObservationSpec(
        proprio={"a": Channel(shape=(2,))}, cameras={"c": Camera(shape=(2, 2, 3))}
    )
    assert spec.problems(Observation(proprio={"a": [1]}, extra={"seed": 1})) == [
        "rgb 'c' is missing",
        "extra 'seed' is not in the spec",
        "proprio 'a' has shape (1,), but the spec says (2,)",
    ]
