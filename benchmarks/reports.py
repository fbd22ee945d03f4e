"""What `compare`, `report` and `replay` cost, as commands, on large inputs."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import command_cost, report, served
from kinitro.metadata import Metadata
from kinitro.results import Details, EpisodeResult
from kinitro.runs.plan import FamilyRecord, Plan
from kinitro.runs.writer import open_for_writing

_IDS, _EPISODES, _ENTRANTS = 50, 1000, ("old", "new")


def _write_run(folder: Path, partial_credit: bool) -> None:
    family = FamilyRecord(
        env_ids=[f"bench/task-{number}" for number in range(_IDS)],
        options={},
        verifiable=True,
        digest=None,
        image=None,
        metadata=Metadata(name="Bench"),
        machine=None,
    )
    entrants = dict.fromkeys(_ENTRANTS, "idle")
    plan = Plan(seed=0, episodes=_EPISODES, entrants=entrants, families={"bench": family})
    with open_for_writing(folder, plan) as writer:
        for position, luck in enumerate(np.random.default_rng(0).random(plan.size).tolist()):
            slot, success = plan.slot(position), luck > 0.5
            details = Details(
                env_id=slot.env_id,
                task_id=slot.episode,
                seed=plan.scene_seed(slot),
                timesteps=100,
                trajectory_sha256="0" * 64,
                seconds={"policy": luck, "step": 0.1, "observe": 0.1},
                metrics={"route_key": f"route-{position % 7}"} if partial_credit else {},
            )
            score = min(1.0, 2 * luck) if partial_credit else float(success)
            result = EpisodeResult(
                task_name=slot.env_id, score=score, success=success, time_taken=2, extra=details
            )
            writer.commit(slot, result)


def _large_runs(scratch: Path) -> None:
    print(f"{_IDS * _EPISODES * len(_ENTRANTS):,} episodes")
    for kind, partial_credit in (("pass or fail", False), ("partial credit", True)):
        _write_run(run := scratch / kind, partial_credit)
        for words in ("compare", "report --no-videos", "report --no-videos --csv"):
            _, seconds, megabytes = command_cost(*words.split(), run)
            report(f"{words}, {kind}", seconds, "s", at_most=5, note=f"{megabytes:.0f} MB")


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
        _large_runs(Path(scratch))
        _videos(Path(scratch))


if __name__ == "__main__":
    main()
