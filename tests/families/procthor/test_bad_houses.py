"""A house file either plays or is refused by name, however it is damaged."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import event
from hypothesis import strategies as st

from kinitro.errors import UsageError
from tests.families.mutations import damaged, fuzzed, spliced
from tests.families.procthor.family import HOUSES, item, lite, modules, two_rooms
from tests.support.families import start

LAMP = item("lamp", "Floor_Lamp_5", 7, 3)
BOWL = item("bowl", "Bowl_1", 2, 2, 0.9, children=[item("egg", "Egg_1", 2, 2, 0.92)])
SMALL = two_rooms([LAMP, item("counter", "Countertop_L_8x8", 2, 2, children=[BOWL])])
LINE = json.dumps(SMALL).encode() + b"\n"
ASSETS = st.sampled_from([kind[0].id for kind in modules.assets.by_type().values()])


def generated(seed):
    return modules.generator.generate(np.random.default_rng(seed)).document()


SOUND = [SMALL, generated(11), *(json.loads(p.read_text()) for p in sorted(HOUSES.glob("2room*")))]


def plays_or_is_refused(name, content):
    Path(name).write_bytes(content)
    try:
        env = lite(houses=name, image_size=16)
    except UsageError as refusal:
        assert name in str(refusal)
        event("refused")
        return
    episode, rng = start(env, 1, images=True), np.random.default_rng(0)
    for action in episode.expert(), *(env.spec.action.sample(rng) for _ in range(3)):
        episode.step(action)
    assert episode.observe().rgb["ego"].shape == (16, 16, 3)


@fuzzed(40, 2000, house=damaged(st.sampled_from(SOUND), ASSETS))
def test_a_damaged_house_plays_or_is_refused(house):
    plays_or_is_refused("house.json", json.dumps(house).encode())


@fuzzed(30, 1000, content=spliced(st.sampled_from([LINE * 2, gzip.compress(LINE, mtime=0)])))
def test_a_damaged_file_plays_or_is_refused(content):
    plays_or_is_refused("set.jsonl.gz" if content.startswith(b"\x1f") else "set.jsonl", content)


def stack(height):
    return [item(f"bowl{height}", "Bowl_1", 7, 2, children=stack(height - 1))] if height else []


def many(count, asset):
    return [item(str(number), asset, 7, 2) for number in range(count)]


ROOM, DOOR = SMALL["rooms"][0], SMALL["doors"][0]


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"objects": stack(17)}, "nested more than 16 deep"),
        ({"objects": stack(300)}, "nested more than 16 deep"),
        ({"objects": [LAMP | {"children": [0] * 2000}]}, "more than 2000 objects"),
        ({"objects": many(520, "Fridge_1")}, "more than 8,192 shapes"),
        ({"doors": [DOOR] * 2000}, "more than 8,192 shapes"),
        ({"walls": SMALL["walls"] * 251}, "walls: List should have at most 2000 items"),
        ({"windows": [{}] * 500_000}, "windows.0.id: Field required"),
        ({"rooms": [ROOM] * 251}, "more than 1000 corners"),
        ({"rooms": [ROOM] * 2}, "two rooms have the same id"),
        ({"windows": [DOOR | {"holePolygon": DOOR["holePolygon"][:1] * 2}]}, "has no height"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_house_past_a_limit_is_refused(tmp_path, parts, reason):
    (tmp_path / "house.json").write_text(json.dumps(SMALL | parts))
    with pytest.raises(UsageError, match=f"house.json: .*{reason}"):
        lite(houses=tmp_path / "house.json")


def test_the_limit_of_shapes_is_the_renderers():
    from kinitro.render.fast.parts import MAX_PARTS

    assert modules.shell.MAX_SHAPES == MAX_PARTS
