"""Breaks the network under a real run. It must be started in new network and mount namespaces."""

import json
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import kinitro
from tests.support.policies import PolicyServer, seek_goal

ADDRESS = "10.99.0.1"
"""The policy's. It exists only in this namespace."""
NOERROR, SERVFAIL, NXDOMAIN = 0, 2, 3
failing = {"names": b"", "until": 0.0}


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


def serve_names(listener):
    """A name server (RFC 1035) that knows policy.test, and fails for a time when it is told to."""
    while True:
        query, client = listener.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        code = NOERROR if b"policy" in question else NXDOMAIN
        if failing["names"] in question and time.monotonic() < failing["until"]:
            code = SERVFAIL
        answered = code == NOERROR and question[-4:-2] == b"\0\1"
        record = struct.pack(">HHHIH4s", 0xC00C, 1, 1, 0, 4, socket.inet_aton(ADDRESS))
        header = query[:2] + struct.pack(">5H", 0x8180 | code, 1, answered, 0, 0)
        listener.sendto(header + question + (record if answered else b""), client)


def break_dns(seconds, names=b""):
    failing.update(names=names, until=time.monotonic() + seconds)


def remove_route(seconds):
    ip("address", "del", f"{ADDRESS}/32", "dev", "lo")
    restore = threading.Timer(seconds, ip, ["address", "add", f"{ADDRESS}/32", "dev", "lo"])
    restore.start()


def score(name, between_episodes=None, within_a_step=None, **keywords):
    def act(request, handler):
        if within_a_step and len(policy.received("act")) == 3:
            within_a_step()
        return seek_goal(request, handler)

    def on_episode(slot, _):
        if between_episodes and slot.episode == 0:
            between_episodes()

    with PolicyServer(act, host=ADDRESS) as policy:
        url = f"http://policy.test:{policy.server_port}"
        settings = {"episodes": 4, "workers": 1, "allow_dead": True, "action_timeout": 0.5}
        run = kinitro.evaluate(
            "toy/reach", url, out=name, on_episode=on_episode, **settings, **keywords
        )
    break_dns(0)
    row = run.summary()[-1]
    return [row.scored, row.successes, len(policy.received("reset"))]


def main():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
    ip("link", "set", "lo", "up")
    ip("address", "add", f"{ADDRESS}/32", "dev", "lo")
    Path("resolv.conf").write_text("nameserver 127.0.0.1\noptions attempts:1\n")
    subprocess.run(["mount", "--bind", "resolv.conf", "/etc/resolv.conf"], check=True)
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.bind(("127.0.0.1", 53))
    threading.Thread(target=serve_names, args=(listener,), daemon=True).start()
    cases = {
        "our DNS, briefly": {"between_episodes": lambda: break_dns(1)},
        "our DNS, for good": {"between_episodes": lambda: break_dns(600), "max_downtime": 0.2},
        "its DNS, for good": {
            "between_episodes": lambda: break_dns(600, b"policy"),
            "max_downtime": 0.2,
        },
        "our DNS, within a step": {"within_a_step": lambda: break_dns(1)},
        "our route, briefly": {"between_episodes": lambda: remove_route(1)},
        "our route, within a step": {"within_a_step": lambda: remove_route(2)},
    }
    json.dump({name: score(name, **case) for name, case in cases.items()}, sys.stdout)


if __name__ == "__main__":
    main()
