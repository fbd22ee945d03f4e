"""The whole loop of examples/imitation, on one task and with a short training."""

import subprocess

import pytest

from kinitro.host.building.venvs import ensure_venv
from tests.support.commands import ROOT, kinitro, kinitro_json

pytestmark = pytest.mark.proof
EXAMPLE = ROOT / "examples/imitation"
SCENE = ("metaworld/button-press-topdown-v3", "-o", "cameras=corner4", "--seed", 1, "--workers", 1)


def test_a_policy_learns_to_look_and_scores_alike_on_both_renderers(tmp_path):
    demos, weights = tmp_path / "demos", tmp_path / "weights"
    kinitro("demos", *SCENE, "--episodes", 60, "--out", demos, cwd=ROOT)
    python = ensure_venv("imitation", [EXAMPLE / "requirements.txt"], ">=3.11")
    training = [python, EXAMPLE / "train.py", demos, "--out", weights, "--steps", "1500"]
    subprocess.run(training, check=True)

    def successes(policy, renderer):
        run = kinitro_json(
            *("eval", *SCENE, "--policy", EXAMPLE / f"{policy}.py", "-o", f"renderer={renderer}"),
            *("--episodes", 20, "--max-steps", 150, "--action-timeout", 30),
            *("--out", tmp_path / f"{policy}-{renderer}"),
            cwd=ROOT,
            env={"IMITATION_WEIGHTS": str(weights)},
        )
        assert not any(episode["extra"]["fault"] for episode in run["episodes"])
        return sum(episode["success"] for episode in run["episodes"])

    seeing = successes("policy", "fast")
    assert seeing >= 16
    assert successes("blanked", "fast") <= seeing - 8
    assert abs(successes("policy", "gl") - seeing) <= 1
