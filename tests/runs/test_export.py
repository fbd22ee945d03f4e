"""Exports, the hashes that they keep, and what a folder holds after a kill."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import kinitro
from kinitro.errors import UsageError
from kinitro.results import EpisodeResult
from kinitro.runs.entries import entries_of
from kinitro.runs.writer import open_for_writing
from tests.reports.made_up import command, edit, made_up_run
from tests.support.policies import PolicyServer, move


@pytest.fixture(scope="module")
def runtime(toy_worker):
    return kinitro.RuntimeOptions("url", urls=[toy_worker.url])


@pytest.fixture(scope="module")
def whole(tmp_path_factory, runtime):
    """The second entrant crashes the simulator, so the run has failed attempts too."""
    folder = tmp_path_factory.mktemp("whole")
    (goals := folder / "goals.txt").write_text("1.5")
    with PolicyServer(lambda *_: {"action": move(1)}) as rash, PolicyServer() as able:
        return kinitro.evaluate(
            ["toy/reach", "toy/fragile"],
            ["expert", f"rash={rash.url}", able.url],
            episodes=1,
            options={"goals": str(goals)},
            runtime=runtime,
            out=folder,
        )


def hashes(run):
    return {"plan_hash": run.plan_sha256, "results_hash": run.results_sha256()}


def test_an_export_is_taken_wherever_a_run_is(whole, runtime, tmp_path):
    file = tmp_path / "new folder" / "round ?#1.sqlite"
    printed = json.loads(command("export", whole.folder, "--out", file, "--json"))
    assert (printed["file"], printed["results_sha256"]) == (str(file), whole.results_sha256())
    assert list(file.parent.iterdir()) == [file]
    assert file.stat().st_mode & 0o777 == 0o600
    assert kinitro.verify(file, runtime=runtime, **hashes(whole)).passed
    assert kinitro.Run(file).summary() == whole.summary()
    assert kinitro.compare([whole.folder, file]).matchups
    beside = file.with_name("round ?#1-files")
    assert kinitro.replay(file, runtime=runtime).path.parent == beside / "videos"
    assert kinitro.report(file, videos=0) == beside / "report/index.html"


@pytest.mark.parametrize("rank", range(3))
def test_one_entrants_export_holds_no_other_and_keeps_the_hashes(whole, runtime, tmp_path, rank):
    name = list(whole.plan.entrants)[rank]
    part = kinitro.export(whole, tmp_path / "part", entrant=name)
    report = kinitro.verify(part, runtime=runtime, **hashes(whole))
    assert (report.passed, report.verified, report.withheld_entrants) == (True, 2, 2)
    assert part.summary() == [row for row in whole.summary() if row.entrant == name]
    content = part.database.read_bytes()
    for other, source in whole.plan.entrants.items():
        assert (source.encode() in content) == (other == name) or source == "expert"
    assert (b'"rash"' in content or b"rashtoy/" in content) == (name == "rash")
    assert hashes(kinitro.export(part, tmp_path / "again", entrant=name)) == hashes(whole)
    edit_file(part, "UPDATE episodes SET time_taken = ?", 0)
    assert kinitro.Run(part.path).results_sha256() != whole.results_sha256()


def edit_file(run, sql, value):
    with closing(sqlite3.connect(run.database)) as database, database:
        database.execute(sql, [value])


def test_every_stored_field_is_in_a_hash(whole, tmp_path):
    with whole.snapshot() as database:
        fields = [
            (table, column[1])
            for table in ("run", "episodes", "actions", "failed_attempts")
            for column in database.execute(f"PRAGMA table_info({table})")
            if column[1] != "plan"
        ]
    seen = {whole.results_sha256()}
    for table, column in fields:
        copy = kinitro.export(whole, tmp_path / "copy", overwrite=True)
        last = f"rowid = (SELECT max(rowid) FROM {table})"
        edit_file(copy, f"UPDATE {table} SET {column} = ? WHERE {last}", 77)
        seen.add(kinitro.Run(copy.path).results_sha256())
    assert len(seen) == len(fields) + 1


def test_an_export_is_whole_while_a_reader_keeps_the_log_open(tmp_path, caplog):
    first = made_up_run(tmp_path / "first", {"p": {"a/x": [1] * 50}})
    with open_for_writing(tmp_path / "run", first.plan) as writer:
        reader = sqlite3.connect(writer.run.database)
        reader.executescript("BEGIN; SELECT * FROM episodes")
        for stored in first.episodes():
            writer.commit(stored.slot, stored.result)
            if stored.position == 19:
                assert kinitro.export(writer.run, tmp_path / "meanwhile").scored == 20
    with closing(reader):
        assert "use `kinitro export`" in caplog.text
        assert kinitro.Run(shutil.copy(writer.run.database, tmp_path / "copied")).scored == 0
        assert kinitro.export(writer.run, tmp_path / "exported").scored == 50


def test_an_export_carries_only_its_entrants_mapping(tmp_path):
    run = made_up_run(tmp_path, {"p": {"a/x": [1]}, "q": {"a/x": [1]}})
    digest = hashlib.sha256(b"{}").hexdigest()
    (tmp_path / f"mapping-{digest[:12]}.json").write_text("{}")
    edit(run, f"UPDATE run SET plan = json_set(plan, '$.entrants.q', 'u (mapping {digest[:12]})')")
    assert kinitro.export(tmp_path, tmp_path / "q", entrant="q").files([digest]) == {digest: b"{}"}
    assert not list(
        kinitro.export(tmp_path, tmp_path / "p", entrant="p").query("SELECT * FROM files")
    )


def test_an_export_overwrites_nothing_unasked_and_never_a_run(whole, tmp_path):
    (notes := tmp_path / "notes").write_text("mine")
    (tmp_path / "link").symlink_to(notes)
    (tmp_path / "stale-wal").touch()
    for out, keywords, words in [
        (notes, {}, "exists already"),
        (tmp_path, {}, "is a folder"),
        (tmp_path / "stale", {"overwrite": True}, "SQLite would read"),
        (whole.database, {"overwrite": True}, "is a run itself"),
        (tmp_path / "new", {"entrant": "rsah"}, "Did you mean 'rash'"),
    ]:
        with pytest.raises(UsageError, match=words):
            kinitro.export(whole, out, **keywords)
    assert kinitro.export(whole, tmp_path / "link", overwrite=True).complete
    assert notes.read_text() == "mine"


def test_a_new_run_takes_in_nothing_that_a_killed_one_left(tmp_path):
    first = made_up_run(tmp_path / "first", {"p": {"a/x": [1] * 50}})
    with open_for_writing(tmp_path / "killed", first.plan) as writer:
        for stored in first.episodes():
            writer.commit(stored.slot, stored.result)
        failure = EpisodeResult.faulted("platform", "lost", 0, stored.result.extra)
        writer.note_failure(stored.slot, failure, "an old log")
        left = shutil.copytree(tmp_path / "killed", tmp_path / "left")
    (left / "run.sqlite").unlink()
    for name in ("run.sqlite-journal", "mapping-0123456789ab.json", "mapping-mine.json"):
        (left / name).write_text("old")
    assert made_up_run(left, {"p": {"a/x": [None] * 50}}).scored == 0
    [aside] = left.glob("earlier-run-*")
    assert {path.name for path in left.iterdir()} == {"run.sqlite", "mapping-mine.json", aside.name}
    assert {"run.sqlite-wal", "faults.log"} < {path.name for path in aside.iterdir()}


def test_a_run_says_when_and_how_it_was_played(tmp_path):
    early = {"ended_at": "2030-01-01T00:00:00", "policy_concurrency": 4}
    late = {"ended_at": "2030-01-02T00:00:00", "policy_concurrency": 2, "fault_retries": 1}
    run = made_up_run(tmp_path / "new", {"p": {"a/x": [late, early]}, "q": {"a/x": [1, 1]}})
    assert (run.last_played, run.concurrency()) == (late["ended_at"], {"p": 4})
    assert [list(entry.marks) for entry in entries_of(run)] == [["retried faults"], []]
    assert made_up_run(tmp_path / "old", {"p": {"a/x": [1]}}).last_played is None
