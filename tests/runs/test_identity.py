"""What keeps two runs apart, through real edits of a family and of Kinitro."""

import json
import shutil
import sys

import pytest

import kinitro
from kinitro.errors import UsageError
from kinitro.host.families.catalog import Catalog
from kinitro.host.workers.identity import files_digest
from kinitro.results import WorkerHealth
from tests.reports.made_up import command, edit
from tests.runs.editing import edit_metadata, edit_toy
from tests.support import commands
from tests.support.policies import PolicyServer

COMMENT = "TOO_FAST = 0.9", "TOO_FAST = 0.9  # Metres a step."


def play(out, policy="expert"):
    return kinitro.evaluate("toy/reach", policy, episodes=2, seed=1, workers=1, out=out)


@pytest.fixture
def golden(project):
    edit_metadata(project, tasks=["reach", "graded"])
    command("env", "golden", "toy", "--write")
    return project / "environments/toy/golden.json"


@pytest.fixture
def upgraded(project):
    """Runs the command from a copy of the package, after an edit of one of its files."""

    def run(file, old, new, *arguments, status=0):
        package = project / "upgrade/kinitro"
        if not package.exists():
            shutil.copytree(commands.ROOT / "kinitro", package)
            source = (package / file).read_text()
            assert old in source
            (package / file).write_text(source.replace(old, new, 1))
        return commands.kinitro(
            *("-m", "kinitro", *arguments),
            program=sys.executable,
            env={"PYTHONPATH": str(package.parent)},
            status=status,
        )

    return run


AGAIN = ("eval", "toy/reach", "--policy", "expert", "--episodes", 2, "--seed", 1, "--workers", 1)


def test_an_upgrade_that_changes_no_behaviour_changes_nothing(upgraded):
    comment = "worker/episode.py", "import math", "import math  # For isfinite."
    old = play("old")
    edit(old, "DELETE FROM episodes WHERE position = 1")
    upgraded(*comment, *AGAIN, "--out", "old")
    assert old.complete
    upgraded(*comment, *AGAIN, "--out", "new")
    new = kinitro.Run("new")
    assert new.plan.families["toy"].digest != old.plan.families["toy"].digest
    assert kinitro.compare([old, new]).varied == {}
    edit(new, "UPDATE episodes SET total_reward = 0")
    assert {each.verdict for each in kinitro.verify(new, workers=1).findings} == {"edited"}


def test_an_upgrade_that_raises_a_behaviour_version_keeps_runs_apart(upgraded):
    raised = "results.py", "BehaviourVersions(episode_loop=", "BehaviourVersions(episode_loop=1+"
    play("old")
    assert (
        "toy episode loop version was" in upgraded(*raised, *AGAIN, "--out", "old", status=2).stderr
    )
    upgraded(*raised, *AGAIN, "--out", "new")
    with pytest.raises(UsageError, match="toy episode loop version"):
        kinitro.compare(["old", "new"])


def test_a_family_with_no_golden_file_is_known_by_its_files(project):
    first = play("first")
    edit_metadata(project, description="Other words.")
    assert kinitro.compare([first, play("second")]).varied == {}
    edit_toy(project, *COMMENT)
    with pytest.raises(UsageError, match="toy content was"):
        play("first")


def test_a_family_with_a_golden_file_is_known_by_its_version(project, golden):
    first = play("first")
    edit_toy(project, *COMMENT)
    edit_toy(project, '    scratch: str = ""', '    added: int = 3\n    scratch: str = ""')
    assert play("first").complete
    assert kinitro.compare([first, play("second")]).varied == {}
    edit_metadata(project, version=2)
    command("env", "golden", "toy", "--write")
    with pytest.raises(UsageError, match="toy version was 1 and is now 2"):
        play("first")


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [("uniform(2, 6)", "uniform(1, 6)", "observation"), ("% 256", "% 256 + 9", "pictures")],
)
def test_an_edit_of_behaviour_with_no_new_version_is_noticed(
    project, golden, caplog, old, new, part
):
    with PolicyServer() as policy:
        first = play("first", policy.url)
        edit_toy(project, old, new)
        second = play("second", policy.url)
    assert f"toy does not match its golden.json (toy/reach, episode 1: {part} was" in caplog.text
    with pytest.raises(UsageError, match="toy content"):
        kinitro.compare([first, second])


def test_a_small_object_that_vanishes_keeps_runs_apart(project, caplog):
    command("env", "new", "puck")
    command("env", "golden", "puck", "--write")
    source = project / "environments/puck/env.py"
    with PolicyServer(lambda *_: {"action": {}}) as policy:
        call = {"episodes": 1, "max_steps": 2, "seed": 1, "workers": 1}
        first = kinitro.evaluate("puck/park", policy.url, **call)
        source.write_text(source.read_text().replace("(40, 170, 80)", "(200, 190, 170)"))
        second = kinitro.evaluate("puck/park", policy.url, **call)
    assert "the image of front at step 0 has changed" in caplog.text
    with pytest.raises(UsageError, match="puck content"):
        kinitro.compare([first, second])


def test_a_golden_file_of_an_earlier_release_is_checked_but_gives_no_identity(golden, caplog):
    fresh = json.loads(golden.read_text())
    ids = {
        env_id: [{key: each[key] for key in each.keys() - {"images"}} for each in episodes]
        for env_id, episodes in fresh["ids"].items()
    }
    golden.write_text(json.dumps({"version": 1, "ids": ids}))
    assert command("env", "golden", "toy", golden).endswith("trajectories: 2\n")
    assert not play("before").plan.families["toy"].golden
    assert "An earlier release recorded toy/reach" in caplog.text
    command("env", "golden", "toy", "--write")
    assert json.loads(golden.read_text()) == fresh
    assert play("after").plan.families["toy"].golden


def test_a_mismatch_after_an_edit_that_the_goldens_miss_names_the_files(project, golden):
    run = play("first")
    seed = run.episode(0).result.extra.seed
    edit_toy(project, "default_rng(seed)", f"default_rng(seed + (seed == {seed}))")
    [finding] = kinitro.verify(run, workers=1).findings
    assert finding.verdict == "edited"
    assert "the family's files differ from those that the run recorded" in finding.detail


def test_a_forged_digest_of_the_files_softens_no_finding(project, golden):
    run = play("first")
    edit(
        run,
        "UPDATE run SET plan = json_set(plan, '$.families.toy.files_digest', 'abc', "
        "'$.families.toy.digest', 'abc'); UPDATE episodes SET total_reward = 0",
    )
    assert [each.verdict for each in kinitro.verify(run, workers=1).findings] == ["edited"] * 2


def test_a_stale_or_broken_golden_file_vouches_for_nothing(project, golden, caplog):
    edit_metadata(project, version=2)
    assert not play("stale").plan.families["toy"].golden
    assert "that is of version 1, and the family of 2" in caplog.text
    golden.write_text("<<<<<<< HEAD")
    assert not play("broken").plan.families["toy"].golden


def test_a_family_has_one_identity_on_a_running_worker_too(project, golden):
    record = play("here").plan.families["toy"]
    with commands.served("toy") as worker:
        runtime = kinitro.RuntimeOptions("url", urls=[worker.url])
        served = kinitro.evaluate("toy/reach", "idle", episodes=1, runtime=runtime)
    assert record.golden
    assert served.plan.families["toy"] == record


def test_an_import_that_the_source_hides_does_not_hide_a_typo_in_the_metadata(project):
    hidden = 'worker = __import__("importlib").import_module("kinitro" + ".worker")'
    edit_toy(project, "from kinitro import worker", hidden)
    edit_metadata(project, max_timestep=60)
    with pytest.raises(kinitro.KinitroError, match="Did you mean 'max_timesteps'"):
        play("run")


def test_a_family_is_known_by_its_files_even_if_its_image_lacks_their_digest(project, toy_worker):
    health = WorkerHealth.model_validate_json(toy_worker.http.get("/health").content)
    silent = health.model_copy(update={"files_digest": None})
    assert health.files_digest
    assert files_digest(Catalog().family("toy"), silent) == health.files_digest
    edit_toy(project, *COMMENT)
    assert files_digest(Catalog().family("toy"), silent) is None
