"""Whatever a websocket server sends, it spoils its own episode and nothing else."""

import itertools
import json
import logging
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import msgpack
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from kinitro.errors import UsageError
from kinitro.worker.policies import link
from tests.support.policies import PolicyServer
from tests.support.tls import self_signed

MAPPING = {"state": ["offset"], "action": ["move"]}


class Peer:
    """One connection of a server that is faithful until `misbehave` answers its third step."""

    def __init__(self, socket, dialect):
        self.socket, self.dialect, self.seq = socket, dialect, 0

    def array(self, values, **changes):
        values = np.asarray(values, np.float32)
        fields = {
            "__ndarray__": True,
            "data": values.tobytes(),
            "dtype": "<f4",
            "shape": values.shape,
        }
        as_key = str.encode if self.dialect == "openpi" else str
        return {as_key(key): value for key, value in (fields | changes).items()}

    def packed(self, payload, kind="action"):
        wrapped = {"type": kind, "payload": payload, "seq": self.seq, "timestamp": 0}
        return msgpack.packb(payload if self.dialect == "openpi" else wrapped)

    def reply(self, actions):
        self.socket.send(self.packed({"actions": actions}))

    def raw(self, data):
        self.socket.socket.sendall(data)

    def play(self, misbehave):
        if self.dialect == "openpi":
            self.socket.send(self.packed({}))
        steps = itertools.count()
        for data in self.socket:
            message = msgpack.unpackb(data)
            self.seq, kind = message.get("seq"), message.get("type", "observation")
            if kind == "hello":
                self.socket.send(self.packed({"protocol_version": 1}, "hello"))
            elif kind == "observation" and next(steps) == 2:
                misbehave(self)
            elif kind == "observation":
                self.reply(self.array([0]))


@contextmanager
def server(dialect, misbehave, **options):
    def handle(socket):
        with suppress(ConnectionClosed, OSError):  # Workers hang up on hostile answers.
            Peer(socket, dialect).play(misbehave)

    with serve(handle, "127.0.0.1", 0, close_timeout=0.1, **options) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        place = "wss://localhost" if "ssl" in options else "ws://127.0.0.1"
        yield f"{dialect}+{place}:{listener.socket.getsockname()[1]}"


def trickle(peer):
    for byte in b"\x82\x7d" + bytes(125):
        peer.raw(bytes([byte]))
        time.sleep(0.05)


def endless(opening, filler):
    def misbehave(peer):
        peer.raw(opening)
        for _ in range(1000):
            peer.raw(filler)

    return misbehave


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


HOSTILE = {
    "no answer": (lambda _: None, "timed out: no full reply within 0.5 s"),
    "trickle": (trickle, "timed out"),
    "huge frame": (lambda p: p.raw(b"\x82\x7f" + (1 << 40).to_bytes(8)), "larger than 1 MiB"),
    "endless fragments": (endless(b"\x02\x00", b"\x00\x7e\xff\xff" + bytes(65535)), "1 MiB"),
    "endless pings": (endless(b"", b"\x89\x00" * 999), "more than 4096 frames"),
    "compressed": (lambda p: p.raw(b"\xc2\x01\x00"), "not a valid websocket frame"),
    "dropped": (lambda p: p.socket.socket.shutdown(2), "closed the connection"),
    "closed": (lambda p: p.socket.close(), "closed the connection"),
    "text": (lambda p: p.socket.send("Traceback\n  ...\n\x1b[2JBoom\n"), "failed:  [2JBoom"),
    "nesting": (lambda p: p.socket.send(b"\x91" * 100_000), "nested too deeply"),
    "claimed lengths": (lambda p: p.socket.send(b"\xdd\x00\x0f\x00\x00" * 200_000), "exceeds"),
    "odd key": (lambda p: p.socket.send(b"\x81\x90\x00"), "invalid msgpack"),
    "not a map": (lambda p: p.socket.send(b"\x01"), "expected a msgpack map, got int"),
    "pickle": (lambda p: p.socket.send(pickle.dumps(Bomb())), "invalid msgpack"),
    "object array": (
        lambda p: p.reply(p.array([0], dtype="|O", data=pickle.dumps(Bomb()))),
        "floats or integers, not '|O'",
    ),
    "no actions": (lambda p: p.socket.send(p.packed({"action": 1})), "has no 'actions'"),
    "nan": (lambda p: p.reply(p.array([np.nan])), "expected finite values, got [nan]"),
    "infinity": (lambda p: p.reply([-np.inf]), "expected finite values, got [-inf]"),
    "wrong width": (
        lambda p: p.reply(p.array([[0, 0]])),
        "(n, 1), as the mapping says; got (1, 2)",
    ),
    "batch of two": (lambda p: p.reply(p.array(np.zeros((2, 3, 1)))), "got (2, 3, 1)"),
    "false shape": (lambda p: p.reply(p.array([0], shape=[1 << 60, 1])), "does not fit its data"),
    "empty chunk": (lambda p: p.reply(p.array(np.zeros((0, 1)))), "is empty"),
    "empty list": (lambda p: p.reply([]), "neither an array nor"),
    "words": (lambda p: p.reply(["0.5"]), "neither an array nor"),
    "long chunk": (lambda p: p.reply(p.array(np.zeros((257, 1)))), "at most 256 actions"),
}


def play(toy, url, mapping=MAPPING, **more):
    return toy.evaluate(0, base_url=url, policy_mapping=mapping, record=True, **more)


@pytest.mark.parametrize("dialect", ["openpi", "vla-eval"])
@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_answer_ends_its_episode_with_a_precise_line(toy, dialect, name):
    misbehave, complaint = HOSTILE[name]
    timeout = 0.5 if "timed out" in complaint else 30
    with server(dialect, misbehave) as url:
        result = play(toy, url, MAPPING | {"concurrency": 2}, action_timeout=timeout)
    assert (result["score"], result["extra"]["fault"]) == (0, "policy")
    assert result["error"].startswith("step 2: ")
    assert complaint in result["error"]
    assert result["error"].isprintable()


@pytest.mark.parametrize(
    ("dialect", "complaint"), [("openpi", "not asked for"), ("vla-eval", "seq")]
)
def test_a_spare_answer_is_never_taken_for_the_next(toy, dialect, complaint):
    def twice(peer):
        replies = (peer.packed({"actions": [amount]}) for amount in (0, -1))
        peer.raw(b"".join(bytes([0x82, len(reply)]) + reply for reply in replies))

    with server(dialect, twice) as url:
        result = play(toy, url)
    assert complaint in result["error"]
    assert [action["continuous"]["move"] for action in result["extra"]["actions"]] == [[0]] * 3


def test_a_late_answer_drains_and_is_never_applied(toy):
    events = []

    def late(peer):
        time.sleep(0.8)
        events.append("late answer")
        peer.reply([-1])

    with server("openpi", late) as url:
        result = play(toy, url, action_timeout=0.5)
        events.append("episode over")
    assert ("timed out" in result["error"], result["extra"]["timesteps"]) == (True, 2)
    assert events == ["late answer", "episode over"]


def test_pings_and_fragments_are_taken_in_stride(toy):
    def chatty(peer):
        assert peer.socket.ping().wait(30)
        whole = peer.packed({"actions": [[0.25], [0.125]]})
        peer.socket.send([whole[:3], whole[3:]])

    with server("openpi", chatty) as url:
        result = play(toy, url)
    assert [each["continuous"]["move"] for each in result["extra"]["actions"][2:4]] == [
        [0.25],
        [0.125],
    ]


@pytest.mark.parametrize(
    ("status", "complaint"), [(307, "redirects are not followed"), (200, "no websocket here")]
)
def test_an_http_answer_to_the_handshake_is_refused(toy, status, complaint):
    def answer(_, handler):
        handler.send(b"<html>", status, Location=f"{handler.server.url}/health")

    with PolicyServer(infer=answer) as policy:
        result = play(toy, policy.url.replace("http", "openpi+ws") + "/infer")
    assert complaint in result["error"]
    assert len(policy.requests) == 1


def test_credentials_are_sent_but_never_repeated(toy, caplog):
    seen = []

    def echo(peer):
        request = peer.socket.request
        seen.append(f"{request.path} {request.headers['Authorization']}")
        peer.socket.send("x" * 340 + seen[0])

    quiet = logging.Logger("the test's own server", logging.CRITICAL)
    with caplog.at_level(logging.DEBUG), server("openpi", echo, logger=quiet) as url:
        result = play(
            toy, f"{url}/?key=querysecret", policy_headers={"Authorization": "Api-Key headersecret"}
        )
    assert seen == ["/?key=querysecret Api-Key headersecret"]
    assert "***" in result["error"]
    for part in ("querys", "headers"):
        assert part not in json.dumps(result) + caplog.text


def test_wss_is_spoken_and_the_certificate_is_checked(toy, tmp_path, monkeypatch):
    context, trusting = self_signed(tmp_path)
    with server(
        "openpi", lambda peer: peer.reply(peer.array(np.zeros((9999, 1)))), ssl=context
    ) as url:
        assert "certificate verify failed" in play(toy, url)["error"]
        monkeypatch.setattr(link, "_tls_context", lambda: trusting)
        assert play(toy, url, MAPPING | {"replan": 1})["extra"]["finished"]


def test_a_worker_plays_as_many_episodes_at_once_as_the_mapping_allows(toy_worker):
    both_playing = threading.Barrier(2, timeout=20)

    def meet(peer):
        both_playing.wait()
        peer.reply([0])

    with server("vla-eval", meet) as url, ThreadPoolExecutor() as threads:
        call = {
            "base_url": url,
            "policy_mapping": MAPPING | {"concurrency": 2},
            "action_timeout": 30,
        }
        results = list(threads.map(lambda _: toy_worker.evaluate("toy/reach", **call), range(2)))
    assert [result.get("error") for result in results] == [None, None]


def test_pings_are_answered_while_the_simulator_is_busy(toy, monkeypatch):
    def step(self, action, real=toy.environment.step):
        time.sleep(0.5 if 2 <= self.steps < 6 else 0)
        return real(self, action)

    monkeypatch.setattr(toy.environment, "step", step)
    with server("openpi", lambda p: p.reply([[0]] * 5), ping_interval=0.2, ping_timeout=1) as url:
        assert play(toy, url).get("error") is None


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("dialect", ["openpi", "vla-eval"])
def test_a_batch_axis_of_one_is_dropped(toy, dialect, as_array):
    batch = [[[0.25], [0.125]]]
    with server(dialect, lambda p: p.reply(p.array(batch) if as_array else batch)) as url:
        actions = play(toy, url)["extra"]["actions"]
    assert [each["continuous"]["move"] for each in actions[2:4]] == batch[0]


def test_a_mapping_with_history_stacks_neighbouring_states_and_images(toy):
    seen = []

    def handle(socket):
        socket.send(msgpack.packb({}))
        for data in socket:
            seen.append(msgpack.unpackb(data))
            socket.send(msgpack.packb({"actions": [[-0.25]] * 8}))

    with serve(handle, "127.0.0.1", 0) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        url = f"openpi+ws://127.0.0.1:{listener.socket.getsockname()[1]}"
        play(toy, url, MAPPING | {"history": 2, "cameras": {"image": "eye"}})
    states = np.array([np.frombuffer(each["observation/state"][b"data"], "<f4") for each in seen])
    assert ((states - states[0, 0]) * 4).round().tolist() == [[0, 0], [7, 8], [15, 16]]
    assert {tuple(each["image"][b"shape"]) for each in seen} == {(2, 4, 6, 3)}


def test_a_mapping_is_needed_there_and_refused_elsewhere(toy):
    with pytest.raises(UsageError, match="--policy-mapping"):
        play(toy, "openpi+ws://127.0.0.1:1", None)
    with pytest.raises(UsageError, match="only for openpi"):
        play(toy, "http://127.0.0.1:1")
