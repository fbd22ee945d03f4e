"""Turns observations into an MP4 that any browser plays."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from kinitro.errors import KinitroError
from kinitro.rl_interface import Observation
from kinitro.runs.output import replacing

Picture = NDArray[np.uint8]
_SMALLEST_SIDE = 256
_ACROSS = 3
_BT601 = 6


def compose(
    observation: Observation,
    size: tuple[int, int] | None = None,
    draw: Callable[[str, Picture], Picture] | None = None,
) -> Picture:
    """Its cameras side by side, each at `size` (width, height), or else enlarged if it is small.

    `draw` is given each camera's name and resized picture, and gives the one to show.
    """
    views = [_resized(view, size) for view in observation.rgb.values()]
    if draw is not None:
        views = [*map(draw, observation.rgb, views)]
    for metres in observation.depth.values():
        brightness = 255 / (1 + np.nan_to_num(metres, nan=np.inf).clip(0))
        views.append(_resized(np.dstack([brightness.astype(np.uint8)] * 3), size))
    height, width = (max(view.shape[axis] for view in views) for axis in (0, 1))
    across = len(views) if len(views) <= _ACROSS else math.ceil(math.sqrt(len(views)))
    sheet = np.zeros((math.ceil(len(views) / across) * height, across * width, 3), np.uint8)
    for index, view in enumerate(views):
        top = index // across * height + (height - view.shape[0]) // 2
        left = index % across * width + (width - view.shape[1]) // 2
        sheet[top : top + view.shape[0], left : left + view.shape[1]] = view
    # Browsers play only video whose colour is stored for each two-by-two block.
    return np.pad(sheet, [(0, len(sheet) % 2), (0, sheet.shape[1] % 2), (0, 0)], mode="edge")


def _resized(view: Picture, size: tuple[int, int] | None) -> Picture:
    """By repeating or dropping pixels, so that nothing is shown that was not there."""
    height, width, _ = view.shape
    factor = math.ceil(_SMALLEST_SIDE / max(height, width))
    new_width, new_height = size or (width * factor, height * factor)
    if (new_width, new_height) == (width, height):
        return view
    rows = np.arange(new_height) * height // new_height
    columns = np.arange(new_width) * width // new_width
    resized: Picture = view.take(rows, axis=0).take(columns, axis=1)
    return resized


class Encoder:
    def __init__(self, container: av.container.OutputContainer) -> None:
        self.frames = 0
        self.last: Picture | None = None
        self._container = container
        self._stream: av.VideoStream | None = None

    def add(self, picture: Picture, fps: float) -> None:
        """The first picture settles the size and the rate."""
        if self._stream is None:
            options = {"crf": "18", "preset": "veryfast", "threads": "2"}
            rate = Fraction(fps).limit_denominator(1000)
            self._stream = self._container.add_stream("libx264", rate, options)
            self._stream.height, self._stream.width, _ = picture.shape
            self._stream.pix_fmt = "yuv420p"
            # What FFmpeg converts by. Left unsaid, players assume another for large pictures.
            self._stream.codec_context.colorspace = _BT601
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        self.frames, self.last = self.frames + 1, picture


@contextmanager
def encoding(path: Path, metadata: Mapping[str, str]) -> Iterator[Encoder]:
    """The file appears whole, and only if the block ends without an error."""
    with (
        writing(path),
        replacing(path) as partial,
        av.open(partial.absolute(), "w", "mp4", {"movflags": "faststart"}) as container,
    ):
        container.metadata.update(metadata)
        yield Encoder(container)
        container.mux(container.streams.video[0].encode())


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KinitroError(
            f"cannot write {path.name} in {path.parent.absolute()}: {error.strerror or error}. "
            "Choose another place with --out"
        ) from error
    except av.FFmpegError as error:
        raise KinitroError(f"cannot write {path.name}: {error.strerror or error}") from error


def jpeg(picture: Picture) -> bytes:
    codec = av.CodecContext.create("mjpeg", "w")
    assert isinstance(codec, av.VideoCodecContext)
    codec.height, codec.width, _ = picture.shape
    codec.pix_fmt, codec.time_base, codec.qmax = "yuvj444p", Fraction(1), 4
    return b"".join(map(bytes, codec.encode(av.VideoFrame.from_ndarray(picture, "rgb24"))))
