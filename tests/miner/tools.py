"""Real servers and Actors in the test's own process."""

import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx

from kinitro.host.building.venvs import ensure_venv
from kinitro.metadata import Metadata, StagedFamily, read_json_file
from kinitro.miner import Action
from kinitro.miner.calling import PolicyThread
from kinitro.miner.definition import Definition
from kinitro.miner.serving import bind, create_server
from kinitro.protocol import TaskConfig
from tests.support.commands import TOY, eventually, free_port
from tests.support.families import load_family

TOY_SPEC = load_family(TOY).Line.spec


def actor_for(folder):
    metadata = read_json_file(folder / "metadata.json", Metadata)
    return load_family(folder).Actor(StagedFamily(family=folder.name, metadata=metadata, digest=""))


def move(amount):
    return Action(continuous={"move": [amount]})


def seen(offset):
    return {"proprio": {"offset": [offset]}}


def seek(obs, _episode):
    """Solves the toy family."""
    return move(min(obs.proprio["offset"][0], 0.5))


class Served:
    def __init__(self, url, http):
        self.url, self.http = url, http

    def reset(self, seed=0, spec=TOY_SPEC):
        config = TaskConfig.of("toy/reach", seed).model_dump()
        reply = self.http.post("/reset", json={"task_config": config, "spec": spec.model_dump()})
        return reply.raise_for_status().json()["episode_id"]

    def act(self, episode_id, offset=1.0, timeout=60, **fields):
        body = {"episode_id": episode_id, "obs": seen(offset), **fields}
        return self.http.post("/act", json=body, timeout=timeout)

    def moved(self, episode_id, offset=1.0, **fields):
        reply = self.act(episode_id, offset, **fields).raise_for_status()
        return reply.json()["action"]["continuous"]["move"][0]


@contextmanager
def kit(policy=None, token=None, **fields):
    """The kit's server for a `Definition`, or for its fields."""
    thread = PolicyThread()
    threading.Thread(target=thread.run, daemon=True).start()
    server = create_server(policy or Definition(**fields), token, thread)
    listener = bind("127.0.0.1", 0)
    listener.listen()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    threading.Thread(target=server.run, args=([listener],), daemon=True).start()
    try:
        with httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False) as http:
            yield Served(url, http)
    finally:
        server.should_exit = True


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def real_server(dialect, width=1):
    """The PyPI package's own server, in a cached environment of its own. Gives its URL."""
    peers, port = Path(__file__).with_name("peers"), free_port()
    python = ensure_venv(dialect, [peers / f"{dialect}.txt"], "3.11")
    command = [python, peers / "serve.py", dialect, str(port), str(width)]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: process.poll() is not None or accepts(port))
            assert process.poll() is None
            yield f"{dialect}+ws://127.0.0.1:{port}"
        finally:
            process.kill()
