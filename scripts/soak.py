"""Plays a long run while its parts are killed at random, then proves that nothing was lost.

It needs root, to signal containers' processes and to mount the small disk that it fills.
`make soak` gives it a mount namespace of its own.
"""

import argparse
import math
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

import kinitro
from kinitro.host.building import engine
from kinitro.host.families.catalog import Catalog
from kinitro.runs.store import DATABASE

KINITRO = str(Path(sys.executable).with_name("kinitro"))
_MARK = "KINITRO_SOAK"
_NEEDS_UNITY = "procthor/v0"
_DISK_MEGABYTES = 256
_MEMORY_GROWTH = 1.1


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
            *("--episodes", str(math.ceil(arguments.episodes / len(ids))), "--max-steps", "8"),
            *("--action-timeout", "60", "--warmup-timeout", "60"),
        ]
        self.policy = self.start_policy()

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

    def undisturbed(self, folder: Path) -> list[float]:
        """Gives the host's megabytes through the run."""
        host = self.start([*self.command, "--out", str(folder)])
        memory = []
        while host.poll() is None:
            if (folder / DATABASE).exists():
                memory.append(host.memory_info().rss / 1e6)
            self.pause(0.5)
        require(host.returncode == 0, "the undisturbed run finished")
        return memory

    def disturbed(self, folder: Path) -> None:
        harms = [self.kill_simulator, self.kill_worker, self.kill_policy, self.kill_host]
        disk_filled, runtimes = False, ["process", "docker"]
        while True:
            runtimes.reverse()
            host = self.start([*self.command, "--out", str(folder), "--runtime", runtimes[0]])
            before, just_filled = scored(folder), False
            while host.poll() is None and scored(folder) == before:
                self.pause(0.5)
            while host.poll() is None:
                self.pause(self.rng.uniform(0, 2 * self.gap))
                if disk_filled or host.poll() is not None:
                    with suppress(psutil.NoSuchProcess):  # It ended by itself just then.
                        self.strike(self.rng.choice(harms), host, runtimes[0])
                else:
                    disk_filled = just_filled = True
                    self.fill_disk(folder.parent, host)
            if host.returncode == 0:
                return
            if host.returncode != -signal.SIGKILL and not just_filled:
                require(False, f"a host on {runtimes[0]} gave up with status {host.returncode}")

    def strike(self, harm: Callable[[psutil.Popen, bool], None], host: Any, runtime: str) -> None:
        harm(host, runtime == "docker")
        self.harm[f"{harm.__name__} ({runtime})"] += 1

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

    def kill_simulator(self, host: psutil.Popen, docker: bool) -> None:
        family = [
            each for top in self.workers(host, docker) for each in top.children(recursive=True)
        ]
        if leaves := [each for each in family if not each.children()]:
            self.rng.choice(leaves).kill()

    def kill_worker(self, host: psutil.Popen, docker: bool) -> None:
        if workers := self.workers(host, docker):
            self.rng.choice(workers).kill()

    def kill_policy(self, host: psutil.Popen, docker: bool) -> None:
        self.policy.kill()
        self.policy.wait()
        self.policy = self.start_policy()

    def kill_host(self, host: psutil.Popen, docker: bool) -> None:
        self.workers(host, docker)
        host.kill()
        host.wait()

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


def judge(calm: kinitro.Run, rough: kinitro.Run) -> None:
    positions = [stored.position for stored in rough.episodes()]
    whole = rough.complete and positions == list(range(calm.plan.size))
    require(whole, f"each of {calm.plan.size} episodes is scored once")
    pairs = list(zip(calm.results(), rough.results(), strict=True))
    untouched = [(a, b) for a, b in pairs if not b.extra.fault]
    same = all(
        (a.score, a.extra.trajectory_sha256) == (b.score, b.extra.trajectory_sha256)
        for a, b in untouched
    )
    require(same and untouched, f"the {len(untouched)} with no policy fault equal the calm run's")
    require(not any(b.extra.crashed for _, b in pairs), "no kill was blamed on a policy's actions")
    require(kinitro.verify(rough).passed, "verify passes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--family", action="append", help="default: all")
    parser.add_argument("--gap", type=float, default=4, help="mean seconds between kills")
    parser.add_argument("--minutes", type=float, default=60, help="give up after this long")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        disk = scratch / "disk"
        disk.mkdir()
        size = f"size={_DISK_MEGABYTES}m"
        subprocess.run(["mount", "-t", "tmpfs", "-o", size, "soak", disk], check=True)
        soak = Soak(scratch, arguments)
        try:
            memory = soak.undisturbed(scratch / "calm")
            early, late = max(memory[: len(memory) // 3 + 1]), max(memory)
            require(
                late < _MEMORY_GROWTH * early, f"the host grew from {early:.0f} to {late:.0f} MB"
            )
            soak.disturbed(disk / "rough")
            print(dict(soak.harm), kinitro.Run(disk / "rough").summary()[-1].failed_attempts)
            judge(kinitro.Run(scratch / "calm"), kinitro.Run(disk / "rough"))
            soak.policy.kill()
            soak.policy.wait()
            time.sleep(5)  # The last janitor's sweeps.
            require(not (left := soak.leftovers()), f"nothing is left behind {left or ''}")
            require("Traceback" not in (scratch / "log").read_text(), "no traceback was shown")
        except SystemExit:
            print((scratch / "log").read_text()[-3000:])
            raise
        finally:
            for child in psutil.Process().children():
                child.kill()
            subprocess.run(["umount", "--lazy", disk], check=True)


if __name__ == "__main__":
    main()
