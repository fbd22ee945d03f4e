"""What a released kinitro stored still opens, whole. A new format gets a dump of its own."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import kinitro
from tests.support.policies import move


@pytest.fixture
def format_1(tmp_path):
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as database:
        database.executescript((Path(__file__).parent / "format-1.sql").read_text())
    return tmp_path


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
