"""Makes a video of a stored episode, by playing its actions again."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kinitro.errors import KinitroError, UsageError, one_line
from kinitro.host.concurrency import blocking
from kinitro.host.runtimes import RuntimeOptions, open_runtime
from kinitro.host.scoring.replaying import check_episode
from kinitro.host.workers.reopen import Reopened, reopen, scene_of
from kinitro.results import RecordedAction
from kinitro.runs.disclosure import without_seed
from kinitro.runs.entries import RunLike
from kinitro.runs.output import default_folder
from kinitro.runs.picking import file_stem, pick
from kinitro.runs.store import Run, StoredEpisode
from kinitro.runs.video import Picture, compose, encoding
from kinitro.worker.filming import Reel, frame_stride

if TYPE_CHECKING:
    from kinitro.host.showing.overlay import Overlay

_SIZE = re.compile(r"\s*([0-9]{1,4})\s*(?:[x\N{MULTIPLICATION SIGN}]\s*([0-9]{1,4})\s*)?", re.I)
_SIDES = range(8, 4097)
_SHORTEST_SECONDS = 2.0


@dataclass(frozen=True)
class View:
    """How to look at an episode. By default, as its policy did."""

    size: str | None = None
    cameras: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    max_fps: int | None = None
    overlay: bool = False

    def __post_init__(self) -> None:
        if self.size is not None and not self.pixels:
            raise UsageError(
                f"a size is like 480 or 1280x720, each side from {_SIDES[0]} to {_SIDES[-1]}; "
                f"got {self.size!r}"
            )
        if "prompt" in self.options:
            raise UsageError("a replay shows the prompt that the policy had; give it to `eval`")

    @property
    def pixels(self) -> tuple[int, int] | None:
        if not (parts := _SIZE.fullmatch(self.size or "")):
            return None
        width, height = int(parts[1]), int(parts[2] or parts[1])
        return (width, height) if width in _SIDES and height in _SIDES else None

    def arguments(self, recorded: Mapping[str, Any]) -> dict[str, Any]:
        """A family without these two options has its own pictures picked out and scaled."""
        names = (name.strip() for text in self.cameras for name in text.split(","))
        cameras = list(dict.fromkeys(filter(None, names)))
        options = dict(recorded)
        if cameras and "cameras" in options:
            options["cameras"] = cameras
        if self.pixels and "image_size" in options:
            width, height = self.pixels
            options["image_size"] = width if width == height else f"{width}x{height}"
        return {"options": {**options, **self.options}, "cameras": cameras, "max_fps": self.max_fps}


@dataclass(frozen=True)
class Video:
    path: Path
    episode: StoredEpisode
    frames: int
    last_frame: Picture = field(repr=False)
    caveat: str | None
    """Why the trajectory hash cannot vouch for it. None if it does."""
    undrawn: Sequence[str] = ()
    """What an overlay had to leave out, and why."""


async def replay_async(
    run: RunLike,
    episode: str | None = None,
    *,
    entrant: str | None = None,
    size: str | int | None = None,
    cameras: Sequence[str] = (),
    options: Mapping[str, Any] | None = None,
    overlay: bool = False,
    out: str | os.PathLike[str] | None = None,
    runtime: str | RuntimeOptions = "process",
    families: Sequence[str] = (),
) -> Video:
    """Write an MP4 of one episode. The arguments are `kinitro replay`'s."""
    run = run if isinstance(run, Run) else Run(run)
    view = View(None if size is None else str(size), cameras, options or {}, overlay=overlay)
    stored = pick(run, episode, entrant)
    path = Path(out) if out is not None else default_folder(run, "videos")
    if path.is_dir() or not path.suffix:
        path /= f"{file_stem(run, stored)}{'-overlay' * overlay}.mp4"
    elif path.suffix.lower() != ".mp4":
        raise UsageError(f"--out is a folder or an .mp4 file, not {path.name}")
    require_actions(run, stored.slot.family)
    async with (
        open_runtime(runtime) as place,
        reopen(run, stored.slot.family, place, 1, families) as reopened,
    ):
        return await film(run, stored, reopened, view, path)


replay = blocking(replay_async)


def require_actions(run: Run, family: str) -> None:
    if not run.plan.families[family].verifiable:
        raise KinitroError(f"{family} runs an episode loop of its own, so no actions were stored")


async def film(
    run: Run, stored: StoredEpisode, reopened: Reopened, view: View, path: Path
) -> Video:
    """Leaves no file if the replay is not the stored episode."""
    actions = run.actions(stored.position)
    if actions is None:
        raise KinitroError(f"the actions of {stored.slot} are gone from the run")
    if stored.result.extra.crashed:
        actions = actions[:-1]
    scene = scene_of(run, stored)
    arguments = scene | view.arguments(scene["options"]) | {"actions": actions}
    caveat = _caveat(stored, reopened)
    notes = ["PRIVILEGED."] * run.plan.privileged + [caveat or "Its trajectory hash matches."]
    title = one_line(f"{stored.slot} ({stored.slot.entrant})")
    overlay = await _overlay(reopened, arguments) if view.overlay else None
    with encoding(path, {"title": title, "comment": " ".join(notes)}) as encoder:
        reel: Reel | None = None
        while reel is None or reel.next_step is not None:
            reel = await _next_reel(reopened, stored, arguments, reel)
            for frame in reel.frames:
                if overlay is None:
                    picture = compose(frame, view.pixels)
                else:
                    picture = overlay.picture(reel, frame, encoder.frames, view.pixels)
                encoder.add(picture, _fps(reel, actions, view))
        doubts = ["an option given with -o may change it"] * bool(view.options) + reopened.changes
        if differing := _difference(stored, reel, by_hash=not caveat or bool(doubts)):
            cause = "; ".join(doubts[:3]) or await _cause(run, stored, reopened)
            if reopened.other_files:
                cause += f"; the family's {reopened.other_files}"
            raise KinitroError(
                f"the replay of {stored.slot} is not the stored episode, so no video was written: "
                f"its {differing} differs ({cause})"
            )
    assert encoder.last is not None
    undrawn = [*overlay.undrawn] if overlay else []
    return Video(path, stored, encoder.frames, encoder.last, caveat, undrawn)


async def _overlay(reopened: Reopened, arguments: Mapping[str, Any]) -> "Overlay":
    from kinitro.host.showing.overlay import Overlay  # SciPy and Pillow are slow to import.

    spec = await reopened.fleet.describe(arguments["env_id"], arguments["options"])
    return Overlay(spec, arguments["actions"])


async def _next_reel(
    reopened: Reopened, stored: StoredEpisode, arguments: Mapping[str, Any], last: Reel | None
) -> Reel:
    try:
        answer = await reopened.fleet.call("film", **arguments, start=last.next_step if last else 0)
    except KinitroError as error:
        raise type(error)(without_seed(str(error), stored.result.extra.seed)) from None
    reel = Reel.model_validate(answer)
    if last and last.closing_sha256 != reel.opening_sha256:
        raise KinitroError(f"{stored.slot} went two ways in two replays, so no video was written")
    return reel


def _fps(reel: Reel, actions: Sequence[RecordedAction], view: View) -> float:
    """Real time, unless that would be over before anyone could look."""
    if reel.fps:
        return reel.fps
    stride = frame_stride(reel.control_hz, view.max_fps)
    return min(reel.control_hz / stride, (len(actions) / stride + 1) / _SHORTEST_SECONDS)


def _caveat(stored: StoredEpisode, reopened: Reopened) -> str | None:
    if stored.result.extra.crashed:
        return "Unconfirmed: it stops before the action that broke the simulator."
    if not reopened.exact:
        return "Approximate: this family replays inexactly, so only the outcome is confirmed."
    return None


def _difference(stored: StoredEpisode, reel: Reel, by_hash: bool) -> str | None:
    if reel.success != stored.result.success:
        return "outcome"
    if by_hash and reel.closing_sha256 != stored.result.extra.trajectory_sha256:
        return "trajectory hash"
    return None


async def _cause(run: Run, stored: StoredEpisode, reopened: Reopened) -> str:
    if await check_episode(run, stored, reopened):
        return "`kinitro verify` may say why"
    return (
        "the episode verifies, but rendering changes this simulator's state, "
        "and a video needs images that the policy was not sent"
    )
