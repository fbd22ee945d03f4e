"""The family's modules, loaded once, and what its tests share."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from kinitro.rl_interface import Action
from tests.support.commands import ROOT
from tests.support.families import load_family, start

FOLDER = ROOT / "environments/procthor"
HOUSES, RECORDINGS = (ROOT.parent / "shared/data" / name for name in ("houses", "thor-events"))
needs_samples = pytest.mark.skipif(not HOUSES.is_dir(), reason="../shared is absent")
VERBS = ("pickup", "place", "open", "close", "toggle_on", "toggle_off")

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(FOLDER)
    importlib.import_module("env")
    modules = SimpleNamespace(**{path.stem: sys.modules[path.stem] for path in FOLDER.glob("*.py")})
    load_family(FOLDER)  # It takes the modules back out of `sys.modules`.


def lite(**options):
    return modules.env.Household("lite-v0", modules.world.HouseOptions(**options))


def stand_in_for_unity(folder):
    """The variables under which procthor/v0 runs on the stand-in."""
    executable, script = folder / "unity", ROOT / "tests/families/procthor/stand_in.py"
    executable.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{script}" "$@"\n')
    executable.chmod(0o755)
    names = {"KINITRO_UNITY": executable, "STAND_IN": folder, "HOME": folder, "DISPLAY": ":99"}
    return {name: str(value) for name, value in names.items()}


def play(env, seed, policy="expert"):
    episode, rng, actions = start(env, seed), np.random.default_rng(seed), env.spec.action
    choose = {
        "expert": episode.expert,
        "idle": actions.idle,
        "random": lambda: env.random_action(rng),
    }
    while not episode.finished:
        episode.step(choose[policy]())
    return episode


def act(verb="none", aim=(0.5, 0.5), base_vel=(0, 0, 0), look=0):
    return Action(
        continuous={"base_vel": list(base_vel), "look": [look], "aim": list(aim)},
        discrete={"interact": ("none", *VERBS).index(verb)},
    )


def item(name, asset, x, z, bottom=0.0, yaw=0, children=()):
    """An entry of `objects`, in the house's own frame. At a yaw of 0 it faces +z."""
    height = modules.assets.by_id()[asset].size[2]
    return {
        "id": name,
        "assetId": asset,
        "position": {"x": x, "y": bottom + height / 2, "z": z},
        "rotation": {"x": 0, "y": yaw, "z": 0},
        "children": list(children),
    }


def two_rooms(objects, openness=1):
    """Each is 4 m square. The wall between them is at x = 4, with a door from z = 0.5 to 1.5."""
    rooms, walls = [], []
    for name, west in ("west", 0), ("east", 4):
        corners = [(west, 0), (west, 4), (west + 4, 4), (west + 4, 0)]
        rooms.append({"id": name, "floorPolygon": [{"x": x, "y": 0, "z": z} for x, z in corners]})
        for side in range(4):
            ends = corners[side], corners[(side + 1) % 4]
            polygon = [{"x": x, "y": y, "z": z} for y in (0, 3) for x, z in ends]
            walls.append({"id": f"{name}{side}", "roomId": name, "polygon": polygon})
    door = {
        "id": "door",
        "assetId": "Doorway_1",
        "wall0": "east0",
        "wall1": "west2",
        "openness": openness,
        "holePolygon": [{"x": 0.5, "y": 0, "z": 0}, {"x": 1.5, "y": 2.1, "z": 0}],
    }
    metadata = {"schema": "1.0.0"}
    return {
        "metadata": metadata,
        "rooms": rooms,
        "walls": walls,
        "doors": [door],
        "objects": objects,
    }
