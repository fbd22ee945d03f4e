"""No reply, however odd, may pass for a fault of ours: that would earn its sender a retry."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kinitro.prediction import CHUNK_NOTE, PREDICTED_PATH
from kinitro.rl_interface import decode_image
from tests.miner.tools import actor_for
from tests.support.commands import TOY
from tests.support.policies import PolicyServer, move

KEYS = st.sampled_from(
    [
        "action",
        "actions",
        "continuous",
        "discrete",
        "extra",
        "move",
        "status",
        "episode_id",
        "concurrency",
        "encodings",
        "accepts_end",
        "path",
        "data",
        "shape",
        "dtype",
    ]
)
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(-(10**30), 10**30),
    st.text(st.characters(), max_size=8),
    st.sampled_from(["ok", "msgpack", "uint8", "\ud800", "AQID"]),
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)
)
SOUND = {"health": {"status": "ok"}, "reset": {"status": "ok"}, "act": {"action": move(0)}}
ROUTES = st.sampled_from(list(SOUND))


@pytest.fixture(scope="module")
def fault_after():
    actor = actor_for(TOY)
    with PolicyServer(end=lambda *_: {}) as policy:

        def play(route, answer):
            for name, reply in SOUND.items():
                policy.routes[name] = answer if name == route else lambda *_, reply=reply: reply
            result = actor.evaluate(0, base_url=policy.url, max_timesteps=2, record=True)
            assert result.get("error", "").isprintable()
            json.dumps(result, allow_nan=False).encode()
            return result["extra"]["fault"]

        yield play


@settings(max_examples=100)
@given(ROUTES, st.dictionaries(KEYS, VALUES, max_size=2))
@example("reset", {"episode_id": 10**30})
@example("reset", {"episode_id": "\ud800"})
@example("health", {"concurrency": 10**30})
@example("act", {"action": {**move(0), "extra": {"path": 10**30}}})
def test_any_json_is_played_or_is_the_policys_fault(fault_after, route, change):
    assert fault_after(route, lambda *_: SOUND[route] | change) in (None, "policy")


POINTS = st.lists(st.lists(st.floats(), min_size=3, max_size=3), max_size=2)
NOTES = st.dictionaries(
    st.sampled_from([PREDICTED_PATH, CHUNK_NOTE]),
    VALUES | st.fixed_dictionaries({"ee_pos": POINTS}),
)
ACTIONS = st.builds(lambda amount, extra: move(amount) | {"extra": extra}, st.floats(), NOTES)


@given(st.lists(ACTIONS | VALUES, max_size=4) | st.lists(ACTIONS, max_size=4))
def test_any_chunk_is_played_or_is_the_policys_fault(fault_after, chunk):
    assert fault_after("act", lambda *_: {"actions": chunk}) in (None, "policy")


@settings(max_examples=100)
@given(ROUTES, st.integers(0, 110), st.integers(0, 6), st.binary(max_size=6) | st.just(b"9" * 30))
def test_any_damage_to_the_bytes_is_survived(fault_after, route, start, length, insert):
    body = json.dumps(SOUND[route]).encode()
    whole = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (
        len(body),
        body,
    )

    def damaged(_, handler):
        handler.wfile.write(whole[:start] + insert + whole[start + length :])
        handler.close_connection = True

    assert fault_after(route, damaged) in (None, "policy")


@given(st.dictionaries(st.sampled_from(["data", "shape", "dtype"]), VALUES, max_size=2))
def test_an_odd_image_is_decoded_or_refused(change):
    encoded = {"data": "AQID", "shape": [1, 1, 3], "dtype": "uint8"} | change
    try:
        image = decode_image(encoded)
    except ValueError:
        return
    assert list(image.shape) == encoded["shape"]
