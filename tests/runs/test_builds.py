"""Which differences between two installations of a family keep their runs apart."""

import pytest

import kinitro
from kinitro.errors import UsageError
from kinitro.results import SERVER_PACKAGES
from tests.reports.made_up import made_up_run
from tests.support.commands import ROOT


def run_with(folder, **packages):
    machine = {"architecture": "x86_64", "python": "3.11", "libc": "", "packages": packages}
    return made_up_run(folder, {"p": {"arm/a": [1, 0]}}, family={"machine": machine})


def test_a_package_that_an_image_leaves_out_stops_neither_a_resume_nor_a_comparison(tmp_path):
    whole = run_with(tmp_path / "whole", numpy="2.4", matplotlib="3.9")
    assert run_with(whole.folder, numpy="2.4").complete
    lean = run_with(tmp_path / "lean", numpy="2.4")
    assert kinitro.compare([whole.folder, lean.folder]).matchups


def test_another_version_of_a_package_stops_both(tmp_path):
    old = run_with(tmp_path / "old", numpy="2.3")
    with pytest.raises(UsageError, match=r"package numpy was 2\.3"):
        run_with(old.folder, numpy="2.4")
    with pytest.raises(UsageError, match="package numpy"):
        kinitro.compare([old.folder, run_with(tmp_path / "new", numpy="2.4").folder])


def test_the_packages_of_the_workers_server_stop_neither(tmp_path):
    old = run_with(tmp_path / "old", numpy="2.4", fastapi="0.1", uvicorn="0.1")
    newer = {"numpy": "2.4", "fastapi": "0.2", "uvicorn": "0.2"}
    assert run_with(old.folder, **newer).complete
    assert kinitro.compare([old, run_with(tmp_path / "new", **newer)]).varied == {}


def test_the_template_pins_nothing_but_numpy_and_the_workers_server():
    pins = (ROOT / "_template/requirements.txt").read_text().split()
    assert {pin.partition("==")[0] for pin in pins} - SERVER_PACKAGES == {"numpy"}


def test_another_renderer_version_stops_a_comparison(tmp_path):
    runs = [
        made_up_run(tmp_path / f"{n}", {"p": {"a/x": [1]}}, family={"behaviour": {"renderer": n}})
        for n in (1, 2)
    ]
    with pytest.raises(UsageError, match=r"renderer version \(1 against 2\)"):
        kinitro.compare(runs)
