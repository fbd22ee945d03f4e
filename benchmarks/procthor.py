"""procthor/lite-v0 at 300x300 through HTTP, and its house generator, in CPU time on one core."""

import base64
import gzip
import importlib
import itertools
import json
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.harness import ScriptedPolicy, Worker, cost_through_http, report, served

ENV_ID = "procthor/lite-v0"
_EPISODES, _HOUSES, _COPIES, _LARGE_RESETS = 30, 100, 20, 6
_ON_THE_TABLE = ("Apple_1", "Mug_1", "Laptop_1", "Bowl_1", "Book_1", "Egg_1")
Json = dict[str, Any]


def generated() -> tuple[list[Json], list[float]]:
    """Houses, and the CPU seconds that each took."""
    sys.path.insert(0, str(Path(__file__).parent.parent / "environments/procthor"))
    generate = importlib.import_module("generator").generate
    generate(np.random.default_rng(_HOUSES))  # Reads the database.
    houses, seconds = [], []
    for seed in range(_HOUSES):
        began = time.process_time()
        house = generate(np.random.default_rng(seed))
        seconds.append(time.process_time() - began)
        houses.append(house.document())
    return houses, seconds


def block_of_rooms(side: int) -> Json:
    """`side` by `side` rooms of 4 m, with nine objects in each and a door to each neighbour."""
    house: Json = {"metadata": {"schema": "1.0.0"}, "rooms": [], "walls": [], "doors": []}
    objects, numbers = [], itertools.count()

    def item(asset: str, x: float, y: float, z: float) -> Json:
        place = {"position": {"x": x, "y": y, "z": z}, "rotation": {"x": 0, "y": 0, "z": 0}}
        return {"id": str(next(numbers)), "assetId": asset, **place}

    for x, z in itertools.product(range(0, 4 * side, 4), repeat=2):
        room, corners = f"{x},{z}", [(x, z), (x, z + 4), (x + 4, z + 4), (x + 4, z)]
        floor = [{"x": east, "y": 0, "z": north} for east, north in corners]
        house["rooms"].append({"id": room, "floorPolygon": floor})
        for number, ends in enumerate(itertools.pairwise([*floor, floor[0]])):
            polygon = [end | {"y": y} for y in (0, 3) for end in ends]
            house["walls"].append({"id": f"{room}/{number}", "roomId": room, "polygon": polygon})
        door = {"assetId": "Doorframe_1", "holePolygon": [{"x": 0.5, "y": 0}, {"x": 1.5, "y": 2}]}
        for own, other in (f"{room}/0", f"{x - 4},{z}/2"), (f"{room}/3", f"{x},{z - 4}/1"):
            if "-" not in other:
                house["doors"].append(door | {"id": own, "wall0": own, "wall1": other})
        small = [item(a, x + 1.5 + 0.15 * n, 0.85, z + 2.4) for n, a in enumerate(_ON_THE_TABLE)]
        objects += [
            item("Dining_Table_16_1", x + 2, 0.4, z + 2.4) | {"children": small},
            item("Floor_Lamp_5", x + 0.4, 0.9, z + 3.6),
            item("Fridge_1", x + 1.6, 0.9, z + 0.5),
        ]
    return house | {"objects": objects}


def _attached(houses: list[Json]) -> Json:
    packed = gzip.compress("\n".join(map(json.dumps, houses)).encode(), 1)
    return {"houses": {"name": "houses.jsonl.gz", "data": base64.b64encode(packed).decode()}}


def _reset_seconds(worker: Worker, policy: ScriptedPolicy, seed: int, options: Json) -> float:
    began = worker.cpu_seconds()
    call = {"env_id": ENV_ID, "base_url": policy.url, "max_timesteps": 1, "action_timeout": 30}
    worker.evaluate(task_id=seed, options=options, **call)
    return worker.cpu_seconds() - began


def _report_slowest(work: str, seconds: list[float], at_most: float) -> None:
    note = f"mean {fmean(seconds) * 1e3:.0f} ms of {len(seconds)}"
    report(f"{work}, slowest", max(seconds) * 1e3, "ms", at_most=at_most, note=note)


def main() -> None:
    houses, seconds = generated()
    _report_slowest("procthor, making a house", seconds, at_most=200)
    policy = ScriptedPolicy()
    with served("procthor", "--slots", "1") as worker:
        played = (
            worker.evaluate(task_id=seed, env_id=ENV_ID, policy="expert", record=True)
            for seed in range(_EPISODES)
        )
        scripts = [result["extra"]["actions"] for result in played]
        for name, depth, at_least in ("RGB and depth", True, 0), ("RGB", False, 100):
            cost = cost_through_http(worker, policy, ENV_ID, scripts, options={"depth": depth})
            report(f"procthor, {name}, steps with resets", 1 / cost, "/s", at_least=at_least)
        resets = [_reset_seconds(worker, policy, seed, {}) for seed in range(_HOUSES)]
        _report_slowest("procthor, a reset and its first frame", resets, at_most=500)
        for side in 4, 8:
            options = _attached([block_of_rooms(side)])
            _reset_seconds(worker, policy, 0, options)  # Reads the house.
            mean = fmean(_reset_seconds(worker, policy, n, options) for n in range(_LARGE_RESETS))
            report(f"procthor, the same with {side**2} rooms", mean, "s")
        reading = _reset_seconds(worker, policy, 0, _attached(houses * _COPIES))
        report(f"procthor, reading {_HOUSES * _COPIES:,} houses", reading, "s")


if __name__ == "__main__":
    main()
