import json

import numpy as np
import pytest

import kinitro
from kinitro.cli import summary_view
from kinitro.metadata import Baselines, BlindRate, Metadata
from kinitro.runs.statistics import Sample, interval
from tests.reports.made_up import made_up_run


def found(route, score=1):
    return {"score": score, "metrics": {"route_key": route, "note": "x", "size_key": 3}}


def test_distinct_keys_are_counted_among_successes(tmp_path):
    finder = {
        "maze/a": [found("n"), found("n"), found("w", score=0), found(None)],
        "maze/b": [found("n"), found("s"), found("e"), 0],
        "arm/a": [1] * 4,
    }
    run = made_up_run(tmp_path, {"finder": finder, "lost": dict.fromkeys(finder, [0] * 4)})
    counts = {(row.entrant, row.name): row.distinct for row in run.summary()}
    for name, count in {"maze/a": 1, "maze/b": 3, "maze": 3, "overall": 3}.items():
        assert counts["finder", name] == {"route_key": count}
        assert counts["lost", name] == {"route_key": 0}
    assert counts["finder", "arm"] == {}


def test_a_declared_metrics_mean_counts_a_policy_fault_as_zero(tmp_path, capsys):
    episodes = [
        {"score": 1, "metrics": {"spl": 0.9}},
        {"score": 1, "metrics": {"spl": 0.6}},
        {"fault": "policy", "metrics": {"spl": 1.0}},
        {"fault": "environment"},
    ]
    family = {"metadata": Metadata(name="Houses", summary_metrics=["spl"])}
    run = made_up_run(tmp_path, {"p": {"house/a": episodes}}, family=family)
    assert [row.means for row in run.summary()] == [{"spl": 0.5}] * 3
    summary_view.print_table(run)
    assert " 0.5 " in capsys.readouterr().out


def test_the_table_shows_the_routes_of_a_real_run(runtime, tmp_path, capsys):
    run = kinitro.evaluate("easel/riddle", "expert", seed=1, runtime=runtime, out=tmp_path)
    summary_view.print_table(run)
    printed = capsys.readouterr().out
    [row] = [line.split() for line in printed.splitlines() if "easel/riddle" in line]
    assert "route_key" in printed
    assert (row[1], row[-2]) == ("10/10", "2")


def test_overall_is_the_mean_of_the_family_means(tmp_path):
    outcomes = {"a/x": [1] * 10, "a/y": [1] * 8 + [0] * 2, "b/x": [1] + [0.5] * 9}
    rows = {row.name: row for row in made_up_run(tmp_path, {"p": outcomes}).summary()}
    assert rows["overall"].success_rate == pytest.approx((0.9 + 0.1) / 2)
    assert rows["overall"].mean_score == pytest.approx((0.9 + 0.55) / 2)
    assert rows["a/y"].success_interval == pytest.approx((0.461, 0.970), abs=2e-3)
    low, high = rows["overall"].score_interval
    assert 0.55 < low < rows["overall"].mean_score < high < 0.85


def test_with_one_family_the_overall_row_is_the_familys(tmp_path):
    run = made_up_run(tmp_path, {"p": {"a/x": [1, 0.3, 0, 1], "a/y": [0.9, 1, 1, 1]}})
    family, overall = (row.model_dump(exclude={"level", "name"}) for row in run.summary()[-2:])
    assert family == overall


def test_a_scores_interval_rests_on_its_whole_spread(tmp_path):
    scores = [0.001 * number for number in range(1, 900, 3)]
    run = made_up_run(tmp_path, {"p": {"a/x": scores}})
    expected = interval([Sample(len(scores), np.mean(scores), np.var(scores))])
    assert run.summary()[0].score_interval == pytest.approx(expected, abs=1e-9)


def test_no_count_stands_beside_a_mean_of_families(tmp_path, capsys):
    outcomes = {"a/x": [0] * 4, "a/y": [0] * 4, "a/z": [0] * 4, "b/x": [1] * 4}
    summary_view.print_table(made_up_run(tmp_path, {"p": outcomes}))
    printed = capsys.readouterr().out
    [overall] = [line.split() for line in printed.splitlines() if "overall" in line]
    assert overall[:5] == ["overall", "mean", "of", "2", "50.0%"]
    assert "Each family weighs the same" in printed


def with_blind(**successes):
    rates = {
        task: BlindRate(policy="blind", successes=n, episodes=20) for task, n in successes.items()
    }
    return {
        "metadata": Metadata(name="Made up", tasks=["x", "y"], baselines=Baselines(blind=rates))
    }


def test_blind_rates_are_averaged_as_the_scores_are(tmp_path, capsys):
    outcomes = {"p": {"a/x": [1] * 4, "a/y": [1] * 4, "b/x": [1] * 4}}
    run = made_up_run(tmp_path, outcomes, family=with_blind(x=20, y=4), max_steps=9000)
    summary_view.print_json(run)
    rates = {
        row["name"]: row["blind_rate"] for row in json.loads(capsys.readouterr().out)["summary"]
    }
    assert rates == pytest.approx(
        {"a/x": 1, "a/y": 0.2, "a": 0.6, "b/x": 1, "b": 1, "overall": 0.8}
    )
    summary_view.print_table(run)
    printed = capsys.readouterr().out
    assert [line.split()[-2] for line in printed.splitlines() if "a/y" in line] == ["20.0%"]
    assert "observe nothing" in printed
    assert "blind 80.0%" in kinitro.report(run).read_text()


def test_a_blind_rate_is_not_made_up_for_a_row_with_an_id_that_has_none(tmp_path):
    run = made_up_run(tmp_path, {"p": {"a/x": [1], "a/y": [1]}}, family=with_blind(x=10))
    assert [row.blind_rate for row in run.summary()] == [0.5, None, None, None]


def test_a_blind_rate_is_left_out_under_a_shorter_horizon(tmp_path, capsys):
    run = made_up_run(tmp_path, {"p": {"a/x": [1]}}, family=with_blind(x=10), max_steps=65)
    assert {row.blind_rate for row in run.summary()} == {None}
    summary_view.print_table(run)
    for shown in (capsys.readouterr().out, kinitro.report(run).read_text()):
        assert "measured with 500 steps and not 65" in shown


@pytest.mark.parametrize(
    ("defaults", "rate"), [(["randomize"], 0.5), (["image_size"], None), ([], None)]
)
def test_a_blind_rate_is_left_out_under_an_option_that_may_change_the_task(
    tmp_path, capsys, defaults, rate
):
    options = {"options": {"randomize": True, "image_size": 64}, "default_options": defaults}
    run = made_up_run(tmp_path, {"p": {"a/x": [1]}}, family=with_blind(x=10) | options)
    assert {row.blind_rate for row in run.summary()} == {rate}
    summary_view.print_table(run)
    assert ("with the default for randomize." in capsys.readouterr().out) == (rate is None)


def test_retried_episodes_are_counted_and_named(tmp_path, capsys):
    outcomes = {"p": {"a/x": [{"score": 1, "fault_retries": 2}, 1]}, "q": {"a/x": [1, 1]}}
    run = made_up_run(tmp_path, outcomes)
    assert [row.retried for row in run.summary()] == [1, 1, 1, 0, 0, 0]
    summary_view.print_table(run)
    [line] = [line for line in capsys.readouterr().out.splitlines() if "RETRIED" in line]
    assert "1 episode of p " in line
    assert ">retried faults<" in kinitro.report(run).read_text()
