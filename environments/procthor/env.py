"""Household tasks in ProcTHOR houses: `lite-v0` on MuJoCo, and `v0` on AI2-THOR."""

import itertools
import logging
import math
from collections.abc import Callable, Iterator

import assets
import numpy as np
from agent import ACTIONS, CAMERA, CONTROL_HZ, PROPRIO, VERBS
from expert import next_action
from generator import generate
from house import Array, House, Unusable
from house_files import read_houses
from lite import Lite
from scene import Scene
from tasks import Setup, setups
from unity import Unity
from world import HouseOptions, World

from kinitro import worker
from kinitro.errors import UsageError, nearest, one_line
from kinitro.results import Metrics
from kinitro.rl_interface import Action, ActionKeys, Observation, ProprioKeys
from kinitro.spec import Camera, ObservationSpec, Spec

log = logging.getLogger("kinitro.procthor")
MAX_FAILED_INTERACTIONS = 10
# Spreads the failed interactions that are allowed over the 500 steps of an episode.
_RANDOM_INTERACTION_ODDS = MAX_FAILED_INTERACTIONS / 500
_HOUSES_TRIED, _TASKS_TRIED = 200, 12
_WORLDS: dict[str, Callable[[HouseOptions], World]] = {"lite-v0": Lite, "v0": Unity}
_EXTRA = {
    "task_prompt": "What to do.",
    "held_object": "The name of what is held, or an empty string.",
    "interaction": "What came of the last action's `interact`: none, worked or failed.",
}


class Household(worker.Environment[HouseOptions]):
    options_type = HouseOptions

    def __init__(self, task: str, options: HouseOptions) -> None:
        super().__init__(task, options)
        for name in set(options.cameras) - {CAMERA}:
            raise UsageError(f"there is no camera {name!r}. {nearest(name, [CAMERA])}")
        width, height = options.image_size
        camera = Camera(shape=(height, width, 3), depth=options.depth)
        self.spec = Spec(
            control_hz=CONTROL_HZ,
            observation=ObservationSpec(
                proprio=PROPRIO, cameras=dict.fromkeys(options.cameras, camera), extra=_EXTRA
            ),
            action=ACTIONS,
        )
        self.world = _WORLDS[task](options)
        self._files = read_houses(options.houses) if options.houses else None
        if self._files:  # Houses that offer no task stop the run now.
            self._draw(np.random.default_rng(0), lambda scene, setup: True)

    def reset(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.scene, self.setup, self._origin = self._draw(rng, self.world.begin)
        if self.options.randomize:
            self.scene.relight(rng)
        self._velocity = [0.0, 0.0, 0.0]
        self._path_length, self._failures, self._interaction = 0.0, 0, "none"
        self._take_stock()

    def _houses(self, rng: np.random.Generator) -> Iterator[tuple[str, House]]:
        if self._files is None:
            yield from (("generated", generate(rng)) for _ in range(_HOUSES_TRIED))
        else:
            for index in rng.permutation(len(self._files))[:_HOUSES_TRIED]:
                yield self._files[index].name, self._files[index].read()

    def _draw(
        self, rng: np.random.Generator, accept: Callable[[Scene, Setup], bool]
    ) -> tuple[Scene, Setup, Metrics]:
        """The first task that `accept` takes, and a record of the house that it is in."""
        wanted, refusals, tries = self.options.task, list[str](), itertools.count(1)
        for name, house in self._houses(rng):
            try:
                scene = Scene(house)
                for setup in setups(scene, VERBS if wanted == "any" else [wanted], rng):
                    if accept(scene, setup):
                        refused = {"refused": "; ".join(refusals[:3])} if refusals else {}
                        return scene, setup, {"house": name, "rooms": len(house.rooms), **refused}
                    if next(tries) == _TASKS_TRIED:
                        raise RuntimeError(f"the back end refused {_TASKS_TRIED} tasks in a row")
                kind = "" if wanted == "any" else f" {wanted}"
                count = len(scene.things)
                raise Unusable(f"none of its {count} objects offers a reachable{kind} task")
            except Unusable as reason:
                refusals.append(one_line(f"{name}: {reason}"))
                log.warning("refused the house %s", refusals[-1])
        raise UsageError(f"houses: no task is possible in {'; '.join(refusals[:3])}")

    def _take_stock(self) -> None:
        facts = self.world.facts()
        self._held = next((assets.noun(fact.type) for fact in facts if fact.is_held), "")
        self._done = self.setup.task.is_done(facts)
        self._layout = self.world.layout()

    def step(self, action: Action) -> worker.Step:
        world, before = self.world, self.world.pose
        self._interaction = "none"
        if choice := action.discrete["interact"]:
            worked = world.interact(VERBS[choice - 1], action.continuous["aim"])
            self._interaction = "worked" if worked else "failed"
            self._failures += not worked
        forward, left, turn = action.continuous[ActionKeys.BASE_VEL]
        world.move(before.after(forward, left, turn, action.continuous["look"][0]))
        self._velocity = before.rates_to(world.pose)
        self._path_length += math.dist(before[:2], world.pose[:2])
        if self._interaction == "worked" or world.has_physics:
            self._take_stock()
        shortest, walked = self.setup.shortest_path, self._path_length
        return worker.Step(
            reward=float(self._done),
            success=self._done,
            done=not self._done and self._failures >= MAX_FAILED_INTERACTIONS,
            metrics={
                "spl": self._done * (shortest / walked if walked > shortest else 1.0),
                "path_length": walked,
                "shortest_path": shortest,
                "failed_interactions": self._failures,
                "task_type": self.setup.task.verb,
                "prompt": self.setup.prompt,
                **self._origin,
            },
        )

    def observe(self, images: bool) -> Observation:
        pose = self.world.pose
        observation = Observation(
            proprio={
                ProprioKeys.BASE_POS: [pose.x, pose.y, 0.0],
                ProprioKeys.BASE_HEADING: [pose.heading],
                ProprioKeys.BASE_VEL: list(self._velocity),
                ProprioKeys.GRIPPER: [float(bool(self._held))],
                "camera_pitch": [pose.pitch],
            },
            extra={
                "task_prompt": self.setup.prompt,
                "held_object": self._held,
                "interaction": self._interaction,
            },
        )
        if images and self.options.cameras:
            self.world.photograph(observation)
        return observation

    def state(self) -> Array:
        return np.concatenate([self.world.pose, [self._failures], self._layout])

    def expert(self) -> Action:
        return next_action(self.world, self.setup.legs[-1 if self._held else 0])

    def random_action(self, rng: np.random.Generator) -> Action:
        """Interact rarely: uniform choices would end the episode before it left the start."""
        action = ACTIONS.sample(rng)
        if rng.random() > _RANDOM_INTERACTION_ODDS:
            action.discrete["interact"] = 0
        return action

    def landmarks(self) -> list[worker.Landmark]:
        aims = itertools.product((0.13, 0.42, 0.71), (0.11, 0.36, 0.62, 0.9))
        points = (self.world.surface_at(list(aim)) for aim in aims)
        return [worker.Landmark(point) for point in points if point is not None]

    def start_cameras(self) -> None:
        self.world.start_cameras()

    def close(self) -> None:
        self.world.close()


class Actor(worker.Actor):
    environment = Household
