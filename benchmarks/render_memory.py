"""A MetaWorld worker's memory with the largest pictures that its options allow."""

import json
import re
from pathlib import Path

import psutil

from benchmarks.harness import ScriptedPolicy, cost_through_http, report, served

FAMILY = Path(__file__).parent.parent / "environments/metaworld"
CAMERAS = "topview,corner,corner2,corner3,corner4,behindGripper,gripperPOV"
VIEWS = {
    "one camera, 1920x1080": {"cameras": "corner", "image_size": "1920x1080"},
    # The largest at which one of them keeps its buffers.
    "seven cameras and depth, 1448x1448": {"cameras": CAMERAS, "image_size": 1448, "depth": True},
    "seven cameras and depth, 2048x2048": {"cameras": CAMERAS, "image_size": 2048, "depth": True},
}
_SCRIPT = [{"continuous": {"ee_twist": [1, 0, 0, 0, 0, 0], "gripper": [0]}}] * 3


def peak_mb() -> float:
    """The sum of each worker process's own peak, which is more than they ever held together."""
    (host,) = psutil.Process().children()
    statuses = (Path(f"/proc/{each.pid}/status") for each in host.children(recursive=True))
    peaks = re.findall(r"VmHWM:\s*(\d+)", "".join(path.read_text() for path in statuses))
    return sum(map(int, peaks)) / 1024


def main() -> None:
    limit = json.loads((FAMILY / "metadata.json").read_text())["resources"]["memory_mb"]
    policy = ScriptedPolicy()
    for name, options in VIEWS.items():
        with served("metaworld", "--slots", "1") as worker:
            cost = cost_through_http(
                worker, policy, "metaworld/reach-v3", [_SCRIPT], options=options
            )
            report(name, peak_mb(), "MB", at_most=limit, note=f"{cost:.2f} s a step")


if __name__ == "__main__":
    main()
