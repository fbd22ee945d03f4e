"""Draws a task that can be done in a house, with its starting states and the shortest way."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import assets
import numpy as np
from agent import EYE_HEIGHT, REACH, Pose, Verb
from floor import Floor, Route
from house import Array
from rules import Fact, Task, answers_to
from scene import Scene
from things import Thing

MIN_DISTANCE = 1.0
_START_PITCH = -np.pi / 6
_ODDS_OPEN, _ODDS_ON = 0.3, 0.4
_AIM_PARTS, _AIM_SPACING, _AIM_INSET = 2, 0.8, 0.03
_ABILITY: dict[Verb, str] = {
    "pickup": "pickupable",
    "place": "pickupable",
    "open": "openable",
    "close": "openable",
    "toggle_on": "toggleable",
    "toggle_off": "toggleable",
}


class Target(NamedTuple):
    thing: Thing
    point: Array


class Leg(NamedTuple):
    """A walk that ends in an interaction."""

    verb: Verb
    route: Route
    targets: dict[int, Target]
    """What can be reached, by the cell that it can be reached from."""


@dataclass(frozen=True)
class Setup:
    task: Task
    prompt: str
    start: Pose
    legs: list[Leg]
    stops: list[int]
    """The cell at which each leg ends, on the shortest way."""
    shortest_path: float


def facts_of(things: Sequence[Thing], held: Thing | None = None) -> list[Fact]:
    return [
        Fact(
            thing.asset.type,
            thing is held,
            thing.is_open if thing.asset.openable else None,
            thing.is_on if thing.asset.toggleable else None,
            tuple(host.asset.type for host in thing.hosts()),
        )
        for thing in things
    ]


def setups(scene: Scene, verbs: Sequence[Verb], rng: np.random.Generator) -> Iterator[Setup]:
    """Every possible task, in a random order. Each leaves the scene in its starting state."""
    drawn = rng.random((len(scene.things), 2)) < (_ODDS_OPEN, _ODDS_ON)
    floor: Floor | None = None
    shown: dict[Thing, tuple[bool, bool]] = {}
    out_of_reach: set[object] = set()
    for verb in (verbs[index] for index in rng.permutation(len(verbs))):
        tasks = _conceivable(scene.things, verb)
        for task in (tasks[index] for index in rng.permutation(len(tasks))):
            for thing, (is_open, is_on) in zip(scene.things, drawn.tolist(), strict=True):
                _set_state(thing, task, is_open, is_on)
            subjects = _matching(scene.things, task.subject)
            if task.is_done(facts_of(subjects)):
                continue
            for thing in scene.things:
                state = thing.is_open, thing.is_on
                if (thing.asset.openable or thing.asset.toggleable) and shown.get(thing) != state:
                    scene.show(thing)
                    shown[thing] = state
            # One subject is in many tasks, of which most leave the house in the same state.
            if (search := (task.subject, *shown.values())) in out_of_reach:
                continue
            obstacles = scene.obstacles()
            if floor is None or not np.array_equal(obstacles, floor.obstacles):
                floor = Floor(scene.shell.ground, obstacles)
            if not (targets := _targets(scene, floor, subjects)):
                out_of_reach.add(search)
            elif legs := _legs(scene, floor, task, targets):
                yield _setup(task, legs, rng)


def _matching(things: Sequence[Thing], named: str) -> list[Thing]:
    return [thing for thing in things if answers_to(thing.asset.type, named)]


def _conceivable(things: Sequence[Thing], verb: Verb) -> list[Task]:
    """A type is named only if every object that answers to the name would do."""

    def types_that_are(ability: str) -> list[str]:
        return [
            kind
            for kind in sorted({thing.asset.type for thing in things})
            if all(getattr(thing.asset, ability) for thing in _matching(things, kind))
        ]

    subjects = types_that_are(_ABILITY[verb])
    if verb != "place":
        return [Task(verb, subject) for subject in subjects]
    furniture = set(types_that_are("receptacle")) - set(subjects)
    return [
        Task(verb, subject, destination)
        for destination in sorted(furniture)
        for subject in assets.usually_on(destination)
        if subject in subjects
    ]


def _set_state(thing: Thing, task: Task, is_open: bool, is_on: bool) -> None:
    kind = thing.asset.type
    if answers_to(kind, task.subject) and task.verb in ("open", "close"):
        is_open, is_on = task.verb == "close", False
    elif answers_to(kind, task.subject) and task.verb in ("toggle_on", "toggle_off"):
        is_open, is_on = kind == "Laptop", task.verb == "toggle_off"
    elif kind == task.destination or _matching(list(thing.family())[1:], task.subject):
        is_open = True
    # A laptop runs only while open, and a microwave only while closed.
    runs = {"Laptop": is_open, "Microwave": not is_open}.get(kind, True)
    thing.is_open = is_open and thing.asset.openable
    thing.is_on = is_on and runs and thing.asset.toggleable


def _legs(scene: Scene, floor: Floor, task: Task, targets: dict[int, Target]) -> list[Leg]:
    cells = np.array(list(targets))
    if task.verb != "place":
        return [Leg(task.verb, floor.route(cells), targets)]
    subjects = dict.fromkeys(target.thing for target in targets.values())
    hosts = [
        host
        for host in _matching(scene.things, task.destination)
        if all(host.room_for(subject, host.centre) is not None for subject in subjects)
    ]
    destinations = _targets(scene, floor, hosts)
    if not destinations:
        return []
    carry = floor.route(np.array(list(destinations)))
    fetch = floor.route(cells, onward=carry.distances[cells])
    return [Leg("pickup", fetch, targets), Leg("place", carry, destinations)]


def _targets(scene: Scene, floor: Floor, things: list[Thing]) -> dict[int, Target]:
    targets: dict[int, Target] = {}
    unserved = np.ones(len(floor.points), bool)
    for thing in things:
        for point in _aims(thing):
            cells, squares = floor.cells_near(point[:2], REACH - 0.01)
            cells, squares = cells[unserved[cells]], squares[unserved[cells]]
            if len(cells):
                eyes = np.column_stack([floor.points[cells], np.full(len(cells), EYE_HEIGHT)])
                # The camera tilts only so far up.
                steep = point[2] - EYE_HEIGHT > 2 * np.sqrt(squares)
                cells = cells[scene.in_sight(thing, point, eyes) & ~steep]
                unserved[cells] = False
                targets |= dict.fromkeys(cells.tolist(), Target(thing, point))
    return targets


def _aims(thing: Thing) -> Iterator[Array]:
    """Points inside its bulkiest parts: the middle, and all around a large box."""
    solids = thing.form.solids
    bounds = solids.in_metres(thing.asset)
    spans = bounds[:, 1] - bounds[:, 0]
    areas = (spans * np.roll(spans, 1, axis=1)).sum(axis=1) * thing.present(solids)
    for index in np.argsort(-areas, kind="stable")[: min(_AIM_PARTS, np.count_nonzero(areas))]:
        middle, span = bounds[index].mean(axis=0), spans[index]
        offsets = [
            np.linspace(_AIM_INSET - side / 2, side / 2 - _AIM_INSET, 2 + int(side / _AIM_SPACING))
            if side > 0.4 and solids.parts[index].shape == "box"
            else [0.0]
            for side in span[:2]
        ]
        for x, y in dict.fromkeys([(0.0, 0.0), *itertools.product(*offsets)]):
            yield thing.centre + thing.rotation @ (middle + np.array([x, y, 0]))


def _setup(task: Task, legs: list[Leg], rng: np.random.Generator) -> Setup:
    floor = legs[0].route.floor
    first = legs[0].route if len(legs) == 1 else floor.route(np.array(list(legs[0].targets)))
    # In a very small house, as far away as can be.
    far_enough = first.distances >= min(MIN_DISTANCE, first.distances.max())
    cell = int(rng.choice(np.flatnonzero(far_enough)))
    x, y = floor.points[cell].tolist()
    start = Pose(x, y, float(rng.uniform(-np.pi, np.pi)), _START_PITCH)
    shortest, stops = 0.0, []
    for leg in legs:
        length, cell = leg.route.walk(cell)
        shortest += length
        stops.append(cell)
    return Setup(task, str(rng.choice(task.prompts())), start, legs, stops, shortest)
