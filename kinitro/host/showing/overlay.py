"""Decides what `kinitro replay --overlay` draws on each frame."""

from collections.abc import Sequence

import numpy as np
from pydantic import TypeAdapter, ValidationError

from kinitro.errors import KinitroError, first_problem, one_line
from kinitro.miner.formats import FormatError
from kinitro.miner.formats.twists import Hand
from kinitro.prediction import ARMS, CHUNK_NOTE, ChunkNote
from kinitro.results import RecordedAction
from kinitro.rl_interface import Action, Observation, ProprioKeys
from kinitro.runs.drawing import Colour, Mark, captioned, marked, projection
from kinitro.runs.video import Picture, compose
from kinitro.spec import Spec
from kinitro.worker.filming import Reel

PATH_COLOURS: dict[str, Colour] = {
    ProprioKeys.EE_POS: (255, 214, 0),
    ProprioKeys.LEFT_EE_POS: (0, 200, 255),
    ProprioKeys.RIGHT_EE_POS: (255, 120, 0),
}
HAND_COLOUR: Colour = (255, 0, 255)
_MOST_REASONS = 5


class Overlay:
    """It must be shown every frame, in order."""

    def __init__(self, spec: Spec, actions: Sequence[RecordedAction]) -> None:
        self.undrawn: list[str] = []
        self._spec = spec
        self._paths: list[Mark] = []
        self._next_chunk = 0
        try:
            self._actions = TypeAdapter(list[Action]).validate_python(actions)
            self._notes = [
                ChunkNote.model_validate(action.extra.get(CHUNK_NOTE, {"steps": 1}))
                for action in self._actions
            ]
        except ValidationError as error:
            raise KinitroError(f"the stored actions are damaged: {first_problem(error)}") from None

    def picture(
        self, reel: Reel, frame: Observation, index: int, size: tuple[int, int] | None
    ) -> Picture:
        if reel.fps is not None:
            self._leave_out("No path is drawn: this family's frames are not its steps.")
        elif index == self._next_chunk < len(self._actions):
            self._next_chunk += self._notes[index].steps
            self._paths = self._predicted(index, frame)
        hands = [frame.proprio[key] for key in PATH_COLOURS if key in frame.proprio]
        marks = self._paths + [Mark(np.array([hand]), HAND_COLOUR) for hand in hands]

        def draw(camera: str, view: Picture) -> Picture:
            if not marks:
                return view
            if camera not in frame.cam_intrinsics or camera not in frame.cam_extrinsics:
                self._leave_out(f"Nothing is drawn on the camera {camera}: it has no matrices.")
                return view
            return marked(view, projection(frame, camera, view.shape[1], view.shape[0]), marks)

        prompt = frame.extra.get("task_prompt", reel.prompt or "")
        return captioned(compose(frame, size, draw), str(prompt))

    def _predicted(self, step: int, frame: Observation) -> list[Mark]:
        """The paths that the policy sent, or else where its twists lead from here."""
        note, spec = self._notes[step], self._spec
        if note.paths:
            return [Mark(np.array(path), PATH_COLOURS[hand]) for hand, path in note.paths.items()]
        if note.problem:
            self._leave_out(f"Twists are drawn in place of a predicted_path: {note.problem}")
        chunk, marks = self._actions[step : step + note.steps] + note.unplayed, []
        arms = [arm for arm in ARMS.values() if arm.twist in spec.action.continuous]
        try:
            for arm in arms or [ARMS["ee"]]:
                hand = Hand(arm, frame, spec, oriented=False)
                path = np.vstack([hand.pose.position, hand.track(chunk).positions])
                marks.append(Mark(path, PATH_COLOURS[arm.position]))
        except FormatError as error:
            self._leave_out(f"No path is drawn: {error}")
        return marks

    def _leave_out(self, reason: str) -> None:
        if (line := one_line(reason)) not in self.undrawn and len(self.undrawn) < _MOST_REASONS:
            self.undrawn.append(line)
