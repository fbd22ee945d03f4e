"""Hypothesis strategies that damage a JSON document, and the sizes of quick and long runs."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

NUMBERS = st.one_of(
    st.sampled_from([0, 1, -1, 2, 0.5, 1e-9, 5e-324, 59, 999, -999, 1e11, 1e308, -1e308, 10**400]),
    st.floats(-10, 10),
    st.integers(-3, 20),
)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.floats() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def fuzzed(quick, long, **strategies):
    """Makes a test of `check(**drawn)`, with `quick` examples, and `long` ones as a proof."""

    def decorate(check):
        @pytest.mark.parametrize("examples", [quick, pytest.param(long, marks=pytest.mark.proof)])
        def test(examples, tmp_path, monkeypatch):
            monkeypatch.chdir(tmp_path)
            limits = settings(max_examples=examples, suppress_health_check=list(HealthCheck))
            limits(given(**strategies)(check))()

        return test

    return decorate


def _places(node, kind=()):
    """Each (field names down to it, container, key)."""
    for key in node if isinstance(node, dict) else range(len(node)):
        own = (*kind, key) if isinstance(node, dict) else (*kind, "[]")
        yield own, node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key], own)


@st.composite
def damaged(draw, documents, words):
    """A few values changed, dropped or repeated. Most keep their type, to get past the parser."""
    document = json.loads(json.dumps(draw(documents)))
    # Hypothesis favours the first of anything, and would spend its examples on one field.
    rng = draw(st.randoms(use_true_random=True))
    for _ in range(rng.randint(1, 3)):
        by_kind = {}
        for kind, *place in _places(document):
            by_kind.setdefault(kind, []).append(place)
        alike = rng.choice(list(by_kind.values()))
        node, key = rng.choice(alike)
        match rng.randrange(10), node[key]:
            case 0, _:
                del node[key]
            case 1, _:
                node[key] = draw(VALUES)
            case _, bool(flag):
                node[key] = not flag
            case 4 | 5 | 6 | 7 | 8 | 9, int() | float():
                node[key] = draw(NUMBERS)
            case 4 | 5 | 6, str():
                node[key] = draw(words | st.text(max_size=6))
            case 4 | 5 | 6, [*entries]:
                node[key] = rng.choices(entries, k=rng.randrange(2 * len(entries) + 1))
                node[key] = json.loads(json.dumps(node[key]))
            case _:
                other, other_key = rng.choice(alike)
                node[key] = json.loads(json.dumps(other[other_key]))
    return document


@st.composite
def spliced(draw, contents):
    """Bytes with a stretch replaced."""
    content = draw(contents)
    start = draw(st.integers(0, len(content)))
    return (
        content[:start] + draw(st.binary(max_size=4)) + content[start + draw(st.integers(0, 9)) :]
    )
