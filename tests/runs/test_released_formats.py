"""What a released kinitro stored still opens, whole. A new format gets a dump of its own."""

import platform
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import kinitro
from kinitro.errors import UsageError
from tests.reports.made_up import command, edit
from tests.runs.editing import edit_toy
from tests.support.policies import move

RELEASES = ("0.1.0", "0.2.1")
SAME_PLAN = {"episodes": 1, "max_steps": 20, "seed": 5, "workers": 1}
IDS = ["toy/reach", "metaworld/reach-v3"]
on_their_architecture = pytest.mark.skipif(platform.machine() != "x86_64", reason="made on x86_64")


def restored(dump, folder):
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "run.sqlite")) as database:
        database.executescript(Path(__file__).with_name(f"{dump}.sql").read_text())
    return folder


@pytest.fixture
def format_1(tmp_path):
    return restored("format-1", tmp_path)


def test_format_1_opens_whole_and_verifies(format_1, toy_worker):
    run = kinitro.Run(format_1)
    assert (run.plan.seed, list(run.plan.entrants)) == (2**100, ["expert", "rash"])
    assert [result.score for result in run.results()] == [1, 1, 0, 0]
    assert run.actions(0) == [move(0.5)] * 3
    rash = run.summary()[-1]
    assert (rash.faults["policy"], rash.failed_attempts["environment"]) == (1, 1)
    assert kinitro.verify(run, runtime=kinitro.RuntimeOptions("url", urls=[toy_worker.url])).passed


def test_a_stored_family_is_not_held_to_the_limits_on_new_ones(format_1):
    task = "t" * 300
    with closing(sqlite3.connect(format_1 / "run.sqlite")) as database, database:
        database.execute("UPDATE run SET plan = replace(plan, 'graded', ?)", [task])
    assert task in kinitro.Run(format_1).plan.families["toy"].metadata.tasks


def test_a_later_format_or_another_file_is_refused_and_left_alone(format_1):
    path = format_1 / "run.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    for content, complaint in ((path.read_bytes(), "has format 2"), (b"notes" * 99, "not a data")):
        path.write_bytes(content)
        with pytest.raises(kinitro.KinitroError, match=complaint):
            kinitro.evaluate("toy/reach", "idle", out=format_1)
        assert path.read_bytes() == content


def test_a_published_hash_never_changes(format_1):
    run = kinitro.Run(format_1)
    assert run.plan_sha256 == "fb6e15d7b8ad9718be060e3a36735c1d480aebc94cd48792f856abf9f317c511"
    assert (
        run.results_sha256() == "bd1f6b194f3c2a2e8ecab2b55178e935f0cec131d480ad3fcc5352169d75c7fa"
    )


@on_their_architecture
def test_released_runs_verify_report_and_compare_with_a_new_one(project):
    """MetaWorld keeps golden trajectories, and the toy family does not."""
    olds = [restored(f"release-{each}", project / each) for each in RELEASES]
    new = kinitro.evaluate(IDS, "expert", **SAME_PLAN)
    for old in olds:
        assert kinitro.verify(old, workers=1).passed
        assert f"by Kinitro {old.name}" in kinitro.report(old, videos=0).read_text()
    found = kinitro.compare([*olds, new], vary=["deadlines"])
    assert list(found.varied) == ["deadlines"]
    assert "metaworld action deadline (0.5 against 60" in found.varied["deadlines"]
    assert "0.5 against 60" in command("compare", olds[0], new.folder, "--vary", "deadlines")
    page = kinitro.report([olds[1], new], videos=0, vary=["deadlines"], out="both").read_text()
    assert "toy content" not in page


@on_their_architecture
def test_a_released_run_is_not_compared_with_a_family_that_plays_otherwise(project, caplog):
    old = restored("release-0.2.1", project / "old")
    edit_toy(project, "uniform(2, 6)", "uniform(1, 6)")
    new = kinitro.evaluate("toy/reach", "expert", **SAME_PLAN)
    with pytest.raises(UsageError, match="toy content"):
        kinitro.compare([old, new], vary=["ids"])
    assert "old does not replay on today's toy: toy/reach#0" in caplog.text


@on_their_architecture
def test_a_released_run_resumes_under_the_deadlines_that_it_had(project, caplog):
    old = kinitro.Run(restored("release-0.2.1", project / "old"))
    edit(
        old,
        "UPDATE run SET plan = json_remove(plan, '$.families.toy');"
        "DELETE FROM episodes; DELETE FROM actions",
    )
    deadlines = {"action_timeout": 0.5, "warmup_timeout": 10}
    with pytest.raises(UsageError, match="metaworld built-in policy expert was"):
        kinitro.evaluate(IDS[1], "expert", out=old.folder, **SAME_PLAN, **deadlines)
    edit(old, """UPDATE run SET plan = json_set(plan, '$.entrants', json('{"idle": "idle"}'))""")
    with pytest.raises(UsageError, match=r"metaworld --action-timeout was 0\.5 and is now 60"):
        kinitro.evaluate(IDS[1], "idle", out=old.folder, **SAME_PLAN, action_timeout=60)
    resumed = kinitro.evaluate(IDS[1], "idle", out=old.folder, **SAME_PLAN)
    assert (resumed.complete, resumed.plan.deadlines("metaworld")) == (True, (0.5, 10))
    assert "metaworld keeps that run's deadlines" in caplog.text
