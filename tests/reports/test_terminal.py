"""What a narrow terminal or a log is shown."""

import pytest

from kinitro.cli import summary_view, terminal
from tests.reports.made_up import command, made_up_run


@pytest.mark.parametrize("width", [45, 60, 80, 100])
def test_no_name_or_figure_is_cut_in_a_narrow_terminal(tmp_path, capsys, monkeypatch, width):
    played = {"f/button-press-topdown-wall-v3": [1, 0.5, 0] * 4, "f/reach-v3": [1] * 11 + [None]}
    run = made_up_run(tmp_path, {"a": played, "b": played})
    monkeypatch.setattr(terminal.output, "_width", width)
    summary_view.print_table(run)
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= width
    for whole in ("f/reach-v3", "11/11 (1 unscored)", "73.9% - 100.0%", "0.251 - 0.749", "0/0/0"):
        assert whole in printed
    compared = command("compare", tmp_path)
    assert "\N{HORIZONTAL ELLIPSIS}" not in printed + compared
    assert "f/reach-v3" in compared


def test_faults_that_are_not_listed_are_mentioned(tmp_path, capsys):
    broken = {name: {"f/x": [{"fault": "policy", "error": "late"}]} for name in "abcdef"}
    summary_view.print_errors(made_up_run(tmp_path, broken))
    assert capsys.readouterr().err.splitlines()[5].startswith("There were other faults")


def test_a_log_is_told_of_progress_now_and_then(capsys, monkeypatch):
    with terminal.progress_bar() as bar:
        counter = bar.add_task("episodes", total=3)
        for seconds in (0, 3600):
            monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LINES", seconds)
            bar.advance(counter)
    assert capsys.readouterr().err.strip() == "episodes: 1/3"
