"""One episode of one environment, and the loop that every family and policy goes through."""

import hashlib
import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import orjson

from kinitro.errors import EnvironmentFault, Fault, InvalidAction, PolicyFault, PolicyTimeout
from kinitro.metadata import Deadlines, Metadata
from kinitro.prediction import CHUNK_NOTE
from kinitro.results import Metrics, RecordedAction
from kinitro.rl_interface import Action, Observation
from kinitro.spec import Spec
from kinitro.worker.contract import Environment, Step
from kinitro.worker.monitor import Monitor, Phase

Returned = TypeVar("Returned")
NUMPY_AS_JSON = orjson.OPT_SERIALIZE_NUMPY


@dataclass(frozen=True)
class Limits:
    max_timesteps: int
    deadlines: Deadlines
    timeout: float = math.inf
    """For the whole episode. Without it, the deadlines alone bound an episode's length."""

    @classmethod
    def of(cls, metadata: Metadata, max_timesteps: int | None = None) -> Self:
        """A family's own. `max_timesteps` may shorten its horizon, but not lengthen it."""
        horizon = metadata.max_timesteps
        return cls(min(max_timesteps or horizon, horizon), metadata.deadlines)


def visible_spec(env: Environment[Any], images: bool) -> Spec:
    """The spec of what a policy is really sent."""
    seen = env.spec.observation
    added = {"state": "The simulator's full state."} if env.options.privileged else {}
    if env.options.prompt is not None and "task_prompt" not in seen.extra:
        added["task_prompt"] = "What to do."
    update = {"cameras": seen.cameras if images else {}, "extra": seen.extra | added}
    return env.spec.model_copy(update={"observation": seen.model_copy(update=update)})


class Episode:
    """Guards an environment: checks what goes in and out, keeps the record, assigns blame."""

    def __init__(
        self,
        env: Environment[Any],
        limits: Limits,
        images: bool = True,
        monitor: Monitor | None = None,
    ) -> None:
        self.env = env
        self.limits = limits
        self.spec = visible_spec(env, images)
        self.actions: list[RecordedAction] = []
        self.last = Step()
        self.total_reward = 0.0
        self.seconds: dict[str, float] = defaultdict(float)
        self._images = images
        self.monitor = monitor or Monitor()
        self._hash = hashlib.sha256()
        self._ends_at = time.monotonic() + limits.timeout
        self._observed = 0

    @property
    def finished(self) -> bool:
        last = self.last
        return last.success or last.done or len(self.actions) >= self.limits.max_timesteps

    @property
    def score(self) -> float:
        return float(self.last.success if self.last.score is None else self.last.score)

    @property
    def metrics(self) -> Metrics:
        plain: Metrics = orjson.loads(orjson.dumps(self.last.metrics, option=NUMPY_AS_JSON))
        return plain

    @property
    def trajectory_sha256(self) -> str:
        return self._hash.hexdigest()

    @property
    def observed_steps(self) -> str:
        """A bit for each step, so that a replay can observe at the same steps."""
        return f"{self._observed:x}"

    def reset(self, seed: int) -> None:
        self._simulate("reset", self._reset, seed)

    def observe(self) -> Observation:
        self._observed |= 1 << len(self.actions)
        return self._simulate("observe", self._observe)

    def expert(self) -> Action:
        return self.scripted(self.env.expert)

    def scripted(self, choose: Callable[[], Action]) -> Action:
        """Get an action from the family's own code, whose errors are the environment's."""
        return self._simulate("expert", lambda: self.spec.action.admit(choose()))

    def step(self, action: Action) -> Step:
        try:
            admitted = self.spec.action.admit(action)
        except InvalidAction as error:
            raise InvalidAction(f"step {len(self.actions)}: {error}") from None
        self.last = self._simulate("step", self._step, admitted)
        self.total_reward += float(self.last.reward)
        if CHUNK_NOTE in action.extra:
            self.actions[-1].setdefault("extra", {})[CHUNK_NOTE] = action.extra[CHUNK_NOTE]
        return self.last

    def ask(self, request: Callable[[float], Returned], allowance: float, flag: str) -> Returned:
        """Wait for a policy. `request` is given the seconds that it may take, which `flag` sets."""
        began, step = time.monotonic(), len(self.actions)
        # The client keeps the deadline, since only it knows which time is the policy's.
        self.monitor.enter("policy", step, math.inf)
        try:
            return request(min(allowance, self._ends_at - began))
        except PolicyFault as error:
            self._check_timeout(time.monotonic(), waited=time.monotonic() - began)
            if isinstance(error, PolicyTimeout):
                raise PolicyTimeout(f"step {step}: {error}; {flag} sets this limit") from error
            raise PolicyFault(f"step {step}: {error}") from error
        finally:
            self.seconds["policy"] += time.monotonic() - began

    def linger(self, wait: Callable[[float], None], bound: float) -> None:
        """Wait on a policy after the episode's end, outside its time limit."""
        self.monitor.enter("policy", len(self.actions), math.inf)
        wait(bound)

    def _reset(self, seed: int) -> None:
        self.env.reset(seed)
        self._hash_state()

    def _observe(self) -> Observation:
        observation = self.env.observe(self._images)
        if not isinstance(observation, Observation):
            raise TypeError(f"it must return an Observation, not {type(observation).__name__}")
        if self.env.options.privileged:
            observation.extra["state"] = self.env.privileged_state().tolist()
        if self.env.options.prompt is not None:
            observation.extra["task_prompt"] = self.env.options.prompt
        # A policy's server would refuse a bad one, and take the blame.
        if problems := self.spec.observation.problems(observation):
            raise ValueError(f"the observation does not fit the spec: {'; '.join(problems)}")
        Observation.model_validate(vars(observation))  # It may have been edited since it was made.
        if not math.isfinite(sum(map(sum, observation.proprio.values()))):
            raise ValueError(f"the observation is not finite: {observation.proprio}")
        matrices = (*observation.cam_intrinsics.values(), *observation.cam_extrinsics.values())
        if not math.isfinite(sum(sum(row) for matrix in matrices for row in matrix)):
            raise ValueError("a camera's matrix is not finite")
        return observation

    def _step(self, action: Action) -> Step:
        # Copied before the simulator can edit the lists.
        line = orjson.dumps({kind: values for kind, values in vars(action).items() if values})
        self.monitor.note(line)
        self.actions.append(orjson.loads(line))
        self._hash.update(line)
        step = self.env.step(action)
        if not isinstance(step, Step):
            raise TypeError(f"it must return a kinitro.worker.Step, not {type(step).__name__}")
        self._hash_state()
        if not math.isfinite(step.reward):
            raise ValueError(f"the reward is {step.reward}")
        if step.score is not None and not 0 <= step.score <= 1:
            raise ValueError(f"the score {step.score} is not between 0 and 1")
        return step

    def _hash_state(self) -> None:
        state = np.asarray(self.env.state(), "<f8")
        if not math.isfinite(state.sum()):
            raise ValueError("the simulator's state is not finite")
        self._hash.update(state.tobytes())

    def _simulate(self, phase: Phase, call: Callable[..., Returned], *arguments: Any) -> Returned:
        began = time.monotonic()
        self._check_timeout(began)
        steps = len(self.actions)
        self.monitor.enter(
            phase, steps, min(self.limits.deadlines.simulator, self._ends_at - began)
        )
        try:
            return call(*arguments)
        except Exception as error:
            raise EnvironmentFault(
                f"step {steps}: the environment failed in {phase}: {type(error).__name__}: {error}"
            ) from error
        finally:
            self.seconds[phase] += time.monotonic() - began

    def _check_timeout(self, now: float, waited: float = 0.0) -> None:
        if now < self._ends_at:
            return
        timeout, policy_time = self.limits.timeout, self.seconds["policy"] + waited
        fault: type[Fault] = PolicyFault if policy_time > timeout / 2 else EnvironmentFault
        raise fault(
            f"step {len(self.actions)}: the episode passed its limit of {timeout:g} s, "
            f"of which the policy took {policy_time:.2f} s"
        )


class Policy(ABC):
    """One policy's part in one episode."""

    observes = False
    """Whether it ever looks. If not, no camera is started."""

    @property
    def in_outage(self) -> bool:
        """Whether a failure to reach it now would have shown it nothing of the scene."""
        return False

    def prepare(self, episode: Episode) -> None:
        """Called before the scene is set, while the simulator is free for other use."""

    def begin(self, episode: Episode) -> None:
        """Called once the scene is set."""

    @abstractmethod
    def act(self, episode: Episode) -> Sequence[Action]:
        """The next action or chunk. Only a recording that has run out gives none."""

    def end(self, episode: Episode) -> None:
        """Called however the episode ended."""


def play(episode: Episode, policy: Policy, seed: int) -> None:
    """Run an episode to its end, or raise the `Fault` that cut it short."""
    policy.prepare(episode)
    episode.reset(seed)
    try:
        policy.begin(episode)
        while not episode.finished and (chunk := policy.act(episode)):
            for action in chunk:
                episode.step(action)
                if episode.finished:
                    break
    finally:
        policy.end(episode)
