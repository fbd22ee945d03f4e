"""Checks a maze spec, a program and its execution record, and names the route that was taken.

It needs only pydantic, so a trainer can copy this one file. Whatever it refuses raises `MazeError`.

    spec = parse_spec(document)
    route_key = verify(spec, "N E E S", record)
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    Strict,
    StrictBool,
    StrictInt,
    StrictStr,
    ValidationError,
    model_validator,
)

MAX_PROGRAM_LENGTH = 4096
COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")


class MazeError(ValueError):
    """A spec, program, record or route breaks a rule. The message names it."""


class Dialect(NamedTuple):
    """What a spec's `verifier` settles."""

    version: str
    environment_prefix: str
    tokens: tuple[str, ...]
    max_repeat: int
    has_controller: bool


POINT, ANT = "point_maze_action_program", "ant_maze_action_program"
DIALECTS = {
    POINT: Dialect("maze-action-v1", "PointMaze", (*COMPASS, "COAST"), 100, False),
    ANT: Dialect("maze-action-ant-v5", "AntMaze", COMPASS, 400, True),
}


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise MazeError(rule)


def _increasing(interval: tuple[float, float]) -> tuple[float, float]:
    _require(interval[0] < interval[1], "must be increasing")
    return interval


Number = Annotated[float, Strict(), Field(allow_inf_nan=False)]
Position = tuple[Number, Number]
Interval = Annotated[tuple[Number, Number], AfterValidator(_increasing)]
Cell = tuple[StrictInt, StrictInt]
Name = Annotated[StrictStr, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,95}$")]
Sha256 = Annotated[StrictStr, Field(pattern=r"^[0-9a-f]{64}$")]
Count = Annotated[StrictInt, Field(ge=1, le=512)]
ResetSeed = Annotated[StrictInt, Field(ge=0, le=2**31 - 1)]
Entry = TypeVar("Entry")
# Otherwise a million wrong entries would be given a million errors.
Several = Annotated[tuple[Entry, ...], Field(fail_fast=True)]
Row = Annotated[
    Several[Annotated[StrictInt, Field(ge=0, le=1)]], Field(min_length=5, max_length=16)
]


class _Document(BaseModel):
    model_config = ConfigDict(frozen=True)


class Gate(_Document):
    """The line `axis = coordinate`, limited to `span` along the other axis."""

    id: Annotated[StrictStr, Field(pattern=r"^[a-z][a-z0-9_-]{0,31}$")]
    axis: Literal["x", "y"]
    coordinate: Number
    span: Interval
    hysteresis: Annotated[Number, Field(gt=0, le=0.25)]

    def crossings(self, trajectory: Sequence[Position]) -> Iterator[tuple[int, str]]:
        """Each crossing's name, with the index of the point that completes it."""
        across = "xy".index(self.axis)
        line, band, (low, high) = self.coordinate, self.hysteresis, self.span
        last_offset = last_along = 0.0
        for index, point in enumerate(trajectory):
            offset, along = point[across] - line, point[1 - across]
            if abs(offset) <= band:
                continue
            if last_offset < 0 < offset or offset < 0 < last_offset:
                share = last_offset / (last_offset - offset)
                if low <= last_along + share * (along - last_along) <= high:
                    yield index, self.id + ("+" if offset > 0 else "-")
            last_offset, last_along = offset, along


class MazeSpec(_Document):
    """Made by `parse_spec`, which also sets `spec_sha256` from the document as it was given."""

    verifier: Literal["point_maze_action_program", "ant_maze_action_program"]
    maze_action_version: StrictStr
    environment_id: Name
    map_id: Name
    action_tokens: Several[StrictStr]
    environment_sha256: Sha256
    controller_sha256: Sha256 | None = None
    min_actions: Count
    max_actions: Count
    action_repeat: Annotated[StrictInt, Field(ge=1)]
    success_threshold: Annotated[Number, Field(gt=0, le=1)]
    max_segment_length: Annotated[Number, Field(gt=0, le=10)]
    maze_map: Annotated[Several[Row], Field(min_length=5, max_length=16)]
    reset_cell: Cell
    goal_cell: Cell
    reset_seed: ResetSeed
    bounds_xy: tuple[Interval, Interval]
    route_gates: Annotated[Several[Gate], Field(min_length=1, max_length=32)]
    spec_sha256: Sha256 | None = None

    def is_free(self, cell: Cell) -> bool:
        row, column = cell
        inside = 0 <= row < len(self.maze_map) and 0 <= column < len(self.maze_map[0])
        return inside and not self.maze_map[row][column]

    @model_validator(mode="after")
    def _fits_its_verifier(self) -> Self:
        version, prefix, tokens, max_repeat, has_controller = DIALECTS[self.verifier]
        for holds, rule in (
            (self.maze_action_version == version, f"maze_action_version must be {version}"),
            (self.environment_id.startswith(prefix), f"environment_id must start with {prefix}"),
            (self.action_tokens == tokens, f"action_tokens must be {' '.join(tokens)}"),
            (self.action_repeat <= max_repeat, f"action_repeat must be at most {max_repeat}"),
            (
                (self.controller_sha256 is not None) == has_controller,
                f"controller_sha256 must be {'given' if has_controller else 'null or absent'}",
            ),
        ):
            _require(holds, f"{rule} for {self.verifier}")
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        rows = self.maze_map
        _require(self.min_actions <= self.max_actions, "min_actions is above max_actions")
        _require(len(set(map(len, rows))) == 1, "maze_map has rows of different lengths")
        sides = (row[side] for row in rows for side in (0, -1))
        _require(all((*rows[0], *rows[-1], *sides)), "maze_map needs walls all round")
        _require(self.is_free(self.reset_cell), "reset_cell is not a free cell of the map")
        _require(self.is_free(self.goal_cell), "goal_cell is not a free cell of the map")
        _require(self.reset_cell != self.goal_cell, "reset_cell and goal_cell are the same")
        ids = {gate.id for gate in self.route_gates}
        _require(len(ids) == len(self.route_gates), "route_gates has an id twice")
        return self


class Execution(_Document):
    """What a simulator reports of one program."""

    environment_sha256: Sha256
    controller_sha256: Sha256 | None = None
    spec_sha256: Sha256
    reset_seed: ResetSeed
    action_tokens: Several[StrictStr]
    success: StrictBool
    final_goal_distance: Annotated[Number, Field(ge=0)]
    trajectory_xy: Annotated[list[Position], Field(min_length=2, fail_fast=True)]
    simulator_steps: Annotated[StrictInt, Field(ge=1, le=1_000_000)]


def spec_sha256(document: Mapping[str, Any]) -> str:
    """Over the JSON as given, unknown fields included, less `spec_sha256` itself."""
    hashed = {name: value for name, value in document.items() if name != "spec_sha256"}
    try:
        text = json.dumps(hashed, sort_keys=True, separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise MazeError(f"spec: it is not plain JSON with finite numbers: {error}") from None
    return hashlib.sha256(text.encode()).hexdigest()


def parse_spec(document: Mapping[str, Any]) -> MazeSpec:
    spec = _parse(MazeSpec, "spec", document)
    digest = spec_sha256(document)
    _require(spec.spec_sha256 in (None, digest), f"spec: spec_sha256 should be {digest}")
    return spec.model_copy(update={"spec_sha256": digest})


def parse_program(spec: MazeSpec, program: str) -> tuple[str, ...]:
    """Its tokens, in upper case."""
    _require(isinstance(program, str), f"program: expected text, got {type(program).__name__}")
    text = program.strip()
    _require(
        len(text) <= MAX_PROGRAM_LENGTH,
        f"program: it has {len(text)} characters, and the limit is {MAX_PROGRAM_LENGTH}",
    )
    words = text.replace(",", " ").split()
    for place, word in enumerate(words, 1):
        # Upper-casing alone would turn a long s into S.
        if not word.isascii() or word.upper() not in spec.action_tokens:
            alphabet = " ".join(spec.action_tokens)
            raise MazeError(f"program: token {place}, {word[:20]!a}, is not one of {alphabet}")
    _require(
        spec.min_actions <= len(words) <= spec.max_actions,
        f"program: it needs {spec.min_actions} to {spec.max_actions} tokens, and has {len(words)}",
    )
    return tuple(map(str.upper, words))


def check_execution(spec: MazeSpec, tokens: Sequence[str], record: Mapping[str, Any]) -> Execution:
    """The record, if it is of this spec and program, and tells of a plausible success."""
    run = _parse(Execution, "execution", record)
    for name in ("environment_sha256", "controller_sha256", "spec_sha256", "reset_seed"):
        _require(getattr(run, name) == getattr(spec, name), f"execution: {name} is not the spec's")
    _require(run.action_tokens == tuple(tokens), "execution: action_tokens is not the program")
    _require(
        run.success and run.final_goal_distance <= spec.success_threshold,
        f"execution: it did not reach the goal, and ended {run.final_goal_distance:.2f} m from it",
    )
    steps, points = len(tokens) * spec.action_repeat, spec.max_actions * spec.action_repeat + 2
    _require(run.simulator_steps <= steps, f"execution: simulator_steps is above {steps}")
    _require(len(run.trajectory_xy) <= points, f"execution: trajectory_xy has over {points} points")
    for values, (low, high) in zip(
        zip(*run.trajectory_xy, strict=True), spec.bounds_xy, strict=True
    ):
        _require(low <= min(values) and max(values) <= high, "execution: it leaves bounds_xy")
    longest = max(math.dist(*pair) for pair in pairwise(run.trajectory_xy))
    _require(
        longest <= spec.max_segment_length,
        f"execution: it jumps {longest:.3g} m, which is above max_segment_length",
    )
    return run


def route_of(gates: Sequence[Gate], trajectory: Sequence[Position]) -> tuple[str, ...]:
    """The crossings in order, such as `("upper+",)`."""
    crossings = sorted(crossing for gate in gates for crossing in gate.crossings(trajectory))
    for (index, name), (next_index, next_name) in pairwise(crossings):
        _require(index != next_index, f"route: {name} and {next_name} are crossed at one point")
    route: list[str] = []
    for _, name in crossings:
        if name not in route[-1:]:
            again = any(earlier[:-1] == name[:-1] for earlier in route)
            _require(not again, f"route: gate {name[:-1]} appears twice")
            route.append(name)
    _require(route, "route: no gate is crossed")
    return tuple(route)


def verify(spec: MazeSpec, program: str, record: Mapping[str, Any]) -> str:
    """The route key of an accepted execution."""
    run = check_execution(spec, parse_program(spec, program), record)
    route = ",".join(route_of(spec.route_gates, run.trajectory_xy))
    return f"{spec.verifier}:{spec.maze_action_version}:{spec.map_id}:{route}"


Parsed = TypeVar("Parsed", bound=_Document)


def _parse(model: type[Parsed], what: str, document: object) -> Parsed:
    if not isinstance(document, Mapping):
        raise MazeError(f"{what}: expected a JSON object, got {type(document).__name__}")
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        cause = problem["msg"].removeprefix("Value error, ")
        raise MazeError(": ".join(filter(None, (what, place, cause)))) from None
