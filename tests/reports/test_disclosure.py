"""What a report keeps to itself while the seeds are secret, and where it will not write."""

import json

import pytest

import kinitro
from kinitro.errors import KinitroError, UsageError, one_line
from kinitro.runs.disclosure import common_errors, scene_redaction, without_seed
from tests.reports.made_up import SEED, command, made_up_run
from tests.reports.test_report import everything_in, rows_of

SCENE = 0x6B8B4567B27B23C6
FORMS = [
    *(SCENE, SCENE % 2**31, SCENE % 2**32, SCENE % 2**32 - 2**32, SCENE % (2**31 - 1), SCENE >> 32),
    *(f"{SCENE:x}", f"{SCENE:#X}", f"{SCENE % 2**31:#010x}", f"{SCENE:,}", f"{SCENE % 2**31:_}"),
    *(float(SCENE), SEED, f"{SEED:x}"),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("message", ["no house {} here", "seed={} here", "/tmp/a_{}.xml here"])
def test_every_form_of_a_seed_is_redacted(form, message):
    shown = without_seed(message.format(form), SCENE, SEED)
    assert shown.count("[seed]") == 1
    assert shown.endswith(" here")
    assert len(shown) <= len(message.format("0x[seed]"))


def test_a_seed_is_redacted_where_it_is_short_or_cut_and_other_numbers_stay():
    assert without_seed("step 3: seed 3, HTTP 503", 3) == "step 3: seed [seed], HTTP 503"
    assert without_seed("over 1048576 bytes", SCENE) == "over 1048576 bytes"
    cut = one_line("x" * (len(one_line("x" * 10**5)) - 15) + str(SCENE))
    assert without_seed(cut, SCENE).endswith("x[seed]...")


@pytest.mark.parametrize("episodes", [1, 3])
def test_a_report_hides_the_seed_that_a_hand_written_actor_was_given(tmp_path, episodes):
    plan = made_up_run(tmp_path / "plan", {"p": {"a/x": [None] * episodes}}).plan
    seeds = [plan.scene_seed(plan.slot(index)) % 2**31 for index in range(episodes)]
    broken = [{"fault": "environment", "error": f"no scene {seed}"} for seed in seeds]
    run = made_up_run(tmp_path / "run", {"p": {"a/x": broken}})
    shown = everything_in(kinitro.report(run, csv=True).parent)
    assert not any(str(seed) in shown for seed in seeds)
    assert ("no scene [seed]" in shown) == (episodes > 1)
    assert [each.error for each in common_errors(run)] == ["no scene [seed]"]


def test_a_message_keeps_its_cause_and_loses_what_may_describe_the_scene(tmp_path):
    failed, late = "step 2: the environment failed in step: ValueError", "timed out: no full reply"
    shown = {
        "step 0: channel 'program': expected text, got ['R', 'U']": (
            "step 0: channel 'program': expected text, got [withheld]"
        ),
        "step 1: channel 'move': expected length 1, got length 2": None,
        f"{failed}: goal at 0.31, 0.62": f"{failed} [withheld]",
        "step 0: /act: HTTP 500: cannot run R R U": "step 0: /act: HTTP 500 [withheld]",
        "the goal is north": "[withheld]",
        f"step 7: /act: {late} within 1 s": None,
        "step 3: /act: HTTP 500: KeyError: 'corner'": None,
        "step 9: /act: HTTP 500: KeyError: 'corner'": None,
    }
    faults = [{"fault": "policy", "error": error} for error in shown]
    # Two entrants that say the same of one scene do not make it safe to show.
    run = made_up_run(tmp_path, {"p": {"a/x": faults}, "q": {"a/x": faults}})
    redact = scene_redaction(run)
    assert {error: redact(error, SCENE) for error in shown} == {
        error: expected or error for error, expected in shown.items()
    }
    assert "R R U" not in everything_in(kinitro.report(run, csv=True).parent)
    assert "R R U" in kinitro.report(run, seeds=True, videos=0).read_text()


def test_nothing_gives_a_scene_away_until_the_seeds_are_disclosed(runtime, tmp_path):
    run = kinitro.evaluate(
        "easel/riddle", ["expert", "idle"], episodes=6, seed=1, runtime=runtime, out=tmp_path
    )
    secrets = ["north", "south", *(each.extra.trajectory_sha256 for each in run.results())]
    folder = kinitro.report(run, csv=True, seeds=True, runtime=runtime).parent
    assert all(secret in everything_in(folder) for secret in secrets)
    assert len(list(folder.glob("videos/*.mp4"))) == 12
    assert json.loads(rows_of(folder / "episodes.csv")[0]["metrics"])["route_key"] in secrets

    command("report", tmp_path, "--csv")
    compared = command("compare", tmp_path) + command("compare", tmp_path, "--json")
    assert not any(secret in everything_in(folder) + compared for secret in secrets)
    assert {row["total_reward"] for row in rows_of(folder / "episodes.csv")} == {""}
    assert not list(folder.glob("videos/*"))
    assert "--videos N adds them" in (folder / "index.html").read_text()


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_no_file_is_written_through_a_link(runtime, tmp_path, link):
    run = kinitro.evaluate("easel/slide", "expert", episodes=1, runtime=runtime, out=tmp_path / "r")
    page = kinitro.report(run, csv=True, videos=1, runtime=runtime)
    files = [path for path in page.parent.rglob("*") if path.is_file()]
    files.append(kinitro.replay(run, runtime=runtime).path)
    assert len(files) == 6
    # It passes for an earlier report, which may be replaced.
    content = '<meta name="generator" content="kinitro report">'
    (target := tmp_path / "mine").write_text(content)
    for path in files:
        path.unlink()
        getattr(path, link)(target)
    kinitro.report(run, csv=True, videos=1, runtime=runtime)
    kinitro.replay(run, runtime=runtime)
    assert target.read_text() == content
    assert not any(path.samefile(target) for path in files)


@pytest.mark.parametrize(
    ("link", "out"),
    [("report", None), ("report/videos", None), ("page_files", "page.html")],
)
def test_no_folder_is_entered_through_a_link(tmp_path, link, out):
    run = made_up_run(tmp_path / "run", {"p": {"a/x": [1]}})
    (target := tmp_path / "mine").mkdir()
    (run.folder / link).parent.mkdir(exist_ok=True)
    (run.folder / link).symlink_to(target)
    with pytest.raises(KinitroError, match="is a link"):
        kinitro.report(run, out=out and run.folder / out, csv=True, videos=1)
    assert not list(target.iterdir())
    assert kinitro.report(run, out=run.folder / link).samefile(target / "index.html")


def test_the_folder_beside_an_exported_run_is_not_entered_through_a_link(tmp_path):
    run = made_up_run(tmp_path / "run", {"p": {"a/x": [1]}})
    command("export", run.folder, "--out", exported := tmp_path / "final.sqlite")
    (target := tmp_path / "mine").mkdir()
    (link := tmp_path / "final-files").symlink_to(target)
    with pytest.raises(KinitroError, match="is a link"):
        kinitro.report(exported)
    link.unlink()
    assert kinitro.report(exported) == link / "report" / "index.html"
    assert not list(target.iterdir())


def test_an_earlier_page_cannot_have_files_removed_through_a_link(tmp_path):
    run = made_up_run(tmp_path / "run", {"p": {"a/x": [1]}})
    (tmp_path / "thesis.tex").write_text("mine")
    page = kinitro.report(run)
    page.write_text(page.read_text() + '<a href="videos/thesis.tex">')
    (page.parent / "videos").symlink_to(tmp_path)
    with pytest.raises(KinitroError, match="is a link"):
        kinitro.report(run)
    assert (tmp_path / "thesis.tex").exists()


def test_demonstrations_refuse_a_folder_that_holds_a_link(runtime, tmp_path):
    (tmp_path / ".partial").symlink_to(tmp_path / "nowhere")
    with pytest.raises(UsageError, match="new or empty folder"):
        kinitro.record_demos("easel/slide", tmp_path, runtime=runtime)
