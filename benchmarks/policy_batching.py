"""A policy that takes 50 ms a call whatever the batch: 16 episodes at once against one.

The episodes are MetaWorld's, with 500 steps and two cameras. Memory is the whole tree's PSS.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import KINITRO, report
from kinitro.runs.store import Run

POLICY = """
import time

def act_batch(observations, episodes):
    assert all(len(obs.images) == 2 for obs in observations)
    time.sleep(0.05)
    with open("calls.log", "a") as log:
        print(time.monotonic(), len(episodes), file=log)
    return [episode.spec.action.idle() for episode in episodes]
"""


class Measurement(NamedTuple):
    steps_a_second: float
    mean_batch: float
    peak_bytes: int


def memory(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):  # The run is ending.
        for process in (root, *root.children(recursive=True)):
            total += process.memory_full_info().pss
    return total


def measure(at_once: int) -> Measurement:
    """From the policy's first call to its last, so the simulators that load late count too."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "policy.py").write_text(POLICY)
        command = (
            f"eval metaworld/pick-place-v3 --policy policy.py --seed 0 --out run "
            f"--workers {at_once} --episodes {at_once}"
        )
        peak = 0
        with subprocess.Popen(
            [KINITRO, *command.split()], cwd=folder, stdout=subprocess.DEVNULL
        ) as process:
            root = psutil.Process(process.pid)
            while process.poll() is None:
                peak = max(peak, memory(root))
                time.sleep(5)  # Reading PSS is slow, and would take the simulators' time.
        if process.returncode or any(each.error for each in Run(folder / "run").results()):
            sys.exit(f"the run with {at_once} at once had faults")
        calls = [line.split() for line in (folder / "calls.log").read_text().splitlines()]
    steps = sum(int(size) for _, size in calls[1:])
    seconds = float(calls[-1][0]) - float(calls[0][0])
    return Measurement(steps / seconds, steps / (len(calls) - 1), peak)


def main() -> None:
    one, many = measure(1), measure(16)
    rates = f"{many.steps_a_second:.1f} and {one.steps_a_second:.1f} steps/s"
    note = f"{rates}; mean batch {many.mean_batch:.1f}"
    ratio = many.steps_a_second / one.steps_a_second
    report("16 episodes at once, throughput over one", ratio, "x", at_least=10, note=note)
    report("16 episodes at once, peak memory", many.peak_bytes / 1e9, "GB", at_most=3)


if __name__ == "__main__":
    main()
