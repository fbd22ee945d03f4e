"""How a spec's observations and actions become the columns of a LeRobot dataset."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
import orjson
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel

from kinitro.errors import KinitroError, UsageError
from kinitro.rl_interface import Action, Observation
from kinitro.runs.dataset.figures import PixelSums
from kinitro.spec import Channel, Spec

PROMPT = "task_prompt"
Feature = dict[str, Any]
_PICTURE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


@dataclass(frozen=True)
class Rows:
    """Consecutive steps of one episode, with their pictures compressed."""

    prompts: list[str]
    numbers: dict[str, NDArray[Any]]
    encoded: dict[str, pa.Array]
    pixels: dict[str, PixelSums]


def feature(dtype: str, shape: Sequence[int], names: Sequence[str] | None = None) -> Feature:
    return {"dtype": dtype, "shape": list(shape), "names": names}


def arrow_column(values: NDArray[Any]) -> pa.Array:
    """As LeRobot stores it: one number plainly, and a vector at a fixed size."""
    flat, width = pa.array(values.ravel()), values.shape[1]
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


class Columns:
    def __init__(self, env_id: str, spec: Spec) -> None:
        if spec.action.extra:
            raise UsageError(f"{env_id} takes text as its action, and a dataset's are numbers")
        self.env_id, self.spec = env_id, spec
        self._idle = spec.action.idle()
        self._other_extras = [key for key in spec.observation.extra if key != PROMPT]
        self._optional = [
            name
            for channels in (spec.action.continuous, spec.action.discrete)
            for name, channel in channels.items()
            if not channel.required
        ]

    def require_same(self, other: "Columns") -> None:
        """Equal shapes are not enough: a column must mean one thing throughout."""
        ours, theirs = self._meanings(), other._meanings()
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            raise UsageError(
                f"{self.env_id} and {other.env_id} differ in {differing[0]}, "
                "so they need a dataset each"
            )
        if list(ours) != list(theirs):
            raise UsageError(f"{self.env_id} and {other.env_id} order their channels differently")

    def _meanings(self) -> dict[str, object]:
        seen, action = self.spec.observation, self.spec.action
        parts: dict[str, Mapping[str, BaseModel]] = {
            "proprio channel": seen.proprio,
            "camera": seen.cameras,
            "action channel": action.continuous | action.discrete,
        }
        return {
            f"the {kind} {name!r}": part.model_dump(exclude={"description"})
            for kind, named in parts.items()
            for name, part in named.items()
        } | {"control rate": self.spec.control_hz, "extra keys": set(self._other_extras)}

    def features(self, sample: Rows) -> dict[str, Feature]:
        """A spec does not say whether cameras come with matrices; `sample` shows it."""
        names = {
            "observation.state": _value_names(self.spec.observation.proprio),
            "action": [*_value_names(self.spec.action.continuous), *self.spec.action.discrete],
        }
        features = {
            key: feature(values.dtype.name, values.shape[1:], names.get(key))
            for key, values in sample.numbers.items()
        }
        axes = ["height", "width", "channels"]
        for name, camera in self.spec.observation.cameras.items():
            features[f"observation.images.{name}"] = feature("image", camera.shape, axes)
            if camera.depth:
                features[f"observation.images.{name}_depth"] = {
                    **feature("image", (*camera.shape[:2], 1), axes),
                    "info": {"is_depth_map": True, "depth_unit": "m"},
                }
        if self._other_extras:
            features["extra"] = feature("string", [1])
        return features

    def rows(self, seen: Sequence[Observation], actions: Sequence[Action]) -> Rows:
        """Each action is paired with the observation that it answered."""
        if len(seen) != len(actions):
            raise KinitroError(f"{len(seen)} observations came for {len(actions)} actions")
        pictures: dict[str, list[NDArray[Any]]] = {}
        for name, camera in self.spec.observation.cameras.items():
            pictures[f"observation.images.{name}"] = [each.rgb[name] for each in seen]
            if camera.depth:
                pictures[f"observation.images.{name}_depth"] = [each.depth[name] for each in seen]
        encoded = {key: _picture_column(images) for key, images in pictures.items()}
        if self._other_extras:
            extras = ({key: each.extra[key] for key in self._other_extras} for each in seen)
            encoded["extra"] = pa.array([orjson.dumps(extra).decode() for extra in extras])
        return Rows(
            prompts=[each.extra.get(PROMPT, self.env_id) for each in seen],
            numbers=self._numbers(seen, actions),
            encoded=encoded,
            pixels={key: PixelSums.of(images) for key, images in pictures.items()},
        )

    def _numbers(
        self, seen: Sequence[Observation], actions: Sequence[Action]
    ) -> dict[str, NDArray[Any]]:
        columns: dict[str, list[Any]] = {"action": [self._vector(each) for each in actions]}
        if proprio := list(self.spec.observation.proprio):
            columns["observation.state"] = [each.proprio_array(proprio) for each in seen]
        for name in self._optional:
            columns[f"given.{name}"] = [
                [name in each.continuous or name in each.discrete] for each in actions
            ]
        for name in seen[0].cam_intrinsics:
            columns[f"cam_intrinsics.{name}"] = [each.cam_intrinsics[name] for each in seen]
        for name in seen[0].cam_extrinsics:
            columns[f"cam_extrinsics.{name}"] = [each.cam_extrinsics[name] for each in seen]
        # Matrices are flattened, since LeRobot's tools cannot merge a column that has two axes.
        return {
            key: np.array(values, np.float32).reshape(len(seen), -1)
            for key, values in columns.items()
        }

    def _vector(self, action: Action) -> list[float]:
        continuous = self._idle.continuous | action.continuous
        discrete = self._idle.discrete | action.discrete
        return [*(value for values in continuous.values() for value in values), *discrete.values()]


def _value_names(channels: Mapping[str, Channel]) -> list[str]:
    return [
        f"{name}[{index}]" for name, channel in channels.items() for index in range(*channel.shape)
    ]


def _picture_column(images: Sequence[NDArray[Any]]) -> pa.Array:
    """Lossless both: PNG for colour, and TIFF for depth, which PNG could hold only rounded."""
    files = _pngs(images) if images[0].ndim == 3 else map(_tiff, images)
    return pa.array([{"bytes": file, "path": None} for file in files], _PICTURE)


def _pngs(images: Sequence[NDArray[Any]]) -> Iterator[bytes]:
    """Pillow tries every filter on every row, which takes twice as long and saves nothing."""
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.thread_count = "rgb24", 1
    encoder.options = {"pred": "sub", "compression_level": "1"}
    for image in images:
        [packet] = encoder.encode(av.VideoFrame.from_ndarray(image, "rgb24"))
        yield bytes(packet)


def _tiff(image: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "TIFF", compression="tiff_adobe_deflate")
    return file.getvalue()
