import asyncio
from pathlib import Path

import pytest

from kinitro.host.authoring.golden import measure, read_golden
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
