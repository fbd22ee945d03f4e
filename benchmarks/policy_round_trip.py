"""The cost of asking a trivial policy for an action: encoding, both ways over loopback, parsing."""

import asyncio
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.harness import report
from kinitro.host.policies.process import served
from kinitro.host.policies.project import PolicyProject
from kinitro.protocol import TaskConfig
from kinitro.rl_interface import Observation
from kinitro.spec import ActionSpec, Channel, ObservationSpec, Spec
from kinitro.worker.policies.connection import Connection
from kinitro.worker.policies.endpoint import Endpoint
from kinitro.worker.policies.http import PolicyClient

POLICY = """
from kinitro.miner import Action

def act(obs, episode):
    return Action(continuous={"ee_twist": [0.1] * 6, "gripper": [1.0]})
"""
SPEC = Spec(
    control_hz=80,
    observation=ObservationSpec(),
    action=ActionSpec(continuous={"ee_twist": Channel(shape=(6,)), "gripper": Channel(shape=(1,))}),
)
CALLS = 1000
# Each case's image sides, and its target in milliseconds.
CASES = {"no images": ([], 0), "two 84x84": ([84, 84], 1), "one 480x480": ([480], 2)}


def observation(sides: list[int]) -> Observation:
    rng = np.random.default_rng(0)
    images = {
        f"eye{n}": rng.integers(256, size=(s, s, 3), dtype=np.uint8) for n, s in enumerate(sides)
    }
    return Observation(
        rgb=images,
        proprio={f"channel{index}": rng.random(3).tolist() for index in range(5)},
        cam_intrinsics={name: rng.random((3, 3)).tolist() for name in images},
        cam_extrinsics={name: rng.random((4, 4)).tolist() for name in images},
        extra={"task_prompt": "Pick up the puck and carry it to the marker."},
    )


def round_trips(url: str, seen: Observation, binary: bool) -> list[float]:
    times = []
    with closing(PolicyClient(Connection(Endpoint(url)))) as client:
        client.health(10)
        client.binary = binary
        client.reset(TaskConfig.of("bench/trivial", 0), SPEC, 10)
        for step in range(CALLS):
            began = time.perf_counter()
            client.act(client.encode(seen, step), 10)
            times.append((time.perf_counter() - began) * 1000)
    return times


async def measure(policy: Path) -> None:
    async with served(PolicyProject(policy)) as process:
        url = process.url
        for name, (sides, target) in CASES.items():
            binary, text = (round_trips(url, observation(sides), each) for each in (True, False))
            note = f"99th percentile {np.percentile(binary, 99):.2f}; JSON {median(text):.2f}"
            report(f"round trip, {name}", median(binary), "ms", at_most=target, note=note)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder) / "policy.py"
        policy.write_text(POLICY)
        asyncio.run(measure(policy))


if __name__ == "__main__":
    main()
