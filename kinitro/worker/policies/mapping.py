"""The mapping file: how a server with flat arrays and names of its own meets an environment."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from kinitro.errors import PolicyFault, UsageError, nearest
from kinitro.protocol import MAX_CHUNK_LENGTH, MAX_HISTORY
from kinitro.rl_interface import Action, Observation
from kinitro.spec import Channel, Choice, Spec, Text

_SELECTION = re.compile(r"([^\[\]]+)(?:\[\s*([0-9]+)\s*(?::\s*([0-9]+)\s*)?\]\s*)?")
_MAX_PIECES = 256
_Name = Annotated[str, Field(min_length=1, max_length=256)]
_Number = Annotated[float, Field(allow_inf_nan=False, ge=-(10**9), le=10**9)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Piece(_Section):
    """A run of values in a flat array. On its way, each becomes `value * scale + offset`."""

    channel: _Name | None = Field(default=None, description="`name`, `name[2]` or `name[0:3]`.")
    scale: _Number = 1
    offset: _Number = 0
    rotation_vector: bool = Field(default=False, description="In state: send a quaternion so.")
    unused: Annotated[int, Field(gt=0, le=4096)] | None = Field(
        default=None, description="This many zeros in state, or values of an action to drop."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.channel is None) == (self.unused is None):
            raise ValueError('expected either "channel" or "unused"')
        return self


_Piece = Annotated[
    Piece,
    BeforeValidator(
        lambda value: {"channel": value} if isinstance(value, str) else value,
        json_schema_input_type=Piece | str,
    ),
]


class ServerMapping(_Section):
    """For an openpi or vla-eval server."""

    cameras: dict[_Name, _Name] = Field(
        default={}, max_length=64, description="The server's name -> our camera."
    )
    state: list[_Piece] = Field(
        default=[], max_length=_MAX_PIECES, description="The state array, from proprio channels."
    )
    action: list[_Piece] = Field(
        min_length=1, max_length=_MAX_PIECES, description="One action, as continuous channels."
    )
    fixed: dict[_Name, _Number] = Field(
        default={}, description="The value of each part of our action that the server leaves out."
    )
    replan: Annotated[int, Field(gt=0, le=MAX_CHUNK_LENGTH)] | None = Field(
        default=None, description="Play only this many actions of each chunk."
    )
    concurrency: int = Field(
        default=1, gt=0, le=4096, description="Episodes that it can play at once."
    )
    history: int = Field(
        default=1,
        gt=0,
        le=MAX_HISTORY,
        description="Above 1, stack that many consecutive images and states on a new first axis.",
    )
    prompts: dict[str, str] = Field(default={}, description="Task name -> its instruction.")
    state_key: _Name | None = Field(default=None, description="Absent: the protocol's usual one.")
    prompt_key: _Name | None = Field(default=None, description="Absent: the protocol's usual one.")
    actions_key: _Name = "actions"

    def require_distinct_keys(self, state_key: str, prompt_key: str, *others: str) -> None:
        """The state and the instruction go under these keys, beside `others`, in one map."""
        keys = [*others, self.prompt_key or prompt_key]
        keys += [self.state_key or state_key] * bool(self.state)
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise UsageError(f"the mapping sends two things under the key {repeated[0]!r}")


class _Span(NamedTuple):
    channel: str
    indices: range


def _span(text: str, channels: Mapping[str, Channel], section: str) -> _Span:
    if not (parts := _SELECTION.fullmatch(text)):
        raise _misfit(section, f"expected name, name[2] or name[0:3], got {text!r}")
    name, first, last = parts.groups()
    name = name.strip()
    if name not in channels:
        raise _misfit(section, f"there is no channel {name!r}. {nearest(name, channels)}")
    [length] = channels[name].shape
    start = int(first or 0)
    stop = length if first is None else int(last or start + 1)
    if not start < stop <= length:
        raise _misfit(section, f"{text!r} is not within {name}, which has {length} values")
    return _Span(name, range(start, stop))


def _misfit(section: str, problem: str) -> UsageError:
    return UsageError(f'the mapping\'s "{section}": {problem}')


class Layout:
    """A mapping fitted to a spec. If they do not fit, that is a `UsageError` and never a score."""

    def __init__(self, mapping: ServerMapping, spec: Spec, task: str = "") -> None:
        self._mapping = mapping
        self._prompt = mapping.prompts.get(task)
        cameras = spec.observation.cameras
        for camera in mapping.cameras.values():
            if camera not in cameras:
                raise _misfit("cameras", f"no camera {camera!r} is on. {nearest(camera, cameras)}")
        self._state = [(piece, self._state_span(piece, spec)) for piece in mapping.state]
        self._fit_action(spec)

    def images(
        self, observation: Observation, history: Sequence[Observation] = ()
    ) -> dict[str, Any]:
        return {
            name: self._stacked(partial(Observation.get_image, camera=camera), observation, history)
            for name, camera in self._mapping.cameras.items()
        }

    def inputs(
        self,
        observation: Observation,
        state_key: str,
        prompt_key: str,
        history: Sequence[Observation] = (),
    ) -> dict[str, Any]:
        """The state and the instruction, under these keys unless the mapping has its own."""
        inputs: dict[str, Any] = {}
        if self._state:
            state = self._stacked(self._state_array, observation, history)
            inputs[self._mapping.state_key or state_key] = state
        prompt = observation.extra.get("task_prompt") if self._prompt is None else self._prompt
        if prompt is not None:
            inputs[self._mapping.prompt_key or prompt_key] = prompt
        return inputs

    def actions(self, array: NDArray[Any]) -> list[Action]:
        """From one action, or a chunk with one in each row."""
        if array.ndim == 3 and len(array) == 1:  # The model's batch axis, left on.
            array = array[0]
        if array.ndim not in (1, 2) or array.shape[-1] != self.width:
            raise PolicyFault(
                f"expected actions of shape ({self.width},) or (n, {self.width}), "
                f"as the mapping says; got {array.shape}"
            )
        rows = np.atleast_2d(array)[: self._mapping.replan]
        if len(rows) > MAX_CHUNK_LENGTH:
            raise PolicyFault(f"a chunk has at most {MAX_CHUNK_LENGTH} actions, got {len(rows)}")
        return [self._action(row) for row in rows.tolist()]

    def _stacked(
        self,
        read: Callable[[Observation], NDArray[Any]],
        observation: Observation,
        history: Sequence[Observation],
    ) -> NDArray[Any]:
        """In an episode's first steps, the first observation fills the places before it."""
        if (length := self._mapping.history) == 1:
            return read(observation)
        frames = [*map(read, history), read(observation)]
        return np.stack(frames[:1] * (length - len(frames)) + frames)

    def _state_array(self, observation: Observation) -> NDArray[np.float32]:
        state = [value for part in self._state for value in _read(observation, *part)]
        return np.array(state, np.float32)

    def _action(self, row: list[float]) -> Action:
        continuous = {channel: list(values) for channel, values in self._blank.items()}
        for channel, index, column, piece in self._columns:
            continuous[channel][index] = row[column] * piece.scale + piece.offset
        return Action(continuous=continuous)

    @staticmethod
    def _state_span(piece: Piece, spec: Spec) -> _Span | None:
        if piece.channel is None:
            return None
        span = _span(piece.channel, spec.observation.proprio, "state")
        if piece.rotation_vector and len(span.indices) != 4:
            raise _misfit("state", f"{piece.channel!r} is not a quaternion")
        return span

    def _fit_action(self, spec: Spec) -> None:
        channels = spec.action.continuous
        given: dict[tuple[str, int], float] = {}

        def claim(text: str, section: str, value: float) -> _Span:
            span = _span(text, channels, section)
            for index in span.indices:
                if (span.channel, index) in given:
                    raise _misfit(section, f"{span.channel}[{index}] is given twice")
                given[span.channel, index] = value
            return span

        self.width = 0
        """Values in one of the server's actions."""
        self._columns: list[tuple[str, int, int, Piece]] = []
        for piece in self._mapping.action:
            if piece.rotation_vector:
                raise _misfit("action", "rotation_vector is only for the state")
            if piece.channel is None:
                self.width += piece.unused or 0
                continue
            channel, indices = claim(piece.channel, "action", 0.0)
            for index in indices:
                self._columns.append((channel, index, self.width, piece))
                self.width += 1
        for text, value in self._mapping.fixed.items():
            claim(text, "fixed", value)
        named = {channel for channel, _ in given}
        try:
            self._blank = {
                name: [given[name, index] for index in range(channel.shape[0])]
                for name, channel in channels.items()
                if channel.required or name in named
            }
        except KeyError as error:
            name, index = error.args[0]
            raise _misfit(
                "action", f'nothing gives {name}[{index}]; map it, or set it under "fixed"'
            ) from None
        others: dict[str, Choice | Text] = {**spec.action.discrete, **spec.action.extra}
        if needed := [name for name, channel in others.items() if channel.required]:
            raise _misfit("action", f"only continuous channels can be mapped, not {needed[0]!r}")


def _read(observation: Observation, piece: Piece, span: _Span | None) -> list[float]:
    if span is None:
        return [0.0] * (piece.unused or 0)
    values = observation.proprio[span.channel][span.indices.start : span.indices.stop]
    if piece.rotation_vector:
        values = _rotation_vector(*values)
    return [value * piece.scale + piece.offset for value in values]


def _rotation_vector(x: float, y: float, z: float, w: float) -> list[float]:
    """Its angle runs from 0 to 2 pi, so a hand that points down, at pi, is at no jump."""
    sine = math.hypot(x, y, z)
    return [part * 2 * math.atan2(sine, w) / sine if sine else 0.0 for part in (x, y, z)]
