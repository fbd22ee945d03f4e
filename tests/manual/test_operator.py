"""The README and the operator's pages, followed as they are written."""

import csv

import pytest

from kinitro import Run
from tests.support.commands import free_port, printed_url, running
from tests.support.manual import follow


def test_the_examples_of_running_work(tmp_path):
    printed = follow("docs/running.md", tmp_path)
    assert "16 of 16 episodes verified" in printed
    assert "1.0 [1.0, 1.0]" in printed


@pytest.mark.proof
def test_the_examples_of_the_readme_work(tmp_path, docker_engine):
    assert "4 of 4 episodes verified" in follow(
        "README.md", tmp_path, replacing={"8001": str(free_port())}
    )
    assert (tmp_path / "first/report/index.html").is_file()
    [run] = map(Run, tmp_path.glob("runs/*"))
    assert run.scored == 8
    assert docker_engine.images.get(run.plan.families["metaworld"].image)


@pytest.mark.proof
def test_the_example_of_images_works(tmp_path, docker_engine):
    built = follow("docs/images.md", tmp_path).split()[0]
    [run] = map(Run, tmp_path.glob("runs/*"))
    assert run.complete
    assert run.plan.families["metaworld"].image == docker_engine.images.get(built).id


@pytest.mark.proof
def test_the_examples_of_reports_work(tmp_path):
    assert "new against old: better" in follow("docs/reports.md", tmp_path)
    assert len(list(tmp_path.glob("duel/videos/*reach-v3-3.mp4"))) == 1
    assert len(list(tmp_path.glob("duel/report/videos/*.mp4"))) == 4
    assert (tmp_path / "duel/report/summary.csv").is_file()


@pytest.mark.proof
def test_a_competition_is_held_from_its_announcement_to_a_dispute(tmp_path):
    page = "docs/competition.md"
    follow(page, tmp_path, heading="Announce")
    rehearsal = Run(tmp_path / "rehearsal")
    seed, announced = str(rehearsal.plan.seed), (tmp_path / "announcement/index.html").read_text()
    assert rehearsal.commitment in announced
    assert seed not in announced

    with running("miner", "mock", "--port", 0) as mock:
        urls = {"http://127.0.0.1:8001": printed_url(mock), ":8002": f":{free_port()}"}
        urls["--max-downtime 120"] = "--max-downtime 1"
        follow(page, tmp_path, heading="Play", replacing=urls)

    printed = follow(page, tmp_path, heading="Publish", replacing={"SEED": seed})
    assert printed.endswith(f"{rehearsal.commitment}  -\n")
    assert seed in (tmp_path / "results/index.html").read_text()
    rows = csv.DictReader((tmp_path / "results/episodes.csv").read_text().splitlines())
    assert [row["fault"] for row in rows if row["entrant"] == "bob"] == ["policy"] * 4

    final = Run(tmp_path / "final")
    assert all(
        final.plan.families["robomanip"].metadata.baselines.blind[task].successes == 0
        for task in ("place-v0", "stack-v0")
    )
    hashes = {"PLAN_HASH": final.plan_sha256, "RESULTS_HASH": final.results_sha256()}
    printed = follow(page, tmp_path, heading="Settle a dispute", replacing=hashes)
    assert "4 of 4 episodes verified" in printed
    assert (tmp_path / "disputed.mp4").is_file()
