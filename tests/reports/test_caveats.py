"""What `compare` and `report` say beside their numbers."""

import json

import pytest

import kinitro
from kinitro.errors import KinitroError, UsageError
from kinitro.runs import comparison
from tests.reports.made_up import command, edit, made_up_run
from tests.runs.test_released_formats import SAME_PLAN, on_their_architecture, restored

ONE = {"p": {"a/x": [1, 0]}}


def said(*runs, vary=()):
    """The caveats of the JSON, which the table and the page must have too."""
    flags = [f"--vary={name}" for name in vary]
    caveats = json.loads(command("compare", *runs, *flags, "--json"))["caveats"]
    table = command("compare", *runs, *flags)
    page = kinitro.report(runs, vary=vary, out=runs[0].parent / "page").read_text()
    for caveat in caveats:
        assert f"NOTE: {caveat}." in table
        assert caveat in page.replace("&#39;", "'")
    return caveats


@on_their_architecture
def test_a_comparison_that_rests_on_replays_says_so(project):
    old = restored("release-0.2.1", project / "old")
    new = kinitro.evaluate("toy/reach", "expert", out="new", **SAME_PLAN)
    inferred, policies = said(old, new.path, vary=["ids", "deadlines"])
    assert "old is a run of Kinitro 0.2.1. That it played the same toy is inferred" in inferred
    assert "do not check what its policies saw" in inferred
    assert "between old:expert and new:expert may come from that change" in policies
    assert kinitro.compare([new, new]).caveats == []


def test_a_comparison_that_rests_on_a_version_says_so(tmp_path):
    old = made_up_run(tmp_path / "old", ONE)
    new = made_up_run(tmp_path / "new", ONE, family={"golden": True, "digest": "e" * 64})
    edit(old, "UPDATE run SET plan = json_set(plan, '$.entrants.p', 'random')")
    [caveat] = comparison.compare([old.path, new]).caveats
    assert "inferred from the version alone" in caveat


def test_an_export_of_one_entrant_has_no_rank(tmp_path):
    outcomes = {name: {"a/x": [1, score]} for name, score in {"p": 1, "q": 0.5, "r": 0}.items()}
    whole = made_up_run(tmp_path / "whole", outcomes)
    q, r = (kinitro.export(whole, tmp_path / f"{x}.sqlite", entrant=x) for x in "qr")
    page = kinitro.report(r).read_text()
    assert "<dd>1 of 3</dd>" in page
    assert "leaves out 2 of its round&#39;s 3 entrants" in page
    assert ['"rank">1<' in each for each in (page, kinitro.report(whole).read_text())] == [0, 1]
    assert ["leaves out 2 of" in each for each in said(q.path, r.path)] == [True, True]
    assert [side.withheld_entrants for side in kinitro.compare([q, r]).entrants] == [2, 2]
    chosen = kinitro.report(whole, entrants=["r"]).read_text()
    assert "<dd>1 of 3</dd>" in chosen
    assert "Ranks are among the entrants shown" in chosen


def test_every_difference_of_a_kind_is_named(tmp_path):
    families = [f"family{number}" for number in range(8)]
    outcomes = {"p": {f"{name}/x": [1] for name in families}}
    runs = [
        made_up_run(tmp_path / name, outcomes, action_timeout=action, warmup_timeout=warmup).path
        for name, action, warmup in [("a", 1, 10), ("b", 2, 20), ("c", 2, 30), ("d", 2, 30)]
    ]
    with pytest.raises(UsageError) as refusal:
        kinitro.compare(runs)
    assert str(refusal.value).count("--vary deadlines") == 1
    for text in str(refusal.value), command("compare", *runs, "--vary", "deadlines"):
        for name in families:
            assert text.count(f"{name} action deadline (1.0 against 2.0)") == 1
            for seconds in (20, 30):
                assert text.count(f"{name} warm-up deadline (10.0 against {seconds}.0)") == 1


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    run = made_up_run(tmp_path, ONE)
    (tmp_path / "report").touch()  # Unlike a read-only folder, this stops root too.
    with pytest.raises(KinitroError, match=f"index.html in {tmp_path}/report: .* with --out"):
        kinitro.report(run)
