"""What a frame of `kinitro demos` costs the host and the worker, and what it takes on disk."""

import tempfile
import time
from pathlib import Path

from benchmarks.harness import report, served
from kinitro import RuntimeOptions
from kinitro.host.demos.recording import record_demos

ENV_ID = "metaworld/window-open-v3"
EPISODES_BY_SIZE = {84: 10, 480: 1}


def main() -> None:
    with served("metaworld", "--slots", "1") as worker, tempfile.TemporaryDirectory() as scratch:

        def record(name: str, size: int, episodes: int) -> int:
            runtime, options = RuntimeOptions("url", [worker.url]), {"image_size": size}
            out = Path(scratch, name)
            demos = record_demos(
                ENV_ID, out, episodes=episodes, seed=0, runtime=runtime, options=options
            )
            return demos.summary[0].frames

        record("warm-up", 84, 1)
        for size, episodes in EPISODES_BY_SIZE.items():
            host, simulator = time.process_time(), worker.cpu_seconds()
            frames = record(str(size), size, episodes)
            host, simulator = time.process_time() - host, worker.cpu_seconds() - simulator
            stored = sum(path.stat().st_size for path in Path(scratch, str(size)).rglob("*.*"))
            note = f"host {host / frames * 1e3:.2f} ms; {stored / frames / 1e3:.0f} kB on disk"
            work = f"two cameras, {size}x{size}, CPU for a frame"
            report(work, (host + simulator) / frames * 1e3, "ms", note=note)


if __name__ == "__main__":
    main()
