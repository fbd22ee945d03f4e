"""Pictures of a recorded episode, a few at a time, so that no answer is large."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, validate_call

from kinitro.errors import UsageError, nearest
from kinitro.rl_interface import Action, Observation
from kinitro.worker.contract import Environment, Footage, Options
from kinitro.worker.episode import Episode, Limits
from kinitro.worker.workbench import Seed, Workbench

REEL_BYTES = 8 << 20
Shots = Iterator[tuple[Observation, int | None]]
"""Each frame, with the step of the next one."""


class Reel(BaseModel):
    """What `film()` returns. Its hashes let a caller check that reels join up."""

    frames: list[Observation]
    control_hz: float
    opening_sha256: str = Field(description="The trajectory hash at the first frame.")
    closing_sha256: str = Field(description="At `next_step`, or else at the end.")
    next_step: int | None = Field(description="Where the next reel starts, if there is one.")
    success: bool
    fps: float | None = Field(default=None, description="Of `Footage`, whose frames are its steps.")
    prompt: str | None = Field(default=None, description="For `Footage`, whose frames have none.")


class Filming(Workbench):
    _paused: tuple[object, Episode] | None = None

    @validate_call
    def film(
        self,
        env_id: str,
        seed: Seed,
        options: dict[str, Any] | None = None,
        actions: list[Action] | None = None,
        max_timesteps: PositiveInt | None = None,
        cameras: list[str] | None = None,
        start: NonNegativeInt = 0,
        max_fps: PositiveInt | None = None,
    ) -> dict[str, Any]:
        """Observations of recorded actions, from step `start` until a reel is full.

        Steps are skipped evenly to keep under `max_fps`. The last is always shown.
        """
        actions, chosen = actions or [], self._checked_options(options)
        scene = env_id, seed, options, actions, max_timesteps
        paused, self._paused = self._paused, None
        if paused is not None and paused[0] == (scene, start) and paused[1].env is self._env:
            episode = paused[1]
        else:
            env = self._open(self._checked_id(env_id), chosen, True)
            limits = Limits.of(self._family.metadata, max_timesteps)
            episode = Episode(env, limits, monitor=self._monitor)
            episode.reset(seed)
            _advance(episode, actions, start)
        names = _checked_cameras(episode, cameras)
        fps = prompt = None
        if episode.env.has_footage():
            _advance(episode, actions, len(actions))
            prompt = episode.observe().extra.get("task_prompt")
            footage = episode.env.footage()
            stride = frame_stride(footage.fps, max_fps)
            fps, shots = footage.fps / stride, _footage_shots(footage, start, stride)
        else:
            shots = _step_shots(episode, actions, frame_stride(episode.spec.control_hz, max_fps))
        opening = episode.trajectory_sha256
        frames, size, next_step = [], 0, None
        for frame, next_step in shots:
            frame.rgb = {name: frame.rgb[name] for name in names}
            frame.depth = {name: frame.depth[name] for name in names if name in frame.depth}
            frame.extra.pop("state", None)
            frames.append(frame)
            size += sum(image.nbytes for image in (*frame.rgb.values(), *frame.depth.values()))
            if next_step is not None and size >= REEL_BYTES:
                self._paused = (scene, next_step), episode
                break
        return Reel(
            frames=frames,
            control_hz=episode.spec.control_hz,
            opening_sha256=opening,
            closing_sha256=episode.trajectory_sha256,
            next_step=next_step,
            success=bool(episode.last.success),
            fps=fps,
            prompt=prompt if isinstance(prompt, str) else None,
        ).model_dump()

    def _open(self, env_id: str, options: Options, cameras: bool) -> Environment[Any]:
        self._paused = None  # Whoever opens the simulator is about to disturb it.
        return super()._open(env_id, options, cameras)


def frame_stride(control_hz: float, max_fps: int | None) -> int:
    """Steps from one frame to the next."""
    return int(-(-control_hz // max_fps)) if max_fps else 1


def _step_shots(episode: Episode, actions: list[Action], stride: int) -> Shots:
    moved = True
    while moved:
        frame = episode.observe()
        moved = _advance(episode, actions, len(episode.actions) + stride)
        yield frame, len(episode.actions) if moved else None


def _footage_shots(footage: Footage, start: int, stride: int) -> Shots:
    last = footage.length - 1
    for index in range(start, last, stride):
        yield footage.frame(index), min(index + stride, last)
    yield footage.frame(last), None


def _advance(episode: Episode, actions: list[Action], step: int) -> bool:
    """Play on to `step`, or to the end. False if that was reached already."""
    before = len(episode.actions)
    for action in actions[before:step]:
        if not episode.finished:
            episode.step(action)
    return len(episode.actions) > before


def _checked_cameras(episode: Episode, wanted: list[str] | None) -> list[str]:
    known = episode.spec.observation.cameras
    if not known:
        raise UsageError("the episode had no camera; if its family has one, name it with --camera")
    for name in wanted or ():
        if name not in known:
            raise UsageError(f"there is no camera {name!r}. {nearest(name, known)}")
    return wanted or list(known)
