"""What `compare`, `report` and `replay` cost, as commands, on large inputs."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import command_cost, report, served
from kinitro.metadata import Metadata
from kinitro.results import Details, EpisodeResult
from kinitro.runs.plan import FamilyRecord, Plan
from kinitro.runs.writer import open_for_writing

_IDS = 50
_KINDS = {"pass or fail": False, "partial credit": True}


def _write_run(folder: Path, entrants: int, episodes: int, partial_credit: bool) -> None:
    family = FamilyRecord(
        env_ids=[f"bench/task-{number}" for number in range(_IDS)],
        options={},
        verifiable=True,
        digest=None,
        image=None,
        metadata=Metadata(name="Bench"),
        machine=None,
    )
    names = {f"policy-{number}": "idle" for number in range(entrants)}
    plan = Plan(seed=0, episodes=episodes, entrants=names, families={"bench": family})
    with open_for_writing(folder, plan) as writer:
        for position, luck in enumerate(np.random.default_rng(0).random(plan.size).tolist()):
            needed = 0.8 - 0.6 * position / plan.size  # Later entrants are stronger.
            slot, success = plan.slot(position), luck > needed
            details = Details(
                env_id=slot.env_id,
                task_id=slot.episode,
                seed=plan.scene_seed(slot),
                timesteps=100,
                trajectory_sha256="0" * 64,
                seconds={"policy": luck, "step": 0.1, "observe": 0.1},
                metrics={"route_key": f"route-{position % 7}"} if partial_credit else {},
            )
            score = min(1.0, luck / needed) if partial_credit else float(success)
            result = EpisodeResult(
                task_name=slot.env_id, score=score, success=success, time_taken=2, extra=details
            )
            writer.commit(slot, result)


def _commands(
    scratch: Path, entrants: int, episodes: int, commands: Sequence[str], at_most: float
) -> None:
    print(f"{entrants} entrants, {_IDS} ids, {episodes:,} episodes of each")
    for kind, partial_credit in _KINDS.items():
        _write_run(run := scratch / f"{entrants} {kind}", entrants, episodes, partial_credit)
        for words in commands:
            _, seconds, megabytes = command_cost(*words.split(), run)
            report(f"{words}, {kind}", seconds, "s", at_most=at_most, note=f"{megabytes:.0f} MB")


def _videos(scratch: Path) -> None:
    full_hd = ("--camera", "corner", "--size", "1920x1080")
    peaks = []
    with served("metaworld", "--slots", "1") as worker:
        place = ("--runtime", "url", "--url", worker.url)
        for steps, view in ((500, ()), (50, full_hd), (500, full_hd)):
            run = scratch / str(steps)
            play = f"eval metaworld/reach-v3 --policy random --episodes 1 --max-steps {steps}"
            command_cost(*play.split(), "--out", run, *place)
            before = worker.cpu_seconds()
            _, seconds, megabytes = command_cost("replay", run, *view, *place)
            report(
                f"replay, {steps} steps, {'1080p' if view else 'as the policy saw them'}",
                seconds + worker.cpu_seconds() - before,
                "s",
                note=f"host {megabytes:.0f} MB, worker {worker.memory_mb():.0f} MB",
            )
            peaks.append(megabytes)
    report("host memory at 1080p, 500 steps over 50", peaks[2] / peaks[1], "x", at_most=1.25)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _commands(Path(scratch), 2, 1000, ("compare", "report", "report --csv"), at_most=5)
        many = ("compare --all-pairs", "compare --all-pairs --json", "report")
        _commands(Path(scratch), 100, 10, many, at_most=10)
        _videos(Path(scratch))


if __name__ == "__main__":
    main()
