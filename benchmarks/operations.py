"""What an operator waits for: starts, sizes, memory, and a second worker."""

import subprocess
import tempfile
import time
from pathlib import Path

import docker
import httpx

import kinitro
from benchmarks.harness import KINITRO, ScriptedPolicy, has_docker, report, seconds, served
from kinitro.host.building import engine
from kinitro.host.families.catalog import Catalog
from kinitro.host.runtimes.docker.containers import WORKER_PORT, create_container
from kinitro.metadata import Resources

IDLE = {"continuous": {"ee_twist": [0] * 6, "gripper": [0]}}
_MOVING = {"continuous": {"ee_twist": [1, 1, 1, 0, 0, 0], "gripper": [1]}}


def command(*arguments: str | Path) -> str:
    return subprocess.run(
        [KINITRO, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def second_worker(scratch: Path) -> None:
    def rate(workers: int) -> float:
        """Episodes a second, from the run's start to its last episode."""
        times: list[float] = []
        kinitro.evaluate(
            ["metaworld/reach-v3", "metaworld/pick-place-v3", "metaworld/door-open-v3"],
            "random",
            episodes=40,
            seed=0,
            workers=workers,
            out=tempfile.mkdtemp(dir=scratch),
            on_start=lambda _: times.append(time.perf_counter()),
            on_episode=lambda *_: times.append(time.perf_counter()),
        )
        return (len(times) - 1) / (times[-1] - times[0])

    one, two = rate(1), rate(2)
    note = f"{two:.1f} / {one:.1f} episodes of 500 steps a second"
    report("two workers against one", two / one, "x", at_least=1.8, note=note)


def memory(policy: ScriptedPolicy) -> None:
    policy.scripts = [[_MOVING] * 20]
    with served("metaworld", "--slots", "1") as worker:
        peak = 0.0
        for env_id in Catalog().family("metaworld").env_ids:
            worker.evaluate(task_id=0, env_id=env_id, base_url=policy.url, max_timesteps=20)
            peak = max(peak, worker.memory_mb())
    report("a worker through all 50 tasks, with cameras", peak, "MB", at_most=500, note="peak PSS")


def containers() -> None:
    client = engine.connect()
    tag = command("env", "build", "metaworld").split()[-1]
    report("the MetaWorld image", client.images.get(tag).attrs["Size"] / 1e6, "MB", at_most=700)
    starts = sorted(_first_step(client, tag) for _ in range(3))
    report("container start to its first rendered step", starts[1], "s", at_most=3, note="median")


def _first_step(client: docker.DockerClient, tag: str) -> float:
    container = create_container(client, tag, Resources(), 1, {}, {}, None)
    first_step = {"env_id": "metaworld/reach-v3", "seed": 0, "actions": [IDLE], "observe": True}
    try:
        with httpx.Client(trust_env=False, timeout=60) as http:
            began = time.perf_counter()
            container.start()
            container.reload()
            port = container.attrs["NetworkSettings"]["Ports"][WORKER_PORT][0]["HostPort"]
            while time.perf_counter() - began < 60:
                try:
                    reply = http.post(f"http://127.0.0.1:{port}/replay", json=first_step).json()
                except httpx.TransportError:
                    time.sleep(0.02)
                    continue
                assert reply["result"]["extra"]["timesteps"] == 1, reply
                return time.perf_counter() - began
        raise TimeoutError("the container never answered")
    finally:
        container.remove(force=True)


def main() -> None:
    helps = sorted(seconds(lambda: command("--help")) for _ in range(7))
    report("kinitro --help", helps[3], "s", at_most=0.25, note="median")
    with tempfile.TemporaryDirectory() as scratch:
        second_worker(Path(scratch))
    memory(ScriptedPolicy())
    if has_docker():
        containers()


if __name__ == "__main__":
    main()
