"""A model's chunks, to and from an environment's actions."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from kinitro.metadata import read_json_file
from kinitro.miner.formats import arcs
from kinitro.miner.formats.config import LARGEST, ROTATION_CHANNELS, FormatConfig, FormatError
from kinitro.miner.formats.rotations import Floats, from_rows, to_rows
from kinitro.miner.formats.statistics import Statistics
from kinitro.miner.formats.tracks import Frame, Track, base_frame, camera_frame
from kinitro.miner.formats.twists import Hand
from kinitro.prediction import ARMS, PREDICTED_PATH, thinned
from kinitro.rl_interface import Action, Observation, to_numpy
from kinitro.spec import Spec

Motion = Sequence[Action] | Sequence[Track]
"""The environment's actions, or each arm's poses in the world; one for each step."""


class ActionFormat:
    """It keeps no state, so episodes and threads may share one."""

    def __init__(self, config: FormatConfig, statistics: Statistics | None = None) -> None:
        if (config.normalisation is None) != (statistics is None):
            raise FormatError("give statistics if, and only if, the config has a normalisation")
        self.config = config
        self.shape = config.slots, len(config.channels)
        """Of a chunk, as the model gives it."""
        self._centre, self._spread = np.zeros(1), np.ones(1)
        if statistics is not None:
            statistics.require_fit(config)
            self._centre, self._spread = np.array(statistics.centre), np.array(statistics.spread)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a config and its statistics."""
        config = read_json_file(Path(path), FormatConfig)
        if config.normalisation is None:
            return cls(config)
        file = Path(path).parent / config.normalisation.file
        return cls(config, read_json_file(file, Statistics))

    @classmethod
    def fit(
        cls, path: str | os.PathLike[str], examples: Iterable[tuple[Motion, Observation, Spec]]
    ) -> Self:
        """Write the statistics that a config asks for. Each example is `encode`'s arguments."""
        config = read_json_file(Path(path), FormatConfig)
        if config.normalisation is None:
            raise FormatError(f"{path} has no normalisation, so there is nothing to measure")
        raw = cls(config.model_copy(update={"normalisation": None}))
        if not (chunks := [raw.encode(*example) for example in examples]):
            raise FormatError("there are no examples to measure")
        statistics = Statistics.measure(config, np.array(chunks))
        statistics.save(Path(path).parent / config.normalisation.file)
        return cls(config, statistics)

    def steps(self, spec: Spec) -> int:
        """How many of an environment's steps a chunk spans."""
        if self.config.seconds is None:
            return self.config.slots
        return max(1, round(self.config.seconds * spec.control_hz))

    def decode(self, chunk: ArrayLike, observation: Observation, spec: Spec) -> list[Action]:
        """The actions to play. The first carries the whole predicted path, for the overlay."""
        hands = self._hands(observation, spec)
        columns: dict[str, list[list[float]]] = {}
        paths = {}
        for hand, track in zip(hands, self._tracks(chunk, hands, observation, spec), strict=True):
            played = slice(self.config.replan)
            rotations = None if track.rotations is None else track.rotations[played]
            columns[hand.arm.twist] = hand.twists(
                Track(track.positions[played], rotations)
            ).tolist()
            if track.grippers is not None:
                columns[hand.arm.gripper] = track.grippers[played, None].clip(0, 1).tolist()
            paths[hand.arm.position] = thinned(np.vstack([hand.pose.position, track.positions]))
        actions = [
            Action(continuous=dict(zip(columns, values, strict=True)))
            for values in zip(*columns.values(), strict=True)
        ]
        actions[0].extra[PREDICTED_PATH] = paths
        return actions

    def tracks(self, chunk: ArrayLike, observation: Observation, spec: Spec) -> list[Track]:
        """Each arm's pose in the world after each step of the whole chunk."""
        return self._tracks(chunk, self._hands(observation, spec), observation, spec)

    def encode(self, motion: Motion, observation: Observation, spec: Spec) -> Floats:
        """What the model should give for `observation`, to make `motion` of `steps(spec)` steps."""
        config, hands = self.config, self._hands(observation, spec)
        tracks = [each for each in motion if isinstance(each, Track)]
        if actions := [spec.action.admit(each) for each in motion if not isinstance(each, Track)]:
            tracks = [hand.track(actions) for hand in hands]
        lengths, expected = [len(track.positions) for track in tracks], self.steps(spec)
        if lengths != [expected] * len(hands):
            raise FormatError(
                f"expected {expected} steps for each of {config.arms}, got {lengths or 'none'}"
            )
        columns = []
        for hand, track in zip(hands, tracks, strict=True):
            columns += self._columns(track, hand, self._frame(hand, observation, spec), spec)
        return self._checked((np.column_stack(columns) - self._centre) / self._spread, np.inf)

    def _columns(self, track: Track, hand: Hand, frame: Frame, spec: Spec) -> list[Floats]:
        config, speeds = self.config, None
        if config.rotation == "none":
            track = replace(track, rotations=None)
        elif track.rotations is None:
            raise FormatError("the format has rotations, and a track has none")
        if config.encoding == "arc_length":
            track, speeds = arcs.to_arc(
                track, hand.pose, config.slots, spec.control_hz, config.rest_radius
            )
        track = track.into(frame)
        columns = [track.positions]
        if track.rotations is not None:
            columns.append(to_rows(track.rotations, config.rotation))
        if (ends := config.gripper) is not None:
            if track.grippers is None:
                raise FormatError(f"the format has a gripper, and {hand.arm.gripper!r} is missing")
            columns.append(ends.open + track.grippers * (ends.closed - ends.open))
        return columns if speeds is None else [*columns, speeds]

    def _tracks(
        self, chunk: ArrayLike, hands: list[Hand], observation: Observation, spec: Spec
    ) -> list[Track]:
        config = self.config
        blocks = np.hsplit(self._checked(chunk) * self._spread + self._centre, len(hands))
        tracks = [
            self._read(block).out_of(self._frame(hand, observation, spec))
            for hand, block in zip(hands, blocks, strict=True)
        ]
        if config.encoding == "timed":
            return tracks
        most, hz = self.steps(spec), spec.control_hz
        arrivals = [
            arcs.arrivals(arc, block[:, -1], hand.pose, most / hz, config.rest_radius) * hz
            for hand, arc, block in zip(hands, tracks, blocks, strict=True)
        ]
        steps = int(np.clip(np.ceil(max(each[-1] for each in arrivals) - 0.01), 1, most))
        return [
            arcs.from_arc(arc, hand.pose, times, steps)
            for hand, arc, times in zip(hands, tracks, arrivals, strict=True)
        ]

    def _read(self, block: Floats) -> Track:
        name, ends = self.config.rotation, self.config.gripper
        after = 3 + len(ROTATION_CHANNELS[name])
        return Track(
            block[:, :3],
            None if name == "none" else from_rows(block[:, 3:after], name),
            None if ends is None else (block[:, after] - ends.open) / (ends.closed - ends.open),
        )

    def _checked(self, chunk: ArrayLike, largest: float = LARGEST) -> Floats:
        values = to_numpy(chunk).astype(np.float64)
        given = values.shape
        if values.ndim == 3 and len(values) == 1:  # A batch of one.
            values = values[0]
        if values.ndim == 1 and self.config.slots == 1:
            values = values[None]
        if values.shape != self.shape:
            raise FormatError(
                f"expected a chunk of shape {self.shape}, with the columns "
                f"{', '.join(self.config.channels)}; got {given}"
            )
        if not (sound := np.abs(values) < largest).all():
            slot, column = np.argwhere(~sound)[0]
            name = self.config.channels[column]
            raise FormatError(f"{name} is {values[slot, column]} in slot {slot} of the chunk")
        return values

    def _hands(self, observation: Observation, spec: Spec) -> list[Hand]:
        oriented = self.config.rotation != "none" or self.config.frame == "wrist"
        return [Hand(ARMS[arm], observation, spec, oriented) for arm in self.config.arms]

    def _frame(self, hand: Hand, observation: Observation, spec: Spec) -> Frame:
        if self.config.camera is not None:
            return camera_frame(observation, self.config.camera)
        return hand.pose if self.config.frame == "wrist" else base_frame(observation, spec)
