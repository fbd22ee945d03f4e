"""Every command on every family and both local runtimes, with 1, 10 and 100 episodes."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import command_cost, has_docker, report
from benchmarks.interfaces import ENV_IDS

_SIZES = (1, 10, 100)


def _grow(work: str, command: Callable[[int], str]) -> None:
    """Ten times the input may take ten times as long, and hardly more memory."""
    costs = [command_cost(*command(size).split()) for size in _SIZES]
    _, usual, large = costs
    note = "; ".join(f"{each.seconds:.1f} s" for each in costs)
    report(f"{work}: time", large.seconds / usual.seconds, "x", at_most=10, note=note)
    note = "; ".join(f"{each.megabytes:.0f} MB" for each in costs)
    report(f"{work}: memory", large.megabytes / usual.megabytes, "x", at_most=1.25, note=note)


def _once(work: str, command: str) -> None:
    cost = command_cost(*command.split())
    report(work, cost.seconds, "s", note=f"{cost.megabytes:.0f} MB")


def _measure(env_id: str, runtime: str, scratch: Path) -> None:
    print(f"{env_id}, {runtime}; growth from {_SIZES[1]} episodes to {_SIZES[2]}")
    place, family = f"--runtime {runtime}", env_id.partition("/")[0]
    command_cost("env", "info", env_id, *place.split())  # Builds what is absent.
    if runtime == "docker":
        _once("env build, unchanged", f"env build {family}")
    _once("env info", f"env info {env_id} {place}")
    _once("env check", f"env check {env_id} {place}")
    play = f"eval {env_id} --policy expert --policy idle --max-steps 250 --seed 0 {place}"
    _grow("eval", lambda size: f"{play} --episodes {size} --out {scratch}/{size}")
    _grow("verify", lambda size: f"verify {scratch}/{size} {place}")
    _grow("compare", lambda size: f"compare {scratch}/{size}")
    _once("replay", f"replay {scratch}/100 {env_id}#99 --entrant expert {place}")
    _once("report, two videos", f"report {scratch}/100 --videos 1 {place}")
    if family == "maze":  # Its actions are text, which a dataset cannot hold.
        return
    record = f"demos {env_id} --seed 0 {place}"
    _grow("demos", lambda size: f"{record} --episodes {size} --out {scratch}/demos-{size}")


def main() -> None:
    for runtime in ("process", "docker") if has_docker() else ("process",):
        for env_id in sys.argv[1:] or ENV_IDS:
            with tempfile.TemporaryDirectory() as scratch:
                _measure(env_id, runtime, Path(scratch))


if __name__ == "__main__":
    main()
