"""Whatever a spec, an image, metadata.json or registry.json holds is taken or clearly refused."""

import contextlib
import copy
import json
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kinitro.errors import KinitroError
from kinitro.host.authoring.folders import TEMPLATE
from kinitro.host.families.catalog import MAX_REGISTRY_ENTRIES, Catalog, Family
from kinitro.metadata import MAX_FILE_BYTES, MAX_TASKS, Metadata, MetadataFile, read_json_file
from kinitro.rl_interface import decode_image, encode_image
from kinitro.spec import MAX_CHANNELS, MAX_LENGTH, Spec

ODD = [
    0,
    -1,
    3,
    2**63,
    10**400,
    1e308,
    -1e308,
    "",
    "\0",
    "\ud800",
    "a" * 5000,
    "../..",
    "\x1b[2J\n",
]
VALUES = st.recursive(
    st.sampled_from(ODD) | st.none() | st.booleans() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=2)
    ),
    max_leaves=3,
)
CHANNEL = {"shape": [2], "low": [-1, None], "high": 1, "unit": "m", "required": True}
SPEC = {
    "control_hz": 10,
    "observation": {"proprio": {"a": CHANNEL}, "cameras": {"c": {"shape": [4, 4, 3]}}},
    "action": {
        "continuous": {"a": CHANNEL},
        "discrete": {"d": {"labels": ["no", "yes"]}},
        "extra": {"t": {"max_length": 5}},
    },
    "base": {"position": [0, 0, 0], "quaternion": [0, 0, 0, 1]},
}
METADATA = MetadataFile(name="A", tasks=["a"], baselines={"tasks": {"a": {"idle_at_most": 1}}})
REGISTRY = {"near": {"folder": str(TEMPLATE), "image": "a/b:1"}, "far": {"image": "a/c"}}


def places(document):
    parts = document.items() if isinstance(document, dict) else enumerate(document)
    for key, value in parts:
        yield document, key
        if isinstance(value, dict | list):
            yield from places(value)


@st.composite
def damaged(draw, sound):
    """A sound document with one value replaced or removed, or one key renamed."""
    document = json.loads(json.dumps(sound))
    found = list(places(document))
    parent, key = found[draw(st.integers(0, len(found) - 1))]
    change = draw(st.sampled_from(["replace", "replace", "remove", "rename"]))
    if change == "replace":
        parent[key] = copy.deepcopy(draw(VALUES))
    elif change == "rename" and isinstance(parent, dict):
        parent[str(draw(VALUES))] = parent.pop(key)
    else:
        del parent[key]
    return document


@pytest.fixture(params=[40, pytest.param(3000, marks=pytest.mark.proof)])
def for_each(request):
    chosen = settings(max_examples=request.param, suppress_health_check=list(HealthCheck))
    return lambda strategy: lambda check: chosen(given(strategy)(check))()


@contextlib.contextmanager
def taken_or_explained():
    try:
        yield
    except KinitroError as error:
        assert str(error).isprintable()
        assert len(str(error)) < 1000


def test_an_image_that_decodes_is_the_one_that_was_sent(for_each):
    @for_each(damaged(encode_image(np.ones((2, 2, 3), np.uint16))))
    def check(encoded):
        try:
            image = decode_image(encoded)
        except ValueError:
            return
        assert encode_image(image) == {"dtype": "uint8"} | encoded


def test_a_spec_that_is_taken_admits_its_own_actions(for_each):
    @for_each(damaged(SPEC))
    def check(document):
        try:
            spec = Spec.model_validate_json(json.dumps(document))
        except ValueError:
            return
        assert Spec.model_validate_json(spec.model_dump_json()) == spec
        for action in (spec.action.idle(), spec.action.sample(np.random.default_rng(0))):
            assert spec.action.admit(action) == action


def test_metadata_that_is_taken_survives_staging(for_each, tmp_path):
    folder = shutil.copytree(TEMPLATE, tmp_path / "myenv")

    @for_each(damaged(METADATA.model_dump()))
    def check(document):
        (folder / "metadata.json").write_text(json.dumps(document))
        with taken_or_explained():
            metadata = Family("myenv", folder).metadata
            assert Metadata.model_validate_json(metadata.model_dump_json()) == metadata


def test_no_registry_hides_the_other_families(for_each, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    @for_each(damaged(REGISTRY))
    def check(document):
        (tmp_path / "registry.json").write_text(json.dumps(document))
        families = Catalog().families
        assert "metaworld" in families
        for name in document.keys() & families.keys():
            with taken_or_explained():
                assert all(each.startswith(f"{name}/") for each in families[name].env_ids)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (lambda: " " * (MAX_FILE_BYTES + 1), "larger than 1 MiB"),
        (lambda: '{"name": ' + "[" * 100_000, "recursion limit"),
        (lambda: json.dumps({"name": "a", "tasks": ["a"] * (MAX_TASKS + 1)}), "at most 10000"),
        (lambda: '{"name": "a", "version": 2, "version": 1}', "'version' is listed twice"),
        (lambda: '{"name": "a", "resources": {"cpus": Infinity}}', "finite"),
    ],
)
def test_metadata_past_a_limit_or_with_two_meanings_is_refused(tmp_path, text, complaint):
    (tmp_path / "metadata.json").write_text(text())
    with pytest.raises(KinitroError, match=complaint):
        read_json_file(tmp_path / "metadata.json", MetadataFile)


def test_a_registry_past_its_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entries = {f"f{index}": {"image": "a"} for index in range(MAX_REGISTRY_ENTRIES + 1)}
    (tmp_path / "registry.json").write_text(json.dumps(entries))
    assert "at most 10000" in Catalog().problems[0]


@pytest.mark.parametrize(
    ("observation", "complaint"),
    [
        ({"proprio": {"a": {"shape": [MAX_LENGTH + 1]}}}, "less than or equal to 1048576"),
        ({"proprio": dict.fromkeys(map(str, range(MAX_CHANNELS + 1)), CHANNEL)}, "at most 4096"),
        ({"cameras": {"c": {"shape": [3, 84, 84]}}}, "should be 3"),
        ({"cameras": {"c": {"shape": [10**5, 84, 3]}}}, "less than or equal to 16384"),
    ],
)
def test_a_spec_past_a_limit_is_refused(observation, complaint):
    with pytest.raises(ValueError, match=complaint):
        Spec.model_validate(SPEC | {"observation": observation})
