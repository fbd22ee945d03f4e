"""However a reply is cut up, wrapped or damaged, it is read rightly or is the policy's fault."""

import json
from itertools import pairwise

import msgpack
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kinitro.errors import PolicyFault
from kinitro.worker.policies.connection import Reply
from tests.miner.test_hostile_sockets import MAPPING, server
from tests.miner.tools import actor_for
from tests.support.commands import TOY

CUTS = st.lists(st.integers(0, 200), max_size=4).map(sorted)
DAMAGE = st.tuples(st.integers(0, 120), st.integers(0, 4), st.binary(max_size=4))
HEADERS = st.lists(
    st.tuples(
        st.sampled_from([b"Content-Length", b"Transfer-Encoding", b"Connection", b"Upgrade"]),
        st.sampled_from([b"0", b"5", b"5 ", b"5, 5", b"-1", b"", b"chunked", b"gzip", b"upgrade"]),
    ),
    max_size=2,
).map(lambda pairs: b"".join(b"%b: %b\r\n" % pair for pair in pairs))


def pieces(data, cuts):
    return [piece for start, stop in pairwise([0, *cuts, None]) if (piece := data[start:stop])]


def damaged(data, start, length, insert):
    return data[:start] + insert + data[start + length :]


def read(data, cuts):
    reply = Reply()
    for piece in pieces(data, cuts):
        if not reply.complete:
            reply.feed(piece)
    if not reply.complete:
        reply.feed_eof()
    return reply


def framed(body, framing, chunk_cuts=(2,), headers=b"", trailers=b""):
    if framing == "length":
        headers += b"Content-Length: %d\r\n" % len(body)
    elif framing == "chunks":
        headers += b"Transfer-Encoding: chunked\r\n"
        chunks = (b"%x;a=b\r\n%b\r\n" % (len(each), each) for each in pieces(body, chunk_cuts))
        body = b"".join(chunks) + b"0\r\n%b\r\n" % trailers
    return b"HTTP/1.1 200 OK\r\n%b\r\n%b" % (headers, body)


FRAMINGS = st.sampled_from(["length", "chunks", "close"])
INTERIM = st.sampled_from(
    [b"", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Hints\r\nContent-Length: 0\r\n\r\n"]
)


@settings(max_examples=100)
@given(st.binary(max_size=60), FRAMINGS, CUTS, CUTS, INTERIM)
def test_a_sound_reply_is_read_whole_however_it_comes(body, framing, chunk_cuts, cuts, interim):
    reply = read(interim + framed(body, framing, chunk_cuts), cuts)
    assert (reply.status, reply.body) == (200, body)


@settings(max_examples=200)
@given(FRAMINGS, HEADERS, HEADERS, st.just((0, 0, b"")) | DAMAGE, CUTS)
@example("close", b"Content-Length: %b9\r\n" % (b"0" * 5000), b"", (0, 0, b""), [])
def test_odd_framing_is_read_or_is_the_policys_fault(framing, headers, trailers, damage, cuts):
    whole = framed(b"hello", framing, headers=headers, trailers=trailers)
    try:
        reply = read(damaged(whole, *damage), cuts)
    except PolicyFault:
        return
    assert reply.status >= 200


PACKABLE = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers(-2, 2)
    | st.binary(max_size=8)
    | st.sampled_from([2**64 - 1, "<f4", ">f2", "|u1", "|i8", "<U1", "action", "error", "\x1b"])
    | st.sampled_from([msgpack.ExtType(1, b""), msgpack.Timestamp(2**62)]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("error"), inner),
    max_leaves=5,
)


def changes(*keys):
    return st.dictionaries(st.sampled_from(keys), PACKABLE, max_size=2)


def sends(make):
    return lambda peer: peer.socket.send(make(peer))


def hangs_up_after(make):
    def misbehave(peer):
        peer.raw(make(peer))
        peer.socket.socket.shutdown(2)

    return misbehave


def sound(peer):
    return peer.packed({"actions": peer.array([[0.5]])})


MISBEHAVIOUR = st.one_of(
    PACKABLE.map(lambda actions: lambda peer: peer.reply(actions)),
    changes("data", "dtype", "shape").map(lambda c: lambda peer: peer.reply(peer.array([0], **c))),
    changes("type", "payload", "seq").map(
        lambda change: sends(lambda peer: msgpack.packb(msgpack.unpackb(sound(peer)) | change))
    ),
    DAMAGE.map(lambda damage: sends(lambda peer: damaged(sound(peer), *damage))),
    st.tuples(st.integers(0, 255), st.integers(0, 255), st.binary(max_size=12)).map(
        lambda head: hangs_up_after(lambda peer: bytes(head[:2]) + head[2] + sound(peer))
    ),
)


@pytest.mark.parametrize("examples", [60, pytest.param(3000, marks=pytest.mark.proof)])
@pytest.mark.parametrize("dialect", ["openpi", "vla-eval"])
def test_any_websocket_reply_is_played_or_is_the_policys_fault(dialect, examples):
    actor, script, faults = actor_for(TOY), [], set()

    @settings(max_examples=examples)
    @given(MISBEHAVIOUR)
    @example(sends(sound))
    def play(misbehave):
        script.append(misbehave)
        result = actor.evaluate(
            0, base_url=url, policy_mapping=MAPPING, max_timesteps=3, action_timeout=30, record=True
        )
        assert result.get("error", "").isprintable()
        json.dumps(result, allow_nan=False)
        assert result["extra"]["fault"] in (None, "policy"), result
        faults.add(result["extra"]["fault"])

    with server(dialect, lambda peer: script[-1](peer)) as url:
        play()
    assert faults == {None, "policy"}
