"""Our whole step through HTTP against envpool's MetaWorld and MuJoCo Warp's CPU renderer."""

import json
import os
import subprocess
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.episodes import moving_scripts
from benchmarks.harness import ScriptedPolicy, cost_through_http, report, served
from benchmarks.stock_metaworld import native_actions, stock_env
from kinitro.host.building.venvs import ensure_venv

PROGRAMS = Path(__file__).parent / "peer_programs"
TASKS = ("reach-v3", "pick-place-v3", "door-open-v3")
_FRAMES = 12


def peer_cost(peer: str, **job: Any) -> float:
    """Each peer runs in an environment of its own, since their MuJoCo versions differ."""
    python = ensure_venv(peer, [PROGRAMS / f"{peer}.txt"], ">=3.11")
    done = subprocess.run(
        [python, PROGRAMS / f"{peer}_cost.py"],
        env=os.environ | {"LD_PRELOAD": "libEGL.so.1"},  # envpool does not load it itself.
        input=json.dumps(job),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return float(done.stdout.split()[-1])


def main() -> None:
    policy = ScriptedPolicy()
    costs: dict[str, list[tuple[float, float]]] = {}
    with served("metaworld", "--slots", "1") as worker:
        for task in TASKS:
            env_id = f"metaworld/{task}"
            scripts = moving_scripts(worker, env_id)[-1:]
            actions = [action.tolist() for action in native_actions(scripts[0])]
            env = stock_env(task)
            env.reset()
            poses = [env.step(each) and env.data.qpos.tolist() for each in actions[:_FRAMES]]
            job = {"task": task, "camera": env.model.camera("corner").id}
            scene = {"model": env.model_name, "cameras": ["corner", "corner2"], "poses": poses}
            blind, one, two = (
                cost_through_http(worker, policy, env_id, scripts, options={"cameras": cameras})
                for cameras in ([], ["corner"], ["corner", "corner2"])
            )
            for name, theirs, ours in (
                (
                    "envpool, no images, in process",
                    peer_cost("envpool", **job, pixels=False, actions=actions),
                    blind,
                ),
                (
                    "envpool, one camera, in process",
                    peer_cost("envpool", **job, pixels=True, actions=actions[:_FRAMES]),
                    one,
                ),
                (
                    "Warp drawing two cameras, 4 samples, shadows",
                    peer_cost("warp", **scene, like_stock=True),
                    two,
                ),
                (
                    "Warp drawing two cameras, 1 sample, no shadows",
                    peer_cost("warp", **scene, like_stock=False),
                    two,
                ),
            ):
                costs.setdefault(name, []).append((theirs, ours))
    for name, pairs in costs.items():
        theirs, ours = (fmean(column) for column in zip(*pairs, strict=True))
        note = f"theirs {theirs * 1e3:.3g} ms / ours {ours * 1e3:.3g} ms"
        report(name, theirs / ours, "x", at_least=1, note=note)


if __name__ == "__main__":
    main()
