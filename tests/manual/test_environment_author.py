"""The environment author's pages, followed as they are written, outside the checkout."""

import json
import re
import subprocess

import av
import pytest

from kinitro.host.authoring.checking import NAMES
from kinitro.metadata import Metadata
from tests.authoring.editing import edited_template
from tests.support.commands import KINITRO, ROOT, kinitro
from tests.support.manual import follow

PAGE = "docs/adding-an-environment.md"
# The unedited template passes each check on both ids, with none skipped or not applicable.
ALL_PASSED = f"\n{4 + 2 * (len(NAMES) - 4)} passed\n"


def test_the_template_passes_and_trains(tmp_path):
    printed = follow(PAGE, tmp_path, heading="Start from the template")
    for shown in ("myenv/park", "base_vel", "m/s", "84 x 84 x 3", "-1 to 1", "image_size"):
        assert shown in printed
    assert printed.endswith(ALL_PASSED)
    follow(PAGE, tmp_path, heading="Training")  # Its script asserts.


@pytest.mark.proof
def test_a_crash_is_played_again_on_the_authors_own_files(tmp_path):
    failing = {"env debug crash": "env debug crash 2>&1 </dev/null || echo status $?"}
    printed = follow(PAGE, tmp_path, heading="When it crashes", replacing=failing)
    source = tmp_path / "environments/broken/env.py"
    assert f'File "{source}"' in printed
    assert re.search(r"\nIndexError: .*\nstatus 1\n$", printed)
    assert 'last):\n  File "env.py", line' in (tmp_path / "crash/faults.log").read_text()
    source.write_text(source.read_text().replace("moved[2]", "moved"))
    assert "did not fail" in kinitro("env", "debug", "crash", "broken/reach#0", cwd=tmp_path).stdout


@pytest.mark.proof
def test_a_crash_in_the_scene_that_blind_copies_is_played_again(tmp_path):
    edited_template(tmp_path, [("thrust = 4 *", "thrust = 4 // 0 *")])
    play = "eval myenv/reach --policy blind --episodes 1 --out crash"
    kinitro(*play.split(), cwd=tmp_path, status=1)
    debug = subprocess.run(
        [KINITRO, "env", "debug", "crash"],
        cwd=tmp_path,
        input="",
        capture_output=True,
        text=True,
        check=False,
    )
    assert "ZeroDivisionError" in debug.stderr


@pytest.mark.proof
def test_a_wrapped_gymnasium_environment_passes(tmp_path):
    printed = follow(PAGE, tmp_path, heading="Wrapping a Gymnasium environment")
    assert re.search(r"passed +expert +solved 10 of 10", printed)


@pytest.mark.proof
def test_a_mujoco_scene_passes_and_is_filmed(tmp_path):
    printed = follow(PAGE, tmp_path, heading="A MuJoCo scene")
    assert f"\n{len(NAMES)} passed\n" in printed
    with av.open(tmp_path / "cart.mp4") as video:
        red, green, _ = next(video.decode()).to_ndarray(format="rgb24").astype(int).T
    assert (red > green + 100).any()
    assert (green > red + 100).any()


@pytest.mark.proof
def test_a_golden_file_follows_only_a_raised_version(tmp_path):
    folder = edited_template(tmp_path)
    assert follow(PAGE, tmp_path, heading="Golden trajectories").endswith("trajectories: 2\n")
    recorded = (tmp_path / "environments/myenv/golden.json").read_text()

    def edit(name, old, new):
        (folder / name).write_text((folder / name).read_text().replace(old, new))

    def golden(*flags, status):
        return kinitro("env", "golden", "myenv", *flags, cwd=tmp_path, status=status)

    edit("env.py", "= 1.0, 0.05", "= 1.001, 0.05")
    for flags in ([], ["--write"]):
        assert "myenv/reach, episode 1: state was" in golden(*flags, status=1).stderr
    assert (tmp_path / "environments/myenv/golden.json").read_text() == recorded
    edit("metadata.json", '"version": 1', '"version": 2')
    assert "the version was 1 and is 2" in golden(status=1).stderr
    golden("--write", status=0)
    golden(status=0)


@pytest.mark.proof
def test_its_image_passes(tmp_path, docker_engine):
    edited_template(tmp_path)
    assert follow(PAGE, tmp_path, heading="Building its image").endswith(f"\n{len(NAMES)} passed\n")


@pytest.mark.proof
def test_the_templates_readme_works(tmp_path):
    edited_template(tmp_path)
    assert follow("_template/README.md", tmp_path).endswith(ALL_PASSED)


@pytest.mark.proof
def test_the_worker_protocols_example_works(tmp_path):
    assert follow("docs/worker-protocol.md", tmp_path) == "True\n"


@pytest.mark.proof
def test_the_baselines_page_shows_and_measures_blind_rates(tmp_path):
    printed = follow("docs/baselines.md", tmp_path, checkout=str(ROOT))
    rates = json.loads((tmp_path / "environments/myenv/metadata.json").read_text())
    reach = rates["baselines"]["blind"]["reach"]
    assert "Blind rate: 100% (100/100 by --policy sweep" in printed
    assert f"({reach['successes']}/100 by --policy blind" in printed


def test_the_page_names_every_check_and_every_key():
    text = (ROOT / PAGE).read_text()
    assert not [name for name in (*NAMES, *Metadata.model_fields) if f"`{name}`" not in text]
