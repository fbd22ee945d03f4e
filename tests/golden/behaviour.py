"""What the episode loop and the renderer do, recorded once for each of their behaviour versions.

After raising a version in `kinitro.results.BEHAVIOUR`, run `python -m tests.golden.behaviour`.
It records new versions and new cases, and never changes what is recorded.
"""

import hashlib
import json
import os
from pathlib import Path

from kinitro.worker.process_settings import PROCESS_SETTINGS
from tests.support.commands import TOY, served
from tests.support.policies import PolicyServer, move, seek_goal

RECORDED = Path(__file__).with_name("behaviour.json")


def always(reply):
    return lambda *_: reply


EPISODES = {
    "success ends it": (seek_goal, {}),
    "the horizon ends it": (always({"action": move(-0.25)}), {}),
    "a shorter horizon": (always({"action": move(0.125)}), {"max_timesteps": 3}),
    "no longer horizon": (always({"action": move(-0.25)}), {"max_timesteps": 50}),
    "clipping": (always({"action": move(-7)}), {"max_timesteps": 3}),
    "a chunk past the horizon": (always({"actions": [move(-0.5), move(0.25), move(-1)]}), {}),
    "success inside a chunk": (
        lambda request, _: {"actions": [move(request["obs"]["proprio"]["offset"][0] / 6)] * 9},
        {},
    ),
    "partial credit": (always({"action": move(0.1)}), {"env_id": "toy/graded"}),
    "an empty action": (always({"action": {}}), {"max_timesteps": 2}),
    "a wrong shape": (always({"action": {"continuous": {"move": [0, 0]}}}), {}),
    "an unknown channel": (always({"action": {"continuous": {"jump": [1]}}}), {}),
    "no images": (seek_goal, {"use_images": False}),
    "the full state": (seek_goal, {"options": {"privileged": True}}),
    "another prompt": (seek_goal, {"options": {"prompt": "Go."}}),
    "expert": ("expert", {}),
    "idle": ("idle", {}),
    "random": ("random", {}),
}


def sha256(content):
    return hashlib.sha256(content).hexdigest()[:16]


def episode_loop(worker):
    """Play each case, and note what the policy was sent and what came of its answers."""
    from kinitro.runs.plan import policy_seed, scene_seed

    seeds = {"seed": scene_seed(1, "toy/reach", 0), "policy_seed": policy_seed("toy/reach", 0)}
    cases = {}
    for name, (policy, settings) in EPISODES.items():
        with PolicyServer(policy) as server:
            player = {"base_url": server.url} if callable(policy) else {"policy": policy}
            result = worker.evaluate(**{"env_id": "toy/reach"} | seeds | player | settings)
        seen = [request["obs"] for request in server.received("act")]
        told = [request["task_config"]["seed"] for request in server.received("reset")]
        extra = result["extra"]
        cases[name] = {
            **{key: result[key] for key in ("score", "success")},
            **{key: extra[key] for key in ("fault", "timesteps", "total_reward", "metrics")},
            "trajectory": extra["trajectory_sha256"][:16],
            "observations": len(seen),
            "sent": sha256(json.dumps([told, seen], sort_keys=True).encode()),
        }
    return cases


def renderer():
    """Draw each feature's scene as a policy gets it: colour, depth and matrices."""
    from kinitro.render.cameras import CameraRig
    from kinitro.rl_interface import Observation
    from tests.render.scenes import FEATURES, load

    cases = {}
    for index, (name, text) in enumerate(FEATURES.items()):
        model, data = load(text)
        camera, seen = model.camera(0).name, Observation()
        turned = [] if index else [camera]
        CameraRig(model, [camera], (96, 72), depth=True, upside_down=turned).photograph(data, seen)
        matrices = [*seen.cam_intrinsics[camera], *seen.cam_extrinsics[camera]]
        cases[name] = {
            "rgb": sha256(seen.rgb[camera].tobytes()),
            "depth": sha256(seen.depth[camera].tobytes()),
            "matrices": sha256(repr([round(x, 9) for row in matrices for x in row]).encode()),
        }
    return cases


def main():
    os.environ.update(PROCESS_SETTINGS | {"MUJOCO_GL": "disable"})
    from kinitro.results import BEHAVIOUR

    recorded = json.loads(RECORDED.read_text())
    with served(TOY) as worker:
        now = {"episode_loop": episode_loop(worker), "renderer": renderer()}
    for part, cases in now.items():
        version = str(getattr(BEHAVIOUR, part))
        recorded[part] = {version: cases | recorded[part].get(version, {})}
    RECORDED.write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    main()
