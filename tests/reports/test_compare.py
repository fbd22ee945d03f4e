import json

import pytest

from kinitro import report
from kinitro.errors import UsageError
from kinitro.metadata import Metadata
from kinitro.runs.comparison import Comparison, compare
from tests.reports.made_up import SEED, command, made_up_run

OUTAGE = {"fault": "environment", "error": "down"}


def overall(comparison):
    return comparison.matchups[0].rows[-1]


def test_episodes_are_paired_by_id_and_index_across_runs(tmp_path):
    hard, easy = [1] * 20 + [0] * 20, [1] * 40
    old = made_up_run(tmp_path / "old", {"mine": {"a/hard": hard, "a/easy": easy}})
    better = [1] * 28 + [0] * 12
    new = made_up_run(tmp_path / "new", {"mine": {"a/easy": easy, "a/hard": better}})
    [matchup] = json.loads(command("compare", old.folder, new.folder, "--json"))["matchups"]
    assert (matchup["baseline"], matchup["candidate"]) == ("old:mine", "new:mine")
    rows = {row["name"]: row["success"] for row in matchup["rows"]}
    assert (rows["a/hard"]["won"], rows["a/hard"]["lost"]) == (8, 0)
    assert rows["a/hard"]["p_value"] == pytest.approx(2 / 2**8)
    assert rows["a/hard"]["p_adjusted"] == pytest.approx(4 / 2**8)
    assert rows["overall"]["difference"] == pytest.approx(0.1)
    assert rows["overall"]["verdict"] == "better"
    assert overall(compare([new, old])).success.verdict == "worse"


def test_entrants_of_one_run_are_compared(tmp_path):
    run = made_up_run(tmp_path, {name: {"a/x": [1, 0]} for name in "pqr"})

    def pairs(**keywords):
        return [each.baseline + each.candidate for each in compare(run, **keywords).matchups]

    assert pairs() == ["pq", "pr"]
    assert pairs(all_pairs=True) == ["pq", "pr", "qr"]
    assert pairs(entrants=["r", "q"]) == ["rq"]
    with pytest.raises(UsageError, match="only entrant"):
        pairs(entrants=["p"])
    with pytest.raises(UsageError, match="no entrant 'z'"):
        pairs(entrants=["z"])


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ([0] * 5, [1] * 5, "too few episodes to tell"),
        ([0] * 6, [1] * 6, "better"),
        ([1] * 10, [1] * 10, "too few episodes to tell"),
        ([1, 0] * 100, [1, 0] * 100, "about equal"),
    ],
)
def test_it_says_when_episodes_are_too_few(tmp_path, first, second, verdict):
    made_up_run(tmp_path, {"p": {"a/x": first}, "q": {"a/x": second}})
    assert f"q against p: {verdict}." in command("compare", tmp_path)


def test_overall_weighs_families_alike_and_so_does_its_test(tmp_path):
    """Most pairs that differ favour q, but the family that favours p weighs as much as theirs."""
    many = [f"many/{task}" for task in range(10)]
    p = {"few/x": [1] * 20} | dict.fromkeys(many, [0] * 20)
    q = {"few/x": [0] * 20} | dict.fromkeys(many, [1] * 3 + [0] * 17)
    found = overall(compare(made_up_run(tmp_path, {"p": p, "q": q}))).success
    assert found.won > found.lost
    assert found.difference == pytest.approx((0.15 - 1) / 2)
    assert (found.verdict, found.test) == ("worse", "paired mean")


def test_partial_credit_is_compared_too(tmp_path):
    run = made_up_run(tmp_path, {"p": {"a/x": [0.2, 0.3] * 4}, "q": {"a/x": [0.5] * 8}})
    row = overall(compare(run))
    assert (row.success.difference, row.score.difference) == (0, pytest.approx(0.25))
    assert "Mean score. A: p, B: q" in command("compare", tmp_path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("seed", {"seed": SEED + 1}),
        ("ids", {"outcomes": {"q": {"a/x": [1, 1], "a/y": [1, 1]}}}),
        ("episodes", {"outcomes": {"q": {"a/x": [1, 1, 1]}}}),
        ("version", {"family": {"metadata": Metadata(name="Made up", version=2)}}),
        ("version", {"family": {"digest": "e" * 64}}),
        ("image_size", {"family": {"options": {"image_size": 64}}}),
        ("privileged", {"family": {"options": {"privileged": True}}}),
        ("max-steps", {"max_steps": 20}),
        ("deadlines", {"action_timeout": 3}),
        ("deadlines", {"warmup_timeout": 3}),
        ("images", {"images": False}),
    ],
)
def test_different_tests_are_refused_unless_varied(tmp_path, name, change):
    usual = {"outcomes": {"q": {"a/x": [1, 1]}}}
    runs = [made_up_run(tmp_path / "a", **usual), made_up_run(tmp_path / "b", **usual | change)]
    for vary in ([], ["seed" if name == "images" else "images"]):
        with pytest.raises(UsageError, match=f"add --vary {name}$") as refusal:
            compare(runs, vary=vary)
        assert str(SEED) not in str(refusal.value)
    permitted = compare(runs, vary=[name])
    assert list(permitted.varied) == [name]
    assert overall(permitted).pairs == 2
    assert overall(permitted).planned == 2 + (name == "episodes")
    assert permitted.matchups[0].left_out == ["a/y"] * (name == "ids")


def test_a_limit_equal_to_the_default_is_no_difference(tmp_path):
    outcomes = {"q": {"a/x": [1]}}
    runs = [made_up_run(tmp_path / "a", outcomes)]
    runs.append(made_up_run(tmp_path / "b", outcomes, max_steps=500, action_timeout=60))
    assert compare(runs).varied == {}
    with pytest.raises(UsageError, match="Did you mean 'seed'"):
        compare(runs, vary=["sed"])


def test_unscored_pairs_are_counted_and_every_mark_is_shown(tmp_path):
    outcomes = {
        "p": {"a/x": [1, OUTAGE, 1, 1], "b/x": [None] * 4},
        "q\x1b[2J": {"a/x": [{"fault": "policy", "error": "late"}, 1, None, 1], "b/x": [1] * 4},
    }
    family = {"options": {"privileged": True}, "verifiable": False}
    found = compare(made_up_run(tmp_path, outcomes, family=family))
    row = found.matchups[0].rows[0]
    assert (row.planned, row.pairs, row.success.lost) == (4, 2, 1)
    assert overall(found).success is None
    assert found.entrants[0].faults == {"policy": 0, "environment": 1, "platform": 0}
    printed = command("compare", tmp_path)
    for words in (
        "2 of 4",
        "no overall result",
        "INCOMPLETE: p: 5 of its 8",
        "PRIVILEGED",
        "UNVER",
    ):
        assert words in printed
    assert "\x1b" not in printed


def test_a_max_steps_past_the_horizon_changes_nothing(tmp_path):
    runs = [
        made_up_run(tmp_path / str(steps), {"a": {"f/x": [1, 0]}}, max_steps=steps)
        for steps in (None, 9000, 20)
    ]
    assert compare(runs[:2]).varied == {}
    with pytest.raises(UsageError, match=r"horizon \(500 against 20\)"):
        compare(runs[1:])
    assert "at most 500 steps" in report(runs[1], videos=0).read_text()


def test_policy_faults_stand_beside_each_score(tmp_path):
    late = {"fault": "policy", "error": "timed out"}
    outcomes = {"p": {"a/x": [1] * 8, "a/y": [1] * 8}, "q": {"a/x": [late] * 8, "a/y": [0] * 8}}
    rows = compare(made_up_run(tmp_path, outcomes)).matchups[0].rows
    assert [row.candidate_faults for row in rows] == [8, 0, 8, 8]
    printed = command("compare", tmp_path)
    ends = [line.split()[-1] for line in printed.splitlines() if line.strip().startswith("a/")]
    assert ends == ["0/8", "0/0"]
    assert "Policy faults: 8 against 0." in printed


def test_matchups_with_different_ids_keep_their_order_and_are_adjusted_together(tmp_path):
    played = {"p": ["a/x", "b/x"], "q": ["b/x", "a/x"], "r": ["a/x"], "s": ["a/x", "b/x"]}
    runs = [
        made_up_run(tmp_path / name, {name: {each: [int(name != "p")] * 10 for each in ids}})
        for name, ids in played.items()
    ]
    found = compare(runs, vary=["ids"])
    assert [(each.candidate, each.left_out) for each in found.matchups] == [
        ("q", []),
        ("r", ["b/x"]),
        ("s", []),
    ]
    assert found.matchups[1].rows[0].success.p_adjusted == pytest.approx(5 * 2 / 2**10)
    printed = command("compare", *(run.folder for run in runs), "--vary", "ids", "--json")
    assert json.loads(printed) == found.model_dump(mode="json")
    assert Comparison.model_validate_json(printed) == found


def test_many_matchups_are_printed_as_verdicts_that_match_the_full_comparison(tmp_path):
    outcomes = {f"p{n}": {"a/x": [1] * (n * n) + [0] * (36 - n * n)} for n in range(7)}
    run = made_up_run(tmp_path, outcomes)
    matchups = compare(run, all_pairs=True).matchups
    printed = command("compare", tmp_path, "--all-pairs")
    for each in matchups:
        assert (
            f"{each.candidate} against {each.baseline}: {each.rows[-1].score.verdict}." in printed
        )
    rows = [line.split() for line in printed.splitlines() if line.endswith(("0/0/0", "0/0/0  "))]
    assert (rows[0], rows[-1][:3]) == (["p6", "6", "6", "0", "0/0/0"], ["p1", "6", "0"])
