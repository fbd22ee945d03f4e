"""Whatever options a family is given, it plays or names what is wrong with them."""

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from kinitro.errors import UsageError
from tests.families.mutations import VALUES
from tests.miner.tools import actor_for
from tests.support.commands import ROOT

FLAGS = [True, False, "true", "no", 1]
SOUND = {
    "image_size": [8, "9", "8x33", "40X8", [16, 9], " 12 x 8 "],
    "depth": FLAGS,
    "randomize": FLAGS,
    "privileged": FLAGS,
    "prompt": ["", "Tu es prêt ?\n", None],
    "renderer": ["fast"],
    "preset": ["lerobot", "default"],
    "task": ["any", "place", "toggle_off"],
    "expert_route": ["a", "b", None],
}
CAMERAS = {
    "maze/point-v0": ["top", "follow"],
    "metaworld/reach-v3": ["corner", "corner4", "topview", "behindGripper", "gripperPOV"],
    "procthor/lite-v0": ["ego"],
    "robomanip/v0": ["ego", "wrist"],
}
# Text for an option that names a file would be opened, so these get only the other values.
FILES = ("spec", "houses")
WORDS = st.sampled_from(["x", "8x", "8x8x8", "2049", "1e3", ",", "ego,,", "Fast", "a+", "\0"])


@pytest.mark.parametrize("examples", [4, pytest.param(400, marks=pytest.mark.proof)])
@pytest.mark.parametrize("env_id", CAMERAS)
def test_any_options_play_or_are_refused_by_name(env_id, examples):
    actor = actor_for(ROOT / "environments" / env_id.partition("/")[0])
    names = list(actor.environment.options_type.model_fields)
    cameras = st.lists(st.sampled_from(CAMERAS[env_id]), max_size=6)
    sound = {name: st.sampled_from(SOUND[name]) for name in names if name in SOUND}
    sound["cameras"] = cameras | cameras.map(", ".join)
    odd = st.one_of(
        st.tuples(st.just(name), VALUES.filter(lambda value: not isinstance(value, str)))
        if name in FILES
        else st.tuples(st.just(name), WORDS | VALUES)
        for name in (*names, "size")
    )

    @settings(max_examples=examples)
    @given(st.fixed_dictionaries({}, optional=sound), st.lists(odd, max_size=1))
    def check(usual, unusual):
        options = {"image_size": 8} | usual | dict(unusual)
        try:
            [seen] = actor.sample_observations(env_id, 0, 1, options)
        except UsageError as refusal:
            # The maze has nothing to randomize, and a wrong camera or route is named as such.
            assert any(word in str(refusal) for word in (*options, "camera", "route"))
            assert unusual or "randomize" in str(refusal)
            event("refused")
            return
        expected = actor.describe(env_id, options)["observation"]["cameras"]
        shapes = {name: image["shape"] for name, image in seen["rgb"].items()}
        assert shapes == {name: camera["shape"] for name, camera in expected.items()}

    check()
