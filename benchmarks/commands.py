"""An operator's commands on every family and both local runtimes, with 1, 10 and 100 episodes."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import SIZES, command_cost, has_docker, report_cost, report_growth
from benchmarks.interfaces import ENV_IDS


def _measure(env_id: str, runtime: str, scratch: Path) -> None:
    print(f"{env_id}, {runtime}; growth from {SIZES[1]} episodes to {SIZES[2]}")
    place, family = f"--runtime {runtime}", env_id.partition("/")[0]
    command_cost("env", "info", env_id, *place.split())  # Builds what is absent.
    report_cost("env info", f"env info {env_id} {place}")
    play = f"eval {env_id} --policy expert --policy idle --max-steps 250 --seed 0 {place}"
    report_growth("eval", lambda size: f"{play} --episodes {size} --out {scratch}/{size}")
    report_growth("verify", lambda size: f"verify {scratch}/{size} {place}")
    report_growth("compare", lambda size: f"compare {scratch}/{size}")
    report_cost("replay", f"replay {scratch}/100 {env_id}#99 --entrant expert {place}")
    report_cost("report, two videos", f"report {scratch}/100 --videos 1 {place}")
    if family == "maze":  # Its actions are text, which a dataset cannot hold.
        return
    record = f"demos {env_id} --seed 0 {place}"
    report_growth("demos", lambda size: f"{record} --episodes {size} --out {scratch}/demos-{size}")


def main() -> None:
    for runtime in ("process", "docker") if has_docker() else ("process",):
        for env_id in sys.argv[1:] or ENV_IDS:
            with tempfile.TemporaryDirectory() as scratch:
                _measure(env_id, runtime, Path(scratch))


if __name__ == "__main__":
    main()
