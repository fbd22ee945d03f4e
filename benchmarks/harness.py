"""What the benchmarks share: a worker to call, its CPU time, and a line for each figure."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psutil
import uvicorn
from starlette.types import Receive, Scope, Send

from kinitro.errors import KinitroError
from kinitro.host.building import engine

KINITRO = str(Path(sys.executable).with_name("kinitro"))
SIZES = (1, 10, 100)
"""Small, usual, and ten times that."""


def report(
    work: str, value: float, unit: str, at_least: float = 0, at_most: float = 0, note: str = ""
) -> None:
    target = f"at least {at_least:g}" if at_least else f"at most {at_most:g}" if at_most else ""
    missed = value < at_least or 0 < at_most < value
    verdict = "MISSED" if missed else "met" if target else ""
    print(f"{work:<50} {value:9.2f} {unit:<3} {target:<14} {verdict:<6} {note}", flush=True)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of its largest process. Neither this nor the CPU time counts a simulator."""


def command_cost(*arguments: object) -> Cost:
    command, began = [KINITRO, *map(str, arguments)], time.perf_counter()
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log) as child,
    ):
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return Cost(
        time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000
    )


def report_cost(work: str, command: str, at_most: float = 0) -> None:
    cost = command_cost(*command.split())
    report(work, cost.seconds, "s", at_most=at_most, note=f"{cost.megabytes:.0f} MB")


def report_growth(work: str, command: Callable[[int], str]) -> None:
    """Ten times the input may take ten times as long, and hardly more memory."""
    costs = [command_cost(*command(size).split()) for size in SIZES]
    _, usual, large = costs
    note = "; ".join(f"{each.seconds:.1f} s" for each in costs)
    report(f"{work}: time", large.seconds / usual.seconds, "x", at_most=10, note=note)
    note = "; ".join(f"{each.megabytes:.0f} MB" for each in costs)
    report(f"{work}: memory", large.megabytes / usual.megabytes, "x", at_most=1.25, note=note)


def has_docker() -> bool:
    try:
        engine.connect().close()
    except KinitroError as error:
        print(f"container figures left out: {error}")
        return False
    return True


class Worker:
    """A worker from `kinitro env serve`."""

    def __init__(self, host_pid: int, url: str) -> None:
        self.url = url
        self._host = psutil.Process(host_pid)
        self._http = httpx.Client(base_url=url, timeout=None, trust_env=False)

    def evaluate(self, **kwargs: Any) -> dict[str, Any]:
        reply = self._http.post("/evaluate", json=kwargs).json()
        result: dict[str, Any] = reply["result"]
        if reply["error"] or result["extra"]["fault"]:
            raise RuntimeError(reply["error"] or result["error"])
        return result

    def cpu_seconds(self) -> float:
        """Of its server and simulators, all threads, in user and kernel mode."""
        tasks = (Path(f"/proc/{each.pid}/task") for each in self._host.children(recursive=True))
        stats = (path.read_text() for folder in tasks for path in folder.glob("*/schedstat"))
        return sum(int(line.split()[0]) for line in stats) / 1e9

    def memory_mb(self) -> float:
        """Summed PSS, which counts a page that its processes share once."""
        total: int = sum(
            each.memory_full_info().pss for each in self._host.children(recursive=True)
        )
        return total / 1e6


@contextmanager
def server(*arguments: str) -> Iterator[tuple[int, str]]:
    """Runs a command that prints a URL. Gives its process id and that URL."""
    with subprocess.Popen([KINITRO, *arguments], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            yield process.pid, process.stdout.readline().split()[-1]
        finally:
            process.terminate()


@contextmanager
def served(family: str, *arguments: str) -> Iterator[Worker]:
    with server("env", "serve", family, *arguments) as (pid, url):
        yield Worker(pid, url)


class ScriptedPolicy:
    """A JSON policy server under uvicorn. It plays the script that `policy_seed` indexes."""

    def __init__(self) -> None:
        self.scripts: Sequence[Sequence[Mapping[str, Any]]] = ()
        self._remaining: Iterator[Mapping[str, Any]] = iter(())
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(self, lifespan="off", log_level="warning"))
        threading.Thread(target=server.run, args=([listener],), daemon=True).start()
        while not server.started:
            time.sleep(0.01)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        parts = [await receive()]
        while parts[-1].get("more_body"):
            parts.append(await receive())
        reply: dict[str, Any] = {"status": "ok"}
        if scope["path"] == "/reset":
            request = json.loads(b"".join(part["body"] for part in parts))
            self._remaining = iter(self.scripts[request["task_config"]["seed"]])
        elif scope["path"] == "/act":
            reply = {"action": next(self._remaining)}
        body = json.dumps(reply).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def cost_through_http(
    worker: Worker,
    policy: ScriptedPolicy,
    env_id: str,
    scripts: Sequence[Sequence[Mapping[str, Any]]],
    **arguments: Any,
) -> float:
    """The worker's CPU seconds for a step, resets included. Script n plays on seed n."""
    policy.scripts = scripts
    call = {"env_id": env_id, "base_url": policy.url, "action_timeout": 30, **arguments}
    worker.evaluate(task_id=10**6, max_timesteps=2, **call)  # Loads the task.
    began = worker.cpu_seconds()
    steps: int = sum(
        worker.evaluate(
            task_id=seed, policy_seed=seed, max_timesteps=len(script), record=True, **call
        )["extra"]["timesteps"]
        for seed, script in enumerate(scripts)
    )
    return (worker.cpu_seconds() - began) / steps
