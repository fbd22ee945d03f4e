import asyncio
import json
from pathlib import Path

import numpy as np
import pytest

from kinitro.errors import KinitroError
from kinitro.host.authoring.golden import measure, read_golden
from kinitro.host.families.golden import same_image
from kinitro.worker.checks.fingerprint import sketch
from tests.golden import FOLDERS
from tests.support.commands import copy_family


def golden(family):
    """A built-in family keeps its own. A copy of the template must not start with one."""
    if family == "_template":
        return read_golden(Path(__file__).with_name("_template.json"))
    return read_golden(FOLDERS[family] / "golden.json")


@pytest.mark.parametrize("family", FOLDERS)
def test_behaviour_changes_only_with_the_version(family):
    now = asyncio.run(measure(str(FOLDERS[family])))
    now.hold_to(golden(family))
    assert not golden(family).unsketched
    if now.skipped:
        pytest.skip(f"the other {len(now.played.ids)} ids match, but not loaded: {now.skipped}")


def test_small_changes_of_physics_pictures_and_words_are_noticed(tmp_path):
    folder = copy_family(FOLDERS["_template"], tmp_path)
    source = (folder / "env.py").read_text()
    for old, new in [
        ("= 1.0, 0.05", "= 1.0001, 0.05"),
        ("(200, 190", "(190, 190"),
        ("Touch", "Tap"),
    ]:
        assert old in source
        source = source.replace(old, new)
    (folder / "env.py").write_text(source)
    moved = "\n".join(asyncio.run(measure(str(folder))).changes(golden("_template")))
    for part in ("reach, episode 1: state", "park, episode 2: reward", "pictures", "observation"):
        assert part in moved
    assert "matrices" not in moved


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("(40, 170, 80)", "(200, 190, 170)", {"reach", "park"}),
        ("(self.goal, GOAL)", "(self.goal + 0.04 * (self.task == 'park'), GOAL)", {"park"}),
        ("PUCK):", "GOAL if self.path_length else PUCK):", {"reach", "park"}),
    ],
    ids=["it vanishes", "it moves in the second id", "it changes colour after the start"],
)
def test_a_small_object_is_noticed(tmp_path, old, new, changed):
    folder = copy_family(FOLDERS["_template"], tmp_path)
    (folder / "env.py").write_text((folder / "env.py").read_text().replace(old, new))
    moved = asyncio.run(measure(str(folder))).changes(golden("_template"))
    assert {line.split("/")[1].split(",")[0] for line in moved if "image of" in line} == changed


@pytest.mark.parametrize("side", [64, 84, 256])
def test_a_sketch_tells_a_small_object_from_rounding(side):
    rng = np.random.default_rng(side)
    width = max(4, side // 32)
    for _ in range(10):
        empty = np.full((side, side, 3), rng.integers(20, 235, 3))
        for top, left, tall, wide in rng.integers(0, side // 2, (5, 4)):
            empty[top : top + tall, left : left + wide] = rng.integers(20, 235, 3)
        row, column = rng.integers(0, side - 2 * width, 2)
        scene, recoloured, moved = empty.copy(), empty.copy(), empty.copy()
        scene[row : row + width, column : column + width] = 250, 5, 5
        recoloured[row : row + width, column : column + width] = 250, 65, 5
        moved[row + width : row + 2 * width, column : column + width] = 250, 5, 5
        assert not any(same_image(sketch(scene), sketch(x)) for x in (empty, recoloured, moved))

        rounded = scene + rng.choice([-1, 0, 1], scene.shape, p=[0.05, 0.9, 0.05])
        rounded[row, column] = empty[row, column]
        assert same_image(sketch(scene), sketch(rounded))


def test_a_file_with_a_damaged_sketch_is_refused(tmp_path):
    episodes = [{"images": {"front at step 0": "none"}}, {}]
    (file := tmp_path / "golden.json").write_text(
        json.dumps({"version": 1, "ids": {"a/b": episodes}})
    )
    with pytest.raises(KinitroError, match=r"golden.json: ids.a/b"):
        read_golden(file)


def test_depth_is_sketched_too(tmp_path):
    folder = copy_family(FOLDERS["_template"], tmp_path)
    source = (folder / "env.py").read_text().replace("size, 3))}", "size, 3), depth=True)}")
    line = 'observation.rgb["front"] = picture'
    played = []
    for far in ("np.inf", "1.5"):
        depth = f"np.where(picture[..., 1] == GOAL[1], {far}, 1).astype(np.float32)"
        edited = source.replace(line, f'{line}; observation.depth["front"] = {depth}')
        (folder / "env.py").write_text(edited)
        played.append(asyncio.run(measure(str(folder))))
    moved = played[1].changes(played[0].played)
    assert moved
    assert all("the image of front depth at step" in each for each in moved)
