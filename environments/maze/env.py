"""A text program steers a ball or an Ant through a maze, and a verifier names its route."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import expert
import mujoco
import numpy as np
from binding import bind, read_spec, runnable
from bodies import BODIES
from course import Attempt, Course
from generation import generate
from numpy.typing import NDArray
from prompt import task_prompt
from pydantic import Field, validate_call
from scenery import annotate, display_model
from verifier import MazeError, parse_spec

from kinitro import worker
from kinitro.attachments import Attachment
from kinitro.errors import UsageError, nearest
from kinitro.rl_interface import Action, Observation
from kinitro.spec import ActionSpec, ObservationSpec, Spec, Text
from kinitro.worker.mujoco_env import CameraNames, ImageSize, MujocoEnvironment, MujocoOptions
from kinitro.worker.workbench import Seed

TASKS = {body.task: body for body in BODIES.values()}
MAX_BATCH = 10_000
# Far above the format's limit, so that a rambling answer is scored, with the verifier's reason.
PROGRAM = Text(max_length=65_536, description="Tokens, as `task_prompt` describes them.")
VIDEO_FPS, LONGEST_VIDEO_SECONDS, FINAL_HOLD_SECONDS = 20, 30, 1


class MazeOptions(MujocoOptions):
    cameras: CameraNames = ("top",)
    image_size: ImageSize = (336, 336)
    randomize: Literal[False] = Field(default=False, description="A spec fixes the physics.")
    spec: Attachment | None = Field(default=None, description="Run this maze on every seed.")
    expert_route: str | None = Field(
        default=None,
        max_length=2000,
        description="The expert's first gate, or whole route. Else the seed picks.",
    )


@contextmanager
def refusing(source: str = "") -> Iterator[None]:
    try:
        yield
    except MazeError as error:
        raise UsageError(f"{source}{error}") from error


class Maze(MujocoEnvironment[MazeOptions]):
    options_type = MazeOptions

    def __init__(self, task: str, options: MazeOptions) -> None:
        super().__init__(task, options)
        if options.spec is None:
            self._enter(self._generated(0))
        else:
            self._enter(self._given(options.spec))
        if options.expert_route is not None:
            # Every generated maze has the gates a and b.
            known = {"a", "b"} if options.spec is None else set(self._routes_by_name())
            if options.expert_route not in known:
                hint = nearest(options.expert_route, known)
                raise UsageError(f"the expert has no route {options.expert_route!r}. {hint}")
        self.spec = Spec(
            control_hz=1,
            observation=ObservationSpec(
                cameras=self.cameras.spec, extra={"task_prompt": "The map and the rules."}
            ),
            action=ActionSpec(extra={"program": PROGRAM}),
        )

    def _generated(self, seed: int) -> Course:
        return Course(parse_spec(generate(TASKS[self.task], seed)))

    def _given(self, file: Attachment) -> Course:
        with refusing(f"{file.name}: "):
            if (content := file.files().get(file.name)) is None:
                raise MazeError("spec: expected one file, got a folder")
            spec = runnable(read_spec(content))
            if (task := BODIES[spec.verifier].task) != self.task:
                raise MazeError(f"spec: it is for {task}, not {self.task}")
        return Course(spec)

    def _enter(self, course: Course) -> None:
        self.course = course
        width, height = self.options.image_size
        model = display_model(course, width / height)
        self.attach(model, mujoco.MjData(model))

    def reset(self, seed: int) -> None:
        if self.options.spec is None:
            self._enter(self._generated(seed))
        self._route_draw = np.random.default_rng([seed, 1]).random()
        self.attempt = Attempt(reason="no program was given")
        self._show(0)

    def step(self, action: Action) -> worker.Step:
        self.attempt = self.course.attempt(action.extra["program"])
        score = self.attempt.score
        self._show(-1)
        return worker.Step(score, bool(score), done=True, metrics=self.attempt.report())

    def _show(self, step: int) -> None:
        self.data.qpos[:] = (self.attempt.poses or [self.course.first_pose])[step]
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(self.model, self.data)

    def observe(self, images: bool) -> Observation:
        observation = Observation(extra={"task_prompt": task_prompt(self.course)})
        if images:
            self.cameras.photograph(self.data, observation)
        return observation

    def state(self) -> NDArray[np.float64]:
        """The maze, and every pose of the run."""
        course = self.course
        parts = course.spec.maze_map, course.start, course.goal, self.attempt.poses
        return np.concatenate([np.ravel(part) for part in parts])

    def _routes_by_name(self) -> dict[str, tuple[str, list[tuple[int, int]]]]:
        """Under its own name, and under its first gate's."""
        routes = sorted(expert.routes(self.course).items(), key=lambda each: -len(each[1]))
        return {
            name: (route, path)
            for route, path in routes
            for name in (route, route.partition(",")[0][:-1])
        }

    def expert(self) -> Action:
        if self.options.expert_route is not None:
            route, path = self._routes_by_name()[self.options.expert_route]
        elif routes := list(expert.routes(self.course).items()):
            route, path = routes[int(self._route_draw * len(routes))]
        else:
            return Action(extra={"program": ""})
        return Action(extra={"program": expert.program(self.course, route, path)})

    def random_action(self, rng: np.random.Generator) -> Action:
        """Draw the longest program allowed: a run stops at the goal, so length costs nothing."""
        spec = self.course.spec
        return Action(extra={"program": " ".join(rng.choice(spec.action_tokens, spec.max_actions))})

    def footage(self) -> worker.Footage:
        """In real time, unless that would be too long."""
        last = max(0, len(self.attempt.poses) - 1)
        stride = max(
            round(1 / (VIDEO_FPS * self.course.body.step_seconds)),
            math.ceil(last / (VIDEO_FPS * LONGEST_VIDEO_SECONDS)),
        )
        steps = [*range(0, last, stride), *[last] * (VIDEO_FPS * FINAL_HOLD_SECONDS)]

        def frame(index: int) -> Observation:
            self._show(steps[index])
            observation = Observation()
            self.cameras.photograph(self.data, observation)
            annotate(observation, self.attempt, steps[index])
            return observation

        return worker.Footage(VIDEO_FPS, len(steps), frame)


class Actor(worker.Actor):
    environment = Maze
    _course: Course | None = None

    @validate_call
    def maze_spec(self, env_id: str, seed: Seed) -> dict[str, Any]:
        """The spec that `seed` generates."""
        return generate(TASKS[self._checked_id(env_id).partition("/")[2]], seed)

    @validate_call
    def bind_spec(self, spec: dict[str, Any]) -> dict[str, Any]:
        """`spec` with the hashes of this worker's simulator and controller."""
        with refusing():
            return bind(spec)

    @validate_call
    def score_programs(
        self,
        spec: dict[str, Any],
        programs: Annotated[list[str], Field(max_length=MAX_BATCH)],
        records: bool = False,
    ) -> list[dict[str, Any]]:
        """Each program's score, route key and reason, and with `records` its execution."""
        with refusing():
            parsed = runnable(spec)
        if self._course is None or self._course.spec != parsed:
            self._course = Course(parsed)
        results = {}
        for program in dict.fromkeys(programs):
            attempt = self._course.attempt(program)
            results[program] = {"score": attempt.score, **attempt.report(records)}
        return [dict(results[program]) for program in programs]
