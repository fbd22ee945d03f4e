"""The machine-readable contract between an environment and a policy."""

import math
import re
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from kinitro.errors import InvalidAction, one_line
from kinitro.rl_interface import MAX_IMAGE_SIDE, Action, Observation

MAX_LENGTH = 1 << 20
"""Of a channel, a text and a list of labels."""
MAX_CHANNELS = 4096
"""Of each kind."""
_SURROGATE = re.compile("[\ud800-\udfff]")
_Length = Annotated[int, Field(gt=0, le=MAX_LENGTH)]
_Side = Annotated[int, Field(gt=0, le=MAX_IMAGE_SIDE)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class UnitStep(_Part):
    """How far a twist of 1 moves the hand in one step.

    The twist is a shift of `ee_pos`, then a rotation vector that turns the hand about that point.
    """

    metres: FiniteFloat = Field(gt=0)
    radians: FiniteFloat = Field(ge=0, description="0 if the hand cannot be turned.")


class Pose(_Part):
    """Where a frame is in the world."""

    position: tuple[FiniteFloat, FiniteFloat, FiniteFloat] = (0.0, 0.0, 0.0)
    quaternion: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] = Field(
        default=(0.0, 0.0, 0.0, 1.0), description="xyzw."
    )

    @model_validator(mode="after")
    def _unit_length(self) -> Self:
        if abs(math.hypot(*self.quaternion) - 1) > 1e-3:
            raise ValueError("the quaternion's length must be 1")
        return self


class Channel(_Part):
    """A list of floats. A bound is one number for all, one for each, or null for none."""

    shape: tuple[_Length]
    low: FiniteFloat | list[FiniteFloat | None] | None = None
    high: FiniteFloat | list[FiniteFloat | None] | None = None
    unit: str = ""
    frame: str = ""
    description: str = ""
    required: bool = True
    unit_step: UnitStep | None = Field(
        default=None, description="Of a twist, whose `frame` is then world, base or wrist."
    )

    @cached_property
    def bounds(self) -> tuple[list[float], list[float]]:
        """The lower and upper limit of each value, infinite where there is none."""
        [count] = self.shape
        return _spread(self.low, count, -math.inf), _spread(self.high, count, math.inf)

    @model_validator(mode="after")
    def _bounds_fit(self) -> Self:
        lengths = {len(bound) for bound in (self.low, self.high) if isinstance(bound, list)}
        if lengths - {self.shape[0]}:
            raise ValueError(f"low and high need one number, or {self.shape[0]}")
        # Not by `bounds`, or a few bytes that declare a long channel would cost megabytes.
        count = max(lengths, default=1)
        pairs = zip(
            _spread(self.low, count, -math.inf), _spread(self.high, count, math.inf), strict=True
        )
        if any(lower > upper for lower, upper in pairs):
            raise ValueError("low is above high")
        return self

    @model_validator(mode="after")
    def _twist_fits(self) -> Self:
        if self.unit_step and (self.shape != (6,) or self.frame not in ("world", "base", "wrist")):
            raise ValueError("with unit_step, shape is (6,) and frame is world, base or wrist")
        return self

    def clip(self, values: list[float]) -> list[float]:
        return [
            lower if value < lower else upper if value > upper else value
            for value, lower, upper in zip(values, *self.bounds, strict=True)
        ]

    def sample(self, rng: np.random.Generator) -> list[float]:
        """Uniform between the bounds; standard normal, clipped, where one is missing."""
        return self.clip(
            [
                lower + (upper - lower) * rng.random()
                if math.isfinite(upper - lower)
                else rng.standard_normal()
                for lower, upper in zip(*self.bounds, strict=True)
            ]
        )


def _spread(bound: float | list[float | None] | None, count: int, absent: float) -> list[float]:
    values = bound if isinstance(bound, list) else [bound] * count
    return [absent if value is None else value for value in values]


class Choice(_Part):
    """An integer that indexes `labels`. The first label should mean "do nothing"."""

    labels: list[str] = Field(min_length=1, max_length=MAX_LENGTH)
    description: str = ""
    required: bool = True


class Text(_Part):
    """A string in `Action.extra`."""

    max_length: _Length
    description: str = ""
    required: bool = True


class Camera(_Part):
    shape: tuple[_Side, _Side, Literal[3]] = Field(description="Height, width, 3.")
    depth: bool = Field(default=False, description="Whether a depth image comes too.")
    description: str = ""


class ObservationSpec(_Part):
    proprio: dict[str, Channel] = Field(default={}, max_length=MAX_CHANNELS)
    cameras: dict[str, Camera] = Field(default={}, max_length=MAX_CHANNELS)
    extra: dict[str, str] = Field(
        default={}, max_length=MAX_CHANNELS, description="What each key of `extra` holds."
    )

    def problems(self, observation: Observation) -> list[str]:
        """Each way in which `observation` departs from this spec."""
        expected: dict[str, tuple[int, ...]] = {
            **{f"proprio {key!r}": channel.shape for key, channel in self.proprio.items()},
            **{f"rgb {key!r}": camera.shape for key, camera in self.cameras.items()},
            **{
                f"depth {key!r}": each.shape[:2] for key, each in self.cameras.items() if each.depth
            },
            **{f"extra {key!r}": () for key in self.extra},
        }
        found: dict[str, tuple[int, ...]] = {
            **{f"proprio {key!r}": (len(values),) for key, values in observation.proprio.items()},
            **{f"rgb {key!r}": image.shape for key, image in observation.rgb.items()},
            **{f"depth {key!r}": image.shape for key, image in observation.depth.items()},
            **{f"extra {key!r}": () for key in observation.extra},
        }
        return [
            *(f"{name} is missing" for name in expected if name not in found),
            *(f"{name} is not in the spec" for name in found if name not in expected),
            *(
                f"{name} has shape {found[name]}, but the spec says {shape}"
                for name, shape in expected.items()
                if found.get(name, shape) != shape
            ),
        ]


class ActionSpec(_Part):
    continuous: dict[str, Channel] = Field(default={}, max_length=MAX_CHANNELS)
    discrete: dict[str, Choice] = Field(default={}, max_length=MAX_CHANNELS)
    extra: dict[str, Text] = Field(default={}, max_length=MAX_CHANNELS)

    def admit(self, action: Action) -> Action:
        """The action as a simulator may take it: checked, clipped and in the spec's order.

        Keys of `extra` that the spec does not name are the policy's own notes, and are dropped.
        """
        if not isinstance(action, Action):
            raise InvalidAction(f"expected an Action, got {type(action).__name__}")
        _refuse_unknown("continuous", action.continuous.keys() - self.continuous, self.continuous)
        _refuse_unknown("discrete", action.discrete.keys() - self.discrete, self.discrete)
        continuous, discrete, extra = {}, {}, {}
        for key, channel in self.continuous.items():
            values = action.continuous.get(key)
            if values is not None and len(values) == channel.shape[0]:
                if not all(map(math.isfinite, values)):
                    raise _refusal(key, "finite values", values)
                continuous[key] = channel.clip(values)
            elif values is not None or channel.required:
                raise _refusal(key, f"length {channel.shape[0]}", values, counted=True)
        for key, choice in self.discrete.items():
            index = action.discrete.get(key)
            if index is not None and 0 <= index < len(choice.labels):
                discrete[key] = index
            elif index is not None or choice.required:
                raise _refusal(key, f"an integer from 0 to {len(choice.labels) - 1}", index)
        for key, text in self.extra.items():
            words = action.extra.get(key)
            if isinstance(words, str) and len(words) <= text.max_length:
                if _SURROGATE.search(words):
                    raise _refusal(key, "text that UTF-8 can hold", words)
                extra[key] = words
            elif words is not None or text.required:
                raise _refusal(key, f"text of at most {text.max_length} characters", words)
        return Action(continuous=continuous, discrete=discrete, extra=extra)

    def idle(self) -> Action:
        """Zeros (or the nearest bound), each first choice, and empty text."""
        return Action(
            continuous={
                key: channel.clip([0.0] * channel.shape[0])
                for key, channel in self.continuous.items()
            },
            discrete=dict.fromkeys(self.discrete, 0),
            extra=dict.fromkeys(self.extra, ""),
        )

    def sample(self, rng: np.random.Generator) -> Action:
        """A random action. Text is left empty."""
        return Action(
            continuous={key: channel.sample(rng) for key, channel in self.continuous.items()},
            discrete={
                key: int(rng.integers(len(choice.labels))) for key, choice in self.discrete.items()
            },
            extra=dict.fromkeys(self.extra, ""),
        )


def _refuse_unknown(
    kind: str, unknown: set[str], known: dict[str, Channel] | dict[str, Choice]
) -> None:
    if unknown:
        expected = ", ".join(known) or "none"
        raise InvalidAction(
            one_line(f"unknown {kind} channel {min(unknown)[:60]!r}; expected: {expected}")
        )


def _refusal(key: str, expected: str, got: object, counted: bool = False) -> InvalidAction:
    if got is None:
        found = "nothing: it is missing"
    elif counted and isinstance(got, list):
        found = f"length {len(got)}"
    else:
        found = repr(got)
    return InvalidAction(one_line(f"channel {key!r}: expected {expected}, got {found}"))


class Spec(_Part):
    """Every channel and camera of an environment. The same for all of its episodes."""

    control_hz: FiniteFloat = Field(gt=0, description="Actions for each simulated second.")
    observation: ObservationSpec
    action: ActionSpec
    base: Pose | None = Field(
        default=None,
        description="The robot's base frame, if it is fixed. "
        "One that moves is observed as `base_pos` and `base_quat`.",
    )
