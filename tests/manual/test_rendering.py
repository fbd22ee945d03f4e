"""docs/rendering.md, as a reader follows it."""

import pytest
from PIL import Image

from kinitro.render.fast.native import library
from tests.support.commands import ROOT
from tests.support.manual import blocks, executed, follow

PAGE = "docs/rendering.md"


def test_the_example_draws_a_ball():
    (example,) = (block.text for block in blocks(PAGE) if block.language == "python")
    rgb = executed(example)["frame"].rgb
    assert rgb[42, 42].all()
    assert not rgb[0, 0].any()


def test_compiling_leaves_kernels_for_every_cpu():
    follow(PAGE, ROOT, heading="Kernels")
    assert all(library.object_path(library.CACHE, target).exists() for target in library.TARGETS)


@pytest.mark.proof
def test_the_fidelity_sweep_saves_its_worst_frame(tmp_path):
    sample = {"/tmp/worst": f"{tmp_path} --tasks reach-v3 --sizes 84 --moments 1"}
    assert "| 84 | 7 |" in follow(PAGE, ROOT, heading="Fidelity", replacing=sample)
    with Image.open(tmp_path / "84.png") as picture:
        assert picture.size == (3 * 84, 84)


def rows(text):
    """The first cell of each table row that ends in a ratio."""
    return {line.split("|")[1] for line in text.splitlines() if line.endswith("x |")}


@pytest.mark.proof
def test_the_cost_benchmark_prints_the_pages_table():
    sample = {"render_frames": "render_frames --tasks reach-v3"}
    documented = rows((ROOT / PAGE).read_text())
    assert documented
    assert documented <= rows(follow(PAGE, ROOT, heading="Cost", replacing=sample))


@pytest.mark.proof
def test_the_largest_pictures_are_played():
    assert follow(PAGE, ROOT, heading="Memory").count("s a step") == 3
