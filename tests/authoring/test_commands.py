"""`kinitro env`, beyond the happy path that the docs take."""

import asyncio
import json
import re

import pytest

from kinitro.errors import UsageError
from kinitro.host.authoring.checking import CheckOptions, check_async
from kinitro.host.authoring.folders import new_family
from kinitro.host.families.catalog import Catalog
from kinitro.host.families.staging import stage
from kinitro.host.workers.overview import list_catalog
from tests.authoring.editing import edited_template
from tests.support.commands import kinitro

INIT = "size = options.image_size"
MOODY = """{INIT}
        if task == "absent":
            raise __import__("kinitro").errors.UsageError("Unity is not installed")
        self.crashes = task == "crash"
""".replace("{INIT}", INIT)


@pytest.fixture(autouse=True)
def in_an_empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(name, **options):
    return asyncio.run(check_async(name, options=CheckOptions(workers=1, **options)))


def test_a_sample_is_named_and_an_id_that_cannot_load_is_skipped_not_passed(tmp_path):
    crash = "self.position = moved; self.crashes and __import__('ctypes').string_at(0)"
    tasks = ["reach", "a", "b", "absent", "c", "d", "crash", "e", "f"]
    edited_template(tmp_path, [(INIT, MOODY), ("self.position = moved", crash)], {"tasks": tasks})
    done = kinitro("env", "check", "myenv", "--only", "idle", "--workers", 1, "--json", status=1)
    report = json.loads(done.stdout)
    assert report["env_ids"] == ["myenv/reach", "myenv/absent", "myenv/crash"]
    assert (len(report["left_out"]), report["passed"]) == (6, False)
    found = {(each["subject"], each["check"]): each for each in report["checks"]}
    assert found["myenv/reach", "idle"]["status"] == "passed"
    for name in ("loads", "idle"):
        assert found["myenv/absent", name]["status"] == "skipped"
        assert found["myenv/absent", name]["message"] == "Unity is not installed"
    assert "SIGSEGV" in found["myenv/crash", "reset"]["message"]
    assert found["myenv/crash", "idle"]["status"] == "skipped"
    alone = check("myenv/absent")
    assert "failed" not in alone.counts
    assert not alone.passed


def test_a_family_that_cannot_be_imported_fails_with_the_reason(tmp_path):
    folder = edited_template(tmp_path, [("import numpy as np", "import no_such_simulator")])
    *_, last = check(str(folder)).checks
    assert (last.check, last.status) == ("starts", "failed")
    assert last.message.splitlines()[1:4] == [
        '  |   File "env.py", line 3, in <module>',
        "  |     import no_such_simulator",
        "  | ModuleNotFoundError: No module named 'no_such_simulator'",
    ]
    assert "requirements.in" in last.message


def test_a_failure_names_its_line_and_is_not_repeated_under_other_names(tmp_path):
    edits = [("picture = self.", "picture = self.no_")]
    edited_template(tmp_path, edits)
    report = check("myenv/reach", only=["seed-repeats", "no-history"])
    *_, repeats, history = report.checks
    assert (repeats.status, history.status) == ("failed", "skipped")
    assert re.search(r"no_backdrop' \(env.py, line \d+\)$", repeats.message)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("myenv/parc", {}, "Did you mean 'myenv/park'"),
        ("myenv", {"only": ["memry"]}, "Did you mean 'memory'"),
        ("myenv", {"options": {"size": 3}}, "no option 'size'"),
    ],
)
def test_a_mistyped_request_is_a_usage_error(name, options, words):
    new_family("myenv")
    with pytest.raises(UsageError, match=words):
        check(name, **options)


@pytest.mark.parametrize("name", ["myenv", "metaworld", "../up", "a/b", "", "_hidden", "café"])
def test_new_overwrites_nothing_and_makes_only_families_that_list(tmp_path, name):
    (new_family("myenv") / "env.py").write_text("my work")
    with pytest.raises(UsageError):
        new_family(name)
    assert [path.name for path in tmp_path.glob("*/*")] == ["myenv"]
    assert (tmp_path / "environments/myenv/env.py").read_text() == "my work"


def test_files_read_the_same_however_they_were_saved(tmp_path):
    folder = edited_template(tmp_path / "elsewhere", metadata={"description": "Café, naïve"})
    documents = {
        folder / "metadata.json": json.loads((folder / "metadata.json").read_text()),
        tmp_path / "registry.json": {"far": {"folder": str(folder.relative_to(tmp_path))}},
    }
    staged = []
    for encoding, newline, escaped in ("ascii", "\n", True), ("utf-8-sig", "\r\n", False):
        for path, document in documents.items():
            text = json.dumps(document, indent=1, ensure_ascii=escaped)
            path.write_text(text, encoding=encoding, newline=newline)
        staged.append(stage(Catalog().family("far")).facts)
    assert staged[0] == staged[1]
    assert staged[0].metadata.description == "Café, naïve"


@pytest.mark.parametrize(
    ("file", "text", "place"),
    [
        ("environments/bad/metadata.json", '{"name": "a",\n}', "line 2 column 1"),
        ("environments/bad/metadata.json", '{"name": "a", "deadlines": {"action": 0}}', "action"),
        (
            "environments/bad/metadata.json",
            '{"name": "a", "tasks": ["park"], "baselines": {"tasks": {"parc": {}}}}',
            "Did you mean 'park'",
        ),
        ("registry.json", '{"a": {"image": "x"}\n"b": {}}', "line 2 column 1"),
        ("registry.json", '{"a": {"imgae": "x"}}', "a: imgae"),
    ],
)
def test_a_broken_file_is_named_and_leaves_the_rest_standing(tmp_path, file, text, place):
    new_family("good"), new_family("bad")
    (tmp_path / file).write_text(text)
    listing = list_catalog()
    [problem] = listing.problems
    assert str(tmp_path / file) in problem
    assert place in problem
    assert {"good", "metaworld"} <= {entry.family for entry in listing.families}


def test_python_runs_the_authors_own_files_and_passes_on_its_status():
    folder = new_family("myenv").resolve()
    program = "import env, sys; print(env.__file__, *sys.argv[1:]); sys.exit(7)"
    done = kinitro("env", "python", "myenv", "-c", program, "--with", "--help", status=7)
    assert done.stdout.split() == [str(folder / "env.py"), "--with", "--help"]
