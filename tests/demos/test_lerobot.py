"""The real `lerobot` package reads what we write. It needs Python 3.12, and gigabytes of torch."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest

from kinitro.host.building.venvs import ensure_venv
from kinitro.host.demos.recording import record_demos
from kinitro.runs.dataset import writer
from tests.demos.tools import LADDER, episodes, frames, meta
from tests.support.commands import ROOT, copy_family, user_environment

pytestmark = pytest.mark.proof
HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "envs",
    [
        ["metaworld/reach-v3", "metaworld/coffee-button-v3"],
        ["ladder/climb", "ladder/descend"],
    ],
    ids=["metaworld", "every kind of column"],
)
def test_lerobot_loads_batches_and_merges_a_dataset(envs, tmp_path, monkeypatch):
    for family in (LADDER, ROOT / "environments/metaworld"):
        copy_family(family, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(writer, "FILE_MEGABYTES", 2)
    folder = tmp_path / "demos"
    record_demos(envs, folder, episodes=2, seed=1, workers=1)
    python = ensure_venv("lerobot", [HERE / "lerobot.txt"], ">=3.12,<3.14")
    subprocess.run(
        [python, HERE / "read_with_lerobot.py", folder, tmp_path],
        env=user_environment(HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "cache")),
        check=True,
    )
    found = pickle.loads((tmp_path / "found.pickle").read_bytes())

    rows, listed = frames(folder), episodes(folder)
    assert found["cameras"] == [key for key in rows[0] if key.startswith("observation.images.")]
    for theirs, ours in zip(found["frames"], rows, strict=True):
        assert [theirs["task"]] == listed[ours["episode_index"]]["tasks"]
        for key, value in ours.items():
            if key in found["cameras"]:
                picture = np.atleast_3d(value) / (255 if value.dtype == np.uint8 else 1)
                assert np.allclose(theirs[key], picture.transpose(2, 0, 1), rtol=0, atol=1e-7)
            else:
                assert theirs[key] == value, key
    assert found["stats"] == meta(folder, "stats")

    actions = [row["action"] for row in rows[listed[-1]["dataset_from_index"] :]]
    assert found["last_episode"]["action"][0] == actions[:3]
    assert found["last_episode"]["action_is_pad"][-1] == [False, True, True]
    assert found["merged_frames"] == 2 * len(rows)
    assert found["merged_last"]["task"] == found["frames"][-1]["task"]
