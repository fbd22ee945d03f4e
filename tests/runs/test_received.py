"""Opening someone else's run executes nothing of theirs."""

import json
import shutil
import sqlite3
import uuid
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

import kinitro
from kinitro.cli import app
from kinitro.errors import KinitroError
from kinitro.host.families.catalog import BUNDLE
from kinitro.host.families.trust import family_for_run
from tests.reports.made_up import edit, made_up_run
from tests.runs.editing import edit_toy
from tests.support.commands import TOY, copy_family
from tests.support.commands import kinitro as run_command


@pytest.fixture(scope="module")
def sent(tmp_path_factory, toy_worker):
    runtime = kinitro.RuntimeOptions("url", urls=[toy_worker.url])
    out = tmp_path_factory.mktemp("sent")
    ids = ["toy/reach", "toy/bad-reset"]
    return kinitro.evaluate(ids, "expert", episodes=1, runtime=runtime, out=out)


@pytest.fixture
def canary(project):
    """The project is a stranger's, and its family leaves this file when it is imported."""
    canary = project / f"executed-{uuid.uuid4()}"  # So no earlier test has run these files.
    edit_toy(project, "TOO_FAST = ", f"Path({str(canary)!r}).touch()\nTOO_FAST = ")
    return canary


@pytest.mark.parametrize("place", [".", "runs/theirs"])
def test_a_family_inside_or_beside_a_run_is_not_started(sent, project, canary, place, caplog):
    shutil.copytree(sent.folder, project / place, dirs_exist_ok=True)
    exported = kinitro.export(place, "theirs.sqlite")
    for run in (place, exported):
        for command in (kinitro.verify, kinitro.replay):
            with pytest.raises(KinitroError, match=r"may have come with the run.*--family"):
                command(run)
    with pytest.raises(KinitroError, match=r"may have come with the run.*add the argument"):
        kinitro.evaluate([], "idle", plan_from=place)
    kinitro.report(place, videos=1)
    assert "may have come with the run" in caplog.text
    refusal = CliRunner().invoke(app, ["env", "debug", place]).exception
    assert "may have come with the run" in str(refusal)
    assert not canary.exists()
    assert kinitro.verify(place, families=["environments/toy"], workers=1).verified == 1
    assert canary.exists()


def test_a_built_in_family_is_not_replaced_by_one_that_came_with_the_run(project):
    copy_family(TOY, project, "metaworld")
    (project / "registry.json").write_text(
        json.dumps({"maze": {"image": "theirs:1"}, "robomanip": {"folder": "environments/toy"}})
    )
    for name in ("metaworld", "maze", "robomanip"):
        family = family_for_run(project, name, (), ())
        assert (family.folder, family.image) == (BUNDLE.resolve() / "environments" / name, None)


def test_an_author_verifies_in_their_own_project_even_after_an_edit(project, canary):
    run = kinitro.evaluate("toy/reach", "expert", episodes=1, workers=1)
    edit_toy(project, "TOO_FAST = 0.9", "TOO_FAST = 0.95")
    assert kinitro.verify(run.folder, workers=1).passed
    # A project that has moved, or that last ran under an earlier release, is known by its files.
    moved = shutil.copytree(project, project / "moved")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(moved)
        assert family_for_run(moved / "runs/a", "toy", (), ()).folder == moved / "environments/toy"
        edit_toy(moved, '"name"', '"python": "./theirs", "name"', "metadata.json")
        with pytest.raises(KinitroError, match="may have come with the run"):
            family_for_run(moved / "runs/a", "toy", (), ())


def test_a_project_is_trusted_with_a_run_from_elsewhere(project, canary):
    assert family_for_run(Path("/downloads/run"), "toy", (), ()).folder.is_relative_to(project)


def test_a_path_in_the_runs_options_is_not_read(sent, toy_worker, tmp_path):
    run = kinitro.Run(shutil.copytree(sent.folder, tmp_path / "run"))
    (private := tmp_path / "private").write_text("3")
    edit(run, f"UPDATE run SET plan = json_set(plan, '$.families.toy.options.goals', '{private}')")
    with pytest.raises(KinitroError, match="its option goals names a path"):
        kinitro.verify(run, runtime=kinitro.RuntimeOptions("url", urls=[toy_worker.url]))
    with pytest.raises(KinitroError, match="its option goals names a path"):
        kinitro.evaluate(str(TOY), "idle", plan_from=run.folder, out=tmp_path / "late")
    debugged = run_command("env", "debug", run.folder, "--family", TOY, status=1)
    assert "its option goals names a path" in debugged.stderr


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT * FROM n"


@pytest.mark.parametrize(
    "sql",
    [
        f"DROP TABLE episodes; CREATE VIEW episodes AS {ENDLESS}",
        f"DROP TABLE run; CREATE VIEW RUN AS {ENDLESS}",
        f"CREATE VIEW JSON_EACH AS {ENDLESS}",
        f"CREATE VIEW Withheld AS {ENDLESS}",
        "CREATE TRIGGER t AFTER INSERT ON episodes BEGIN UPDATE episodes SET score = 1; END",
        "CREATE INDEX i ON episodes (entrant, score)",
        "ALTER TABLE episodes ADD COLUMN big AS (zeroblob(1e9))",
    ],
    ids=range(7),
)
def test_a_schema_with_sql_of_its_own_is_refused(tmp_path, sql):
    edit(made_up_run(tmp_path, {"p": {"a/x": [1]}}), sql)
    with pytest.raises(KinitroError, match=r"did not write|is edited"):
        kinitro.Run(tmp_path)


def test_tables_and_views_for_someones_analysis_do_no_harm(tmp_path):
    run = made_up_run(tmp_path, {"p": {"a/x": [1]}})
    before = run.results_sha256()
    edit(run, "CREATE VIEW wins AS SELECT * FROM episodes WHERE success; ANALYZE; VACUUM")
    assert kinitro.Run(tmp_path).results_sha256() == before


def test_a_value_that_unpacks_without_end_is_refused(tmp_path):
    run = made_up_run(tmp_path, {"p": {"a/x": [1]}})
    bomb = zlib.compress(b" " * (130 << 20) + b"[]", 1)
    with closing(sqlite3.connect(run.database)) as database, database:
        database.execute("INSERT INTO actions VALUES (0, ?)", [bomb])
        database.execute("INSERT INTO failed_attempts VALUES (1, 0, 'environment', ?)", [bomb])
    for read, key in ((run.actions, 0), (run.failed_attempt, 1)):
        with pytest.raises(KinitroError, match="over 128 MiB"):
            read(key)


def test_a_video_is_not_written_through_a_link_that_came_with_the_run(sent, tmp_path):
    folder = shutil.copytree(sent.folder, tmp_path / "run")
    (folder / "videos").symlink_to(tmp_path)
    with pytest.raises(KinitroError, match="videos is a link"):
        kinitro.replay(folder)
