"""Runs the hosts and the policy, and does the harm."""

import argparse
import itertools
import math
import os
import random
import signal
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

import kinitro
from kinitro.host.building import engine
from kinitro.host.families.catalog import Catalog
from kinitro.runs.store import DATABASE
from scripts.soak.judging import Period
from scripts.soak.memory import MemoryLog

KINITRO = str(Path(sys.executable).with_name("kinitro"))
_MARK = "KINITRO_SOAK"
_NEEDS_UNITY = "procthor/v0"
_RUNTIMES = ("docker", "process")
_Harm = Callable[[psutil.Popen, bool], bool]
"""Takes a host and whether it uses Docker. False if it found nothing to harm."""


class Soak:
    def __init__(self, scratch: Path, arguments: argparse.Namespace) -> None:
        self.scratch = scratch
        self.rng = random.Random(0)
        self.harm: Counter[str] = Counter()
        self.gap: float = arguments.gap
        self.ends_at = time.monotonic() + 60 * arguments.minutes
        self.containers: set[str] = set()
        self.engine = engine.connect()
        self.temporary = scratch / "tmp"
        self.temporary.mkdir()
        self.environment = os.environ | {"TMPDIR": str(self.temporary), _MARK: str(os.getpid())}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        families = arguments.family or Catalog().families
        ids = [each for name in families for each in Catalog().family(name).env_ids]
        ids = [each for each in ids if each != _NEEDS_UNITY]
        self.command = [
            *(KINITRO, "eval", *ids, "--policy", f"http://127.0.0.1:{self.port}", "--seed", "1"),
            *("--episodes", str(math.ceil(arguments.episodes / len(ids)))),
            *("--max-steps", str(arguments.steps)),
        ]
        self.policy = self.start_policy()
        self.policy_kills: list[Period] = []
        self.harms = [self.kill_policy, self.kill_simulator, self.kill_worker, self.kill_host]

    def start(self, command: list[str]) -> psutil.Popen:
        with (self.scratch / "log").open("a") as log:
            return psutil.Popen(command, env=self.environment, stdout=log, stderr=log)

    def start_policy(self) -> psutil.Popen:
        policy = self.start([KINITRO, "miner", "mock", "--port", str(self.port)])
        while not policy.net_connections():
            self.pause(0.05)
        return policy

    def pause(self, seconds: float) -> None:
        if time.monotonic() > self.ends_at:
            sys.exit("the soak ran out of time; raise --minutes")
        time.sleep(seconds)

    def undisturbed(self, folder: Path) -> MemoryLog:
        host = self.start([*self.command, "--out", str(folder)])
        memory = MemoryLog()
        while host.poll() is None:
            if (folder / DATABASE).exists():
                memory.sample(host, self.workers(host, docker=False))
            self.pause(1)
        require(host.returncode == 0, "the undisturbed run finished")
        return memory

    def disturbed(self, folder: Path) -> None:
        """Each host takes over the run from the last, on the other runtime."""
        for life, runtime in enumerate(itertools.cycle(_RUNTIMES)):
            host = self.start([*self.command, "--out", str(folder), "--runtime", runtime])
            before = scored(folder)
            while host.poll() is None and scored(folder) == before:
                self.pause(0.5)
            if life == 0:
                self.fill_disk(folder.parent, host)
                continue
            while host.poll() is None:
                self.pause(self.rng.uniform(0, 2 * self.gap))
                with suppress(psutil.NoSuchProcess):  # It ended by itself just then.
                    self.strike(self.rng.choice(self.harms), host, runtime)
            if host.returncode == 0:
                return
            if host.returncode != -signal.SIGKILL:
                require(False, f"a host on {runtime} gave up with status {host.returncode}")

    def strike(self, harm: _Harm, host: psutil.Popen, runtime: str) -> None:
        if host.poll() is None and harm(host, runtime == "docker"):
            self.harm[f"{harm.__name__} ({runtime})"] += 1

    def spared(self) -> set[str]:
        wanted = {f"{harm.__name__} ({runtime})" for harm in self.harms for runtime in _RUNTIMES}
        return wanted - self.harm.keys()

    def workers(self, host: psutil.Popen, docker: bool) -> list[psutil.Process]:
        """The top process of each of this host's workers, and of no one else's."""
        children = host.children()
        if not docker:
            return [child for child in children if "kinitro.worker" in child.cmdline()]
        janitors = [
            child.cmdline()
            for child in children
            if "kinitro.host.runtimes.janitor" in child.cmdline()
        ]
        labels = [f"kinitro.owner={command[-1]}" for command in janitors]
        found = [
            container
            for label in labels
            for container in self.engine.containers.list(
                filters={"label": label}, ignore_removed=True
            )
        ]
        self.containers |= {container.id for container in found}
        pids = [container.attrs["State"]["Pid"] for container in found]
        return [psutil.Process(pid) for pid in pids if pid]

    def kill_simulator(self, host: psutil.Popen, docker: bool) -> bool:
        family = [
            each for top in self.workers(host, docker) for each in top.children(recursive=True)
        ]
        if leaves := [each for each in family if not each.children()]:
            self.rng.choice(leaves).kill()
        return bool(leaves)

    def kill_worker(self, host: psutil.Popen, docker: bool) -> bool:
        if workers := self.workers(host, docker):
            self.rng.choice(workers).kill()
        return bool(workers)

    def kill_policy(self, host: psutil.Popen, docker: bool) -> bool:
        before = datetime.now(UTC)
        self.policy.kill()
        self.policy.wait()
        self.policy_kills.append(Period(before, datetime.now(UTC)))
        self.policy = self.start_policy()
        return True

    def kill_host(self, host: psutil.Popen, docker: bool) -> bool:
        self.workers(host, docker)
        host.kill()
        host.wait()
        return True

    def fill_disk(self, disk: Path, host: psutil.Popen) -> None:
        filler = disk / "filler"
        with suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        while host.poll() is None:
            self.pause(0.1)
        filler.unlink()
        log = (self.scratch / "log").read_text()
        require(
            host.returncode == 1 and "disk is full" in log, "a full disk stopped the run clearly"
        )

    def leftovers(self) -> list[object]:
        mark = self.environment[_MARK]
        processes = psutil.process_iter(["environ"])
        present = {each["Id"] for each in self.engine.api.containers(all=True)}
        return [
            *(each for each in processes if (each.info["environ"] or {}).get(_MARK) == mark),
            *(self.containers & present),
            *self.temporary.iterdir(),
        ]


def scored(folder: Path) -> int:
    return kinitro.Run(folder).scored if (folder / DATABASE).exists() else 0


def require(holds: object, claim: str) -> None:
    print(f"{'ok' if holds else 'FAILED':<6} {claim}", flush=True)
    if not holds:
        sys.exit(1)
