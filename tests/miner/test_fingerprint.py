import os
import shutil

import pytest

from kinitro.host.policies import fingerprint as module
from kinitro.host.policies.fingerprint import LARGEST_READ, fingerprint


def write(path, content=b"new"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


@pytest.fixture
def policy(tmp_path):
    folder = tmp_path / "policy"
    for name in ("policy.py", "other.py", "model/layers.py", "checkpoint/action_format.json"):
        write(folder / name, b"old")
    write(tmp_path / "store/weights", bytes(LARGEST_READ + 1))
    os.utime(tmp_path / "store/weights", (0, 0))
    (folder / "linked").symlink_to(tmp_path / "store")
    (folder / "loop").symlink_to(folder)
    (folder / "broken").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")
    return folder / "policy.py"


@pytest.mark.parametrize(
    "name",
    [
        "policy.py",
        "model/layers.py",
        "checkpoint/action_format.json",
        "logs/best.pt",
        "catalog.txt",
    ],
)
def test_any_file_that_it_could_load_counts(policy, name):
    before = fingerprint(policy)
    write(policy.parent / name)
    assert fingerprint(policy) != before


def test_linked_weights_of_the_same_size_count(policy):
    before = fingerprint(policy)
    write(policy.parent / "linked/weights", b"1" * (LARGEST_READ + 1))
    assert fingerprint(policy) != before


def test_what_a_run_leaves_behind_does_not_count_nor_does_a_move(policy):
    before = fingerprint(policy)
    for name in (
        *(
            "policy.py",
            "eval.log",
            "nohup.out",
            "log.txt",
            "logs/train_log.csv",
            ".git/index",
            "model/__pycache__/layers.pyc",
        ),
        *("runs/a/run.sqlite", "runs/a/videos/0.mp4", "env/pyvenv.cfg", "env/bin/python"),
    ):
        write(policy.parent / name, b"old")
    (policy.parent / "loop").unlink()
    moved = shutil.move(policy.parent, policy.parent.with_name("moved"))
    assert fingerprint(moved / "policy.py") == before != fingerprint(moved / "other.py")


def test_a_folder_with_too_many_files_is_never_taken_for_unchanged(policy, monkeypatch, caplog):
    monkeypatch.setattr(module, "MAX_FILES", 3)
    assert fingerprint(policy) != fingerprint(policy)
    assert "cannot be resumed" in caplog.text
