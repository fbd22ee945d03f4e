"""A climb whose every observation shows its step, so that a slip in pairing cannot hide."""

import numpy as np

from kinitro import worker
from kinitro.rl_interface import Action, Observation
from kinitro.spec import ActionSpec, Camera, Channel, Choice, ObservationSpec, Spec, Text


class Options(worker.Options):
    height: int = 4
    width: int = 6


class Ladder(worker.Environment[Options]):
    options_type = Options

    def __init__(self, task, options):
        super().__init__(task, options)
        self.shape = (options.height, options.width, 3)
        self.spec = Spec(
            control_hz=12.5,
            observation=ObservationSpec(
                proprio={"rung": Channel(shape=(1,)), "ends": Channel(shape=(2,))},
                cameras={} if task == "blind" else {"eye": Camera(shape=self.shape, depth=True)},
                extra={"task_prompt": "What to do.", "holding": "What the hand holds."},
            ),
            action=ActionSpec(
                continuous={
                    "reach": Channel(shape=(2,)),
                    "rest": Channel(shape=(1,), required=False),
                },
                discrete={"hand": Choice(labels=["left", "right"])},
                extra={"words": Text(max_length=9)} if task == "talking" else {},
            ),
        )

    def reset(self, seed):
        self.seed, self.rung, self.top = seed, 0, 5 + seed % 4

    def step(self, action):
        self.rung += 1
        if self.task == "broken" and self.seed % 3 == 0:
            raise RuntimeError("a rung gave way")
        slips = self.task == "hopeless" or (self.task == "unlucky" and self.seed % 2)
        return worker.Step(success=self.rung == self.top and not slips)

    def observe(self, images):
        if self.task == "unsteady":
            self.seed += 1
        seen = Observation(
            proprio={"ends": [0, self.top], "rung": [self.rung]},
            extra={"task_prompt": f"{self.task}, s'il vous plaît", "holding": [self.rung]},
        )
        if images and self.spec.observation.cameras:
            rng = np.random.default_rng([self.seed, self.rung])
            seen.rgb["eye"] = rng.integers(0, [256, 128, 64], self.shape, np.uint8)
            seen.depth["eye"] = rng.random(self.shape[:2], np.float32)
            seen.cam_intrinsics["eye"] = rng.random((3, 3)).tolist()
            seen.cam_extrinsics["eye"] = rng.random((4, 4)).tolist()
        return seen

    def state(self):
        return np.array([self.rung, self.seed % 1000])

    def expert(self):
        rest = {"rest": [0.5]} if self.rung == 2 else {}
        return Action(
            continuous={"reach": [self.rung + 1, -self.top], **rest},
            discrete={"hand": self.rung % 2},
        )


class Actor(worker.Actor):
    environment = Ladder
