"""Whatever a policy server sends, it spoils its own episode and nothing else."""

import gzip
import itertools
import json
import socket
import time

import pytest

from kinitro.errors import PolicyFault, UsageError
from kinitro.worker.policies import link
from kinitro.worker.policies.connection import Connection
from kinitro.worker.policies.endpoint import Endpoint
from tests.support.commands import TOY, free_port, served
from tests.support.policies import PolicyServer, move, seek_goal
from tests.support.tls import self_signed

GOOD = json.dumps({"action": move(0)}).encode()


def silent(_, handler):
    handler.rfile.read(1)


def trickle(_, handler):
    for byte in b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(GOOD), GOOD):
        handler.wfile.write(bytes([byte]))
        time.sleep(0.05)


def endless(opening, filler):
    def act(_, handler):
        handler.wfile.write(b"HTTP/1.1 " + opening)
        while True:
            handler.wfile.write(filler)

    return act


def raw(data):
    def act(_, handler):
        handler.wfile.write(data)
        handler.close_connection = True

    return act


def body(text):
    return lambda *_: text.encode()


def with_move(text):
    return body('{"action": {"continuous": {"move": ' + text + "}}}")


def from_step(step, misbehave):
    steps = itertools.count()
    return lambda *call: misbehave(*call) if next(steps) == step else {"action": move(0)}


HOSTILE = {
    "no answer": (silent, "timed out: no full reply within 0.5 s"),
    "trickle": (trickle, "timed out"),
    "endless body": (endless(b"200 OK\r\n\r\n", b" " * 65536), "larger than 1 MiB"),
    "endless chunks": (
        endless(b"200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n" * 9999),
        "larger than 1 MiB",
    ),
    "endless headers": (endless(b"200 OK\r\n", b"A: b\r\n" * 9999), "larger than 1 MiB"),
    "endless continues": (
        endless(b"100 Continue\r\n\r\n", b"HTTP/1.1 100 Continue\r\n\r\n" * 999),
        "larger than 1 MiB",
    ),
    "huge length": (
        lambda _, h: h.send(b"", Content_Length=10**12),
        "larger than 1 MiB",
    ),
    "bomb": (
        lambda _, h: h.send(gzip.compress(b" " * 50_000_000, 1), Content_Encoding="gzip"),
        "compressed",
    ),
    "nesting": (body('{"action": {"extra": {"a": ' + "[" * 100_000), "recursion limit"),
    "nan": (with_move("[NaN]"), "channel 'move': expected finite values, got [nan]"),
    "infinity": (with_move("[-Infinity]"), "expected finite values, got [-inf]"),
    "overflow": (with_move("[1e999]"), "expected finite values, got [inf]"),
    "long integer": (with_move(f"[{'9' * 400}]"), "move"),
    "too long": (with_move("[0, 0]"), "channel 'move': expected length 1, got length 2"),
    "scalar": (with_move("0.5"), "action.continuous.move: Input should be a valid array"),
    "text": (with_move('["0.5"]'), "action.continuous.move.0: Input should be a valid number"),
    "boolean": (with_move("[true]"), "Input should be a valid number"),
    "flat list": (body('{"action": [0.5]}'), "action: Input should be an object"),
    "no action": (body("{}"), 'expected either "action" or "actions"'),
    "empty chunk": (body('{"actions": []}'), "at least 1 item"),
    "html": (body("<html>\n<h1>Hi</h1>"), "Invalid JSON"),
    "error page": (lambda _, h: h.send(b"\x1b[2Jboom\n" * 999, 500), "HTTP 500:  [2Jboom"),
    "redirect": (
        lambda _, h: h.send(b"", 307, Location=f"{h.server.url}/elsewhere"),
        "HTTP 307: redirects are not followed",
    ),
    "dropped": (raw(b""), "closed the connection without a reply"),
    "cut short": (raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{"), "middle of its reply"),
    "not http": (raw(b"SSH-2.0\r\n"), "not valid HTTP"),
    "bad length": (raw(b"HTTP/1.1 200 OK\r\nContent-Length: \r\nA: b\r\n"), "not valid HTTP"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_answer_ends_its_episode_with_a_precise_line(toy_worker, name):
    misbehave, complaint = HOSTILE[name]
    patience = 0.5 if "timed out" in complaint else 30
    with PolicyServer(from_step(2, misbehave), concurrency=4) as policy:
        result = toy_worker.evaluate("toy/reach", base_url=policy.url, action_timeout=patience)
    assert (result["score"], result["extra"]["fault"]) == (0, "policy")
    assert result["error"].startswith("step 2: ")
    assert complaint in result["error"]
    assert result["error"].isprintable()
    assert len(result["error"]) < 500
    assert [route for route, _ in policy.requests] == ["health", "reset", "act", "act", "act"]
    assert toy_worker.http.get("/health").json()["busy"] == 0


@pytest.fixture
def lone_worker():
    """With one simulator process, which the first round of answers warms up."""
    with served(TOY, "--slots", 1) as worker:
        yield worker


def test_hostile_answers_leave_the_workers_memory_and_descriptors_as_they_were(lone_worker):
    def attack():
        for name in ("endless body", "endless chunks", "nesting", "dropped", "error page"):
            with PolicyServer(HOSTILE[name][0]) as policy:
                assert lone_worker.evaluate("toy/reach", base_url=policy.url)["error"]
        processes = lone_worker.processes()
        return (
            {process.pid for process in processes},
            sum(process.num_fds() for process in processes),
            sum(process.memory_info().rss for process in processes),
        )

    pids, descriptors, memory = attack()
    for _ in range(8):
        after = attack()
    assert after[0] == pids
    assert after[1] <= descriptors + 1  # The host's own health check comes and goes.
    assert after[2] - memory < 8 << 20


def test_a_late_answer_is_never_applied_and_drains_before_the_next_reset(toy_worker):
    events = []

    def late(*_):
        time.sleep(1)
        events.append("late answer")
        return {"action": move(-1)}

    def reset(*_):
        events.append("reset")
        return {"status": "ok"}

    with PolicyServer(from_step(1, late), reset=reset) as policy:
        call = {"base_url": policy.url, "record": True}
        first = toy_worker.evaluate("toy/reach", action_timeout=0.3, **call)
        second = toy_worker.evaluate("toy/reach", **call)
    assert (first["extra"]["fault"], first["extra"]["actions"]) == ("policy", [move(0)])
    assert second["extra"]["actions"] == [move(0)] * 20
    assert events == ["reset", "late answer", "reset"]


def test_an_unasked_second_answer_is_never_taken_for_the_next(toy_worker):
    def twice(_, handler):
        extra = json.dumps({"action": move(-1)}).encode()
        frame = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b"
        handler.wfile.write(frame % (len(GOOD), GOOD) + frame % (len(extra), extra))

    with PolicyServer(from_step(1, twice)) as policy:
        result = toy_worker.evaluate("toy/reach", base_url=policy.url, record=True)
    assert (result["extra"]["fault"], result["extra"]["actions"]) == ("policy", [move(0)])


def test_only_the_first_action_has_the_warm_up_allowance(toy_worker):
    def slow(*_):
        time.sleep(0.8)
        return {"action": move(0)}

    with PolicyServer(slow, concurrency=2) as policy:
        result = toy_worker.evaluate("toy/reach", base_url=policy.url, action_timeout=0.3)
        hurried = toy_worker.evaluate(
            "toy/reach", base_url=policy.url, action_timeout=0.3, warmup_timeout=0.5
        )
    assert result["error"].startswith("step 1: /act: timed out")
    assert hurried["error"].startswith("step 0: /act: timed out")


@pytest.mark.parametrize("linger", [0, 0.02])
def test_a_connection_closed_while_idle_is_not_a_fault(toy_worker, linger):
    """Lingering, the server closes only once the next request is on its way."""

    def answer_then_close(request, handler):
        handler.send(json.dumps(seek_goal(request, handler)).encode())
        time.sleep(linger)
        handler.close_connection = True

    with PolicyServer(answer_then_close) as policy:
        result = toy_worker.evaluate("toy/reach", base_url=policy.url)
    assert result["success"]
    assert len(policy.received("act")) == result["extra"]["timesteps"]


def test_a_bare_server_with_no_health_and_no_keep_alive_works(toy_worker):
    def old_style(request, handler):
        reply = json.dumps(seek_goal(request, handler)).encode()
        raw(b"HTTP/1.0 200 OK\r\n\r\n" + reply)(request, handler)

    with PolicyServer(old_style, health=lambda _, h: h.send(b"no", 404)) as policy:
        assert toy_worker.evaluate("toy/reach", base_url=policy.url)["success"]
    assert set(policy.received("act")[0]) == {"obs", "step"}


def test_a_dead_policy_is_its_own_fault(toy_worker):
    result = toy_worker.evaluate("toy/reach", base_url=f"http://127.0.0.1:{free_port()}")
    assert result["extra"]["fault"] == "policy"
    assert "Connection refused" in result["error"]


def test_credentials_are_sent_but_never_repeated(toy_worker):
    def echo(_, handler):
        handler.send(f"{handler.path} {handler.headers} hunter2".encode(), 403)

    with PolicyServer(echo) as policy:
        result = toy_worker.evaluate(
            "toy/reach",
            base_url=policy.url.replace("//", "//ann:hunter2@") + "/pathsecret?key=querysecret",
            policy_headers={"X-Token": "headersecret"},
        )
    assert policy.last_path == "/pathsecret/act?key=querysecret"
    assert policy.last_headers["Authorization"] == "Basic YW5uOmh1bnRlcjI="
    assert policy.last_headers["X-Token"] == "headersecret"
    assert "HTTP 403" in result["error"]
    for secret in ("hunter2", "YW5uOmh1", "secret"):
        assert secret not in json.dumps(result)


@pytest.mark.parametrize("headers", [{"A": "b\r\nC: d"}, {"A b": "c"}, {"content-length": "1"}])
def test_a_header_cannot_smuggle_another(headers):
    with pytest.raises(UsageError, match="header"):
        Endpoint("http://127.0.0.1", headers)


@pytest.mark.parametrize("address", ["169.254.0.9", "fe80::9%lo", "::ffff:169.254.0.9"])
def test_a_name_that_resolves_to_a_link_local_address_is_refused(monkeypatch, address):
    """The resolver is replaced and sockets are forbidden, so nothing is sent anywhere."""
    found = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, 80)) for each in ("::1", address)]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    monkeypatch.setattr(Connection, "_connect_to", lambda *_: pytest.fail("it tried to connect"))
    with pytest.raises(PolicyFault, match="link-local"):
        Connection(Endpoint("http://policy.test")).request("/health", 1)


def test_tls_is_spoken_and_the_certificate_is_checked(tmp_path, monkeypatch):
    context, trusting = self_signed(tmp_path)
    policy = PolicyServer(lambda request, _: {"length": len(request)})
    policy.socket = context.wrap_socket(policy.socket, server_side=True)
    with policy:
        client = Connection(Endpoint(f"https://localhost:{policy.server_port}"))
        with pytest.raises(PolicyFault, match="certificate verify failed"):
            client.request("/health", 5)
        monkeypatch.setattr(link, "_tls_context", lambda: trusting)
        for _ in range(2):
            reply = client.request("/act", 5, b'"%b"' % (b"x" * 3_000_000))
            assert json.loads(reply.body) == {"length": 3_000_000}
        client.close()
    assert policy.connections == 1
