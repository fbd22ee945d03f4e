"""What a run keeps of each chunk that a policy predicted.

It is a note in the `extra` of the chunk's first recorded action. No simulator sees it, and the
trajectory hash leaves it out. There is none where it would add nothing to draw: for a lone action
with no path, or a chunk with neither a path nor twists.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Final, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from kinitro.errors import InvalidAction, first_problem
from kinitro.rl_interface import Action, ActionKeys, ProprioKeys, to_numpy
from kinitro.spec import ActionSpec

PREDICTED_PATH: Final = "predicted_path"
"""The key of `extra` under which a policy may send, with a chunk's first action, its `Paths`."""
CHUNK_NOTE: Final = "kinitro.chunk"
KEPT_POINTS = 33
EPISODE_POINTS = 50_000


class Arm(NamedTuple):
    """Its channels: two of the observation's, then two of the action's."""

    position: str
    quaternion: str
    twist: str
    gripper: str


ArmName = Literal["ee", "left", "right"]
ARMS: dict[ArmName, Arm] = {
    "ee": Arm(ProprioKeys.EE_POS, ProprioKeys.EE_QUAT, ActionKeys.EE_TWIST, ActionKeys.GRIPPER),
    "left": Arm(
        ProprioKeys.LEFT_EE_POS,
        ProprioKeys.LEFT_EE_QUAT,
        ActionKeys.LEFT_TWIST,
        ActionKeys.LEFT_GRIPPER,
    ),
    "right": Arm(
        ProprioKeys.RIGHT_EE_POS,
        ProprioKeys.RIGHT_EE_QUAT,
        ActionKeys.RIGHT_TWIST,
        ActionKeys.RIGHT_GRIPPER,
    ),
}

_Metres = Annotated[float, Field(ge=-1e4, le=1e4, strict=True)]
_Point = Annotated[list[_Metres], Field(min_length=3, max_length=3)]
Paths = Annotated[
    dict[
        Literal["ee_pos", "left_ee_pos", "right_ee_pos"],
        Annotated[list[_Point], Field(min_length=1, max_length=1024, fail_fast=True)],
    ],
    Field(max_length=len(ARMS)),
]
"""For each hand, points in the world."""
_PATHS: TypeAdapter[Paths] = TypeAdapter(Paths)


class ChunkNote(BaseModel):
    steps: int = Field(gt=0)
    paths: Paths = {}
    problem: str = Field(default="", description="Why a path that was sent was not kept.")
    unplayed: list[Action] = Field(default=[], description="What the episode's end cut off.")


def thinned(points: ArrayLike) -> list[list[float]]:
    """At most `KEPT_POINTS` of them, with both ends, to a tenth of a millimetre."""
    kept = to_numpy(points).astype(np.float64)
    if len(kept) > KEPT_POINTS:
        kept = kept[np.linspace(0, len(kept) - 1, KEPT_POINTS).round().astype(int)]
    rounded: list[list[float]] = kept.round(4).tolist()
    return rounded


class NoteTaker:
    """Marks one episode's chunks. A bad path is only noted, since it has no part in the score."""

    def __init__(self, spec: ActionSpec) -> None:
        self._spec = spec
        self._twists = {key for key, channel in spec.continuous.items() if channel.unit_step}
        self._room = EPISODE_POINTS
        self._last: tuple[int, Sequence[Action]] = 0, ()

    def mark(self, chunk: Sequence[Action], step: int) -> None:
        self._last = step, chunk
        for action in chunk:
            action.extra.pop(CHUNK_NOTE, None)  # It is ours to write.
        sent = chunk[0].extra.get(PREDICTED_PATH)
        if sent is not None:
            chunk[0].extra[CHUNK_NOTE] = {"steps": len(chunk), **self._kept(sent)}
        elif len(chunk) > 1 and self._twists:
            chunk[0].extra[CHUNK_NOTE] = {"steps": len(chunk)}

    def finish(self, steps: int) -> None:
        """Keep the twists of the last chunk that were never played, if no path stands for them."""
        (began, chunk), self._last = self._last, (0, ())
        note = chunk[0].extra.get(CHUNK_NOTE) if chunk else None
        if not self._twists or note is None or "paths" in note:
            return
        for action in chunk[steps - began :]:
            try:
                values = self._spec.admit(action).continuous
            except InvalidAction:
                break  # The chunk could have gone no further.
            kept = {key: values[key] for key in values if key in self._twists}
            note.setdefault("unplayed", []).append({"continuous": kept})

    def _kept(self, sent: object) -> dict[str, Any]:
        try:
            paths = {hand: thinned(path) for hand, path in _PATHS.validate_python(sent).items()}
        except ValidationError as error:
            return {"problem": first_problem(error)[:100]}
        self._room -= sum(map(len, paths.values()))
        if self._room < 0:
            return {"problem": f"an episode keeps {EPISODE_POINTS:,} points"}
        return {"paths": paths}
