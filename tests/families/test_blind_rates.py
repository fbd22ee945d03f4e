"""The published blind rates, and the script that measures them."""

import json

import pytest

from kinitro import Run
from kinitro.host.families.catalog import Family
from scripts import blind_rates
from tests.authoring.editing import edited_template
from tests.golden import FOLDERS
from tests.support.commands import ROOT, kinitro

FAMILIES = {name: Family(name, folder) for name, folder in FOLDERS.items() if name != "_template"}
NEEDS_UNITY = "procthor/v0"


@pytest.mark.parametrize("name", FAMILIES)
def test_each_task_has_a_rate_and_the_familys_page_agrees(name):
    family = FAMILIES[name]
    rates, page = family.metadata.baselines.blind, (family.folder / "README.md").read_text()
    assert {f"{name}/{task}" for task in rates} == set(family.env_ids) - {NEEDS_UNITY}
    for task, rate in rates.items():
        policy = f"`{rate.policy}`" if rate.successes else ""
        assert f"| `{task}` | {rate.successes}/{rate.episodes} | {policy} |" in page
        if rate.policy == "random":
            assert rate.rate <= family.metadata.baselines.of(task).random_at_most


def test_env_info_shows_the_rate_or_says_that_there_is_none(tmp_path):
    rate = {"policy": "sweep", "successes": 9, "episodes": 60}
    edited_template(tmp_path, metadata={"baselines": {"blind": {"park": rate}}})
    park, reach = (kinitro("env", "info", f"myenv/{t}", cwd=tmp_path) for t in ("park", "reach"))
    assert "Blind rate: 15% (9/60 by --policy sweep" in park.stdout
    assert "Blind rate: not measured" in reach.stdout


def test_the_script_publishes_a_second_run_of_the_pilots_winner(tmp_path, monkeypatch):
    kept = {"policy": "random", "successes": 1, "episodes": 2}
    facts = {"description": 'Café, {\n "and" }', "baselines": {"blind": {"park": kept}}}
    # The goal is moved straight ahead of the puck, where only this sweep always finds it.
    edits = [
        (
            "self.velocity = np.zeros(2)",
            "self.velocity = np.zeros(2); self.goal[0] = self.position[0]",
        ),
        ("thrust = 4 *", "thrust = -4 *"),
        (
            "    def landmarks(",
            "    def sweep(self): return [Action(continuous={'thrust': [0, 0.3]})]\n"
            "    def landmarks(",
        ),
    ]
    path = edited_template(tmp_path, edits, facts) / "metadata.json"
    expected = json.loads(path.read_text())
    monkeypatch.chdir(tmp_path)
    blind_rates.main(["myenv/reach", "--pilot", "4", "--episodes", "7", "--out", "runs"])
    expected["baselines"]["blind"]["reach"] = {"policy": "sweep", "successes": 7, "episodes": 7}
    assert json.loads(path.read_text()) == expected
    pilot, final = (
        {result.extra.seed for result in Run(f"runs/myenv-sweep-seed-{seed}").results()}
        for seed in (1, 2)
    )
    assert (len(pilot), len(final), pilot & final) == (4, 7, set())


@pytest.mark.proof
@pytest.mark.parametrize(
    "env_id",
    [
        "metaworld/reach-v3",
        "metaworld/door-open-v3",
        "metaworld/soccer-v3",
        "metaworld/pick-place-v3",
        "robomanip/pick-v0",
        "maze/point-v0",
        "procthor/lite-v0",
    ],
)
def test_a_published_rate_is_what_the_script_measures_now(env_id, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    name, _, task = env_id.partition("/")
    published = FAMILIES[name].metadata.baselines.blind[task]
    measured = blind_rates.blind_rates(FAMILIES[name], [env_id], 30, published.episodes, tmp_path)
    assert measured == {task: published}
