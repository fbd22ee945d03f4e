"""A point on a line that must reach a goal. Most of its tasks go wrong on purpose."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

from kinitro import worker
from kinitro.attachments import Attachment
from kinitro.rl_interface import Action, Observation
from kinitro.spec import ActionSpec, Camera, Channel, ObservationSpec, Spec

TOO_FAST = 0.9


def segfault():
    ctypes.string_at(0)


def hang_in_native_code():
    ctypes.PyDLL(None).sleep(3600)  # PyDLL keeps the interpreter's lock.


class Options(worker.Options):
    scratch: str = ""
    """A folder in which a task may leave notes for its next attempt."""
    goals: Attachment | None = None
    """Files of one number each. The goal is their sum."""


class Line(worker.Environment[Options]):
    options_type = Options
    spec = Spec(
        control_hz=10,
        observation=ObservationSpec(
            proprio={"offset": Channel(shape=(1,))},
            cameras={"eye": Camera(shape=(4, 6, 3))},
            extra={"task_prompt": "What to do."},
        ),
        action=ActionSpec(continuous={"move": Channel(shape=(1,), low=-1, high=1)}),
    )

    def reset(self, seed):
        self.position, self.steps = 0.0, 0
        self.goal = np.random.default_rng(seed).uniform(2, 6)
        if self.options.goals:
            self.goal = sum(map(float, self.options.goals.files().values()))
        if self.task == "bad-reset" or (self.task == "outage" and self.note("down").exists()):
            raise RuntimeError("the scene is missing")
        if self.task == "hang":
            subprocess.Popen(["sleep", "3599"])
        self.mishap = self.next_mishap() if self.task == "flaky" else "none"
        if self.mishap == "reset":
            segfault()

    def next_mishap(self):
        """The note has a word for each episode to come: where it crashes."""
        mishap, *later = self.note("mishaps").read_text().split() or ["none"]
        self.note("mishaps").write_text(" ".join(later))
        return mishap

    def note(self, name):
        return Path(self.options.scratch) / name

    def step(self, action):
        [move] = action.continuous["move"]
        self.steps += 1
        if self.mishap == "step" and self.steps == 2:
            segfault()
        if (self.task == "fragile" and move > TOO_FAST) or (
            self.task == "segfault" and self.steps == 3
        ):
            segfault()
        if self.task == "hang" and self.steps == 3:
            hang_in_native_code()
        self.position += move
        distance = abs(self.goal - self.position)
        score = max(0.0, 1 - distance / 6) if self.task == "graded" else None
        return worker.Step(-distance, distance < 0.01, score=score, metrics={"distance": distance})

    def observe(self, images):
        if self.task == "fragile-eye" and images and self.position < -1:
            segfault()
        shade = int(abs(self.position) * 10) % 256
        return Observation(
            rgb={"eye": np.full((4, 6, 3), shade, np.uint8)} if images else {},
            proprio={"offset": [self.goal - self.position]},
            extra={"task_prompt": "Reach the goal."},
        )

    def state(self):
        return np.array([self.position, self.goal])

    def expert(self):
        return Action(continuous={"move": [min(self.goal - self.position, 0.5)]})


class Actor(worker.Actor):
    environment = Line
