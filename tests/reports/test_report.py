import csv

import pytest
from playwright.sync_api import expect, sync_playwright

import kinitro
from kinitro.errors import KinitroError, UsageError
from kinitro.host.showing.report import report
from tests.reports.made_up import SEED, command, made_up_run
from tests.support.commands import require
from tests.support.policies import PolicyServer, move

MARKUP = '<img src=x onerror="document.title=1"></code><b id="planted">{{ 7 * 7 }}'
FORMULA = "=SUM(1,2)"
PLAYS = """async video => {
    await video.play();
    await new Promise(shown => video.requestVideoFrameCallback(shown));
    return [video.videoWidth, video.videoHeight];
}"""


@pytest.fixture  # Playwright holds the thread's event loop, which other tests need.
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a page with no network, and fails the test if it asks for any."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(120_000)
    asked, complaints = [], []
    context.on("request", lambda request: asked.append(request.url))
    context.on("console", lambda message: complaints.append(message.text))

    def visit(path):
        page = context.new_page()
        page.goto(path.absolute().as_uri())
        return page

    yield visit
    context.close()
    assert all(url.startswith(("file:", "data:")) for url in asked)
    assert not complaints


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    def route(name):
        metrics = {"route_key": name, "layout_seed": 424242}
        return {"score": 1, "metrics": metrics, "seconds": {"policy": 0.25}}

    hostile = {"fault": "policy", "error": MARKUP}
    formula = {"fault": "policy", "error": FORMULA}
    outage = {"fault": "environment", "error": "no scene for SEED"}
    outcomes = {
        MARKUP: {"maze/a": [hostile] * 8 + [formula] * 2, "maze/b": [1] + [0] * 9},
        "unlucky": {"maze/a": [1] * 10, "maze/b": [1] * 7 + [outage, outage, None]},
        FORMULA: {"maze/a": [route("n")] * 8 + [route("s"), 0], "maze/b": [route("n")] * 10},
    }
    family = {"options": {"layout_seed": 424242, "spec": "the secret map " * 20}}
    return made_up_run(tmp_path_factory.mktemp("contest"), outcomes, family=family)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def everything_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return "".join(path.name + path.read_text(encoding="latin-1") for path in files)


def test_the_page_ranks_marks_and_keeps_text_as_text(contest, visit, tmp_path):
    page = visit(report(contest, out=tmp_path, videos=0))
    board = page.locator(".board li")
    assert board.locator(".who").all_inner_texts() == [FORMULA, MARKUP, "unlucky"]
    assert board.locator(".rank").all_inner_texts() == ["1", "2", "\N{EN DASH}"]
    for words in ("95.0%", "19/20", "76.3% \N{EN DASH} 99.9%", "Ahead", "2 distinct route_key"):
        expect(board.first).to_contain_text(words)
    for words in ("incomplete", "17/17 3 unscored"):
        expect(board.last).to_contain_text(words)
    expect(board.nth(1)).to_contain_text("10 policy faults")
    expect(page.locator(".matrix tr.id").first).to_contain_text("10 policy faults")
    faults = page.locator("#faults tbody tr")
    assert faults.nth(1).locator("td").all_inner_texts()[:3] == ["10", "0", "0"]
    assert faults.nth(2).locator("td").all_inner_texts()[:3] == ["0", "2", "0"]
    errors = page.locator(".errors .error").all_inner_texts()
    assert errors == [MARKUP, FORMULA, "no scene for [seed]"]
    assert page.locator("img, script, #planted").count() == 0
    expect(page.locator("#latency tbody td").first).to_have_text("25.0 ms")
    expect(page.locator("#videos")).to_contain_text("Videos were turned off")
    for width in (360, 1280):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_videos_play_from_a_moved_folder_with_failures_first(runtime, visit, tmp_path):
    with PolicyServer(lambda *_: {"action": move(1)}) as server:
        run = kinitro.evaluate(
            ["easel/slide", "easel/riddle", "easel/drift"],
            server.url,
            episodes=1,
            runtime=runtime,
            options={"privileged": True},
            out=tmp_path / "run",
        )
    folder = report(run, runtime=runtime, videos=6).parent.rename(tmp_path / "a new place")
    page = visit(folder / "index.html")
    assert page.locator("figcaption > code").all_inner_texts() == [
        "easel/riddle#0",
        "easel/slide#0",
    ]
    expect(page.locator("figcaption").first).to_contain_text("Policy fault after 0 steps")
    assert [each.evaluate(PLAYS) for each in page.locator("video").all()] == [[270, 186]] * 2
    expect(page.locator(".note")).to_contain_text("No video of easel/drift#0")
    expect(page.locator(".board .mark")).to_have_text("privileged")
    assert str(next(run.results()).extra.seed) not in everything_in(folder)
    report(run, out=folder, videos=0)
    assert not list(folder.glob("videos/*"))


@pytest.mark.parametrize(
    ("verifiable", "reason"), [(True, "needs the family gone"), (False, "no actions were stored")]
)
def test_it_is_written_when_no_video_can_be_made(tmp_path, verifiable, reason):
    run = made_up_run(tmp_path, {"p": {"gone/x": [0, 1]}}, family={"verifiable": verifiable})
    html = report(run, seeds=True).read_text()
    assert "Videos of gone could not be made" in html
    assert reason in html
    assert "50.0%" in html
    assert (">unverifiable<" in html) != verifiable


def test_a_run_with_nothing_scored_has_a_report(tmp_path):
    run = made_up_run(tmp_path, {"p": {"a/x": [None], "b/x": [None]}})
    html = report(run, csv=True, videos=1).read_text()
    assert "2 of its 2 episodes went unscored" in html
    assert "No episode has been scored" in html


def test_runs_that_differ_are_not_ranked_unless_varied(tmp_path):
    runs = [
        made_up_run(tmp_path / str(steps), {"p": {"a/x": [score]}}, max_steps=steps)
        for steps, score in ((10, 0), (20, 1))
    ]
    html = report(runs, out=tmp_path / "both.html", videos=0).read_text()
    assert "Not comparable" in html
    assert '"rank">1<' not in html
    html = report(runs, out=tmp_path / "both.html", videos=0, vary=["horizon"]).read_text()
    assert "Varied" in html
    assert html.index('"rank">1<') < html.index("<bdi>20:p") < html.index('"rank">2<')


def test_the_csv_has_every_planned_episode_and_no_formula(contest, tmp_path):
    printed = command("report", contest.folder, "--csv", "--no-videos", "--out", tmp_path)
    assert printed.strip() == str(tmp_path / "index.html")
    episodes, summary = rows_of(tmp_path / "episodes.csv"), rows_of(tmp_path / "summary.csv")
    assert len(episodes) == 60
    assert [row["error"] for row in episodes[7:9]] == [MARKUP, f"'{FORMULA}"]
    unscored = [(row["episode"], row["fault"]) for row in episodes if row["scored"] == "0"]
    assert unscored == [("maze/b#7", "environment"), ("maze/b#8", "environment"), ("maze/b#9", "")]
    assert {row["score"] for row in episodes if row["scored"] == "0"} == {""}
    assert not any(cell.startswith("=") for row in episodes + summary for cell in row.values())
    assert (summary[0]["successes"], summary[0]["distinct_route_key"]) == ("9", "2")


def test_seeds_appear_only_when_asked_and_do_not_linger(contest, tmp_path):
    secrets = [str(SEED), "424242", *{str(each.extra.seed) for each in contest.results()}]
    (tmp_path / "notes.csv").write_text("mine")
    report(contest, out=tmp_path, videos=0, csv=True, seeds=True)
    assert all(secret in everything_in(tmp_path) for secret in secrets)
    for with_csv in (False, True):
        report(contest, out=tmp_path, videos=0, csv=with_csv)
        assert not any(secret in everything_in(tmp_path) for secret in [*secrets, "secret map"])
    assert contest.commitment in everything_in(tmp_path)
    assert (tmp_path / "notes.csv").read_text() == "mine"


def test_it_overwrites_no_other_page_and_explains_a_bad_place(contest, tmp_path):
    (tmp_path / "index.html").write_text("my site")
    with pytest.raises(UsageError, match="not a report"):
        report(contest, out=tmp_path, videos=0)
    with pytest.raises(KinitroError, match="cannot write"):
        report(contest, out=tmp_path / "index.html" / "inside", videos=0)
    assert (tmp_path / "index.html").read_text() == "my site"


def test_the_record_gives_the_hashes_times_deadlines_and_concurrency(tmp_path):
    times = {"started_at": "2026-03-01T10:00:00Z", "ended_at": "2026-03-01T10:00:07Z"}
    played = {"p": {"a/x": [{"score": 1, "policy_concurrency": 3, **times}, 0]}}
    run = made_up_run(tmp_path, played, action_timeout=0.25)
    html = report(run, csv=True).read_text()
    for fact in (run.plan_sha256, run.results_sha256(), times["ended_at"], "<bdi>p</bdi>: 3"):
        assert fact in html
    assert "0.25 s for an action and 600 s for warm-up" in html
    timed, untimed = rows_of(tmp_path / "report" / "episodes.csv")
    assert {name: timed[name] for name in times} == times
    assert untimed["started_at"] == ""
