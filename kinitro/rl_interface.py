"""What an environment and a policy say to each other: observations, actions and images.

This file stands alone and needs only numpy and pydantic, so any image can carry a copy.

Images are RGB, upright and not mirrored. Depth is float32 metres. Quaternions are xyzw.
A gripper is 0 when open and 1 when closed. The instruction is `extra["task_prompt"]`.
"""

import base64
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Final, Literal, Self, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    FailFast,
    Field,
    GetPydanticSchema,
    PlainSerializer,
    PlainValidator,
)
from pydantic_core import core_schema

__all__ = [
    "Action",
    "ActionKeys",
    "Observation",
    "ProprioKeys",
    "decode_image",
    "encode_image",
    "normalize_quaternion",
    "to_numpy",
]

_Value = TypeVar("_Value")


class ProprioKeys:
    """Standard names for `Observation.proprio` channels."""

    EE_POS: Final = "ee_pos"
    EE_QUAT: Final = "ee_quat"
    EE_VEL_LIN: Final = "ee_vel_lin"
    EE_VEL_ANG: Final = "ee_vel_ang"
    GRIPPER: Final = "gripper"
    JOINT_POS: Final = "joint_pos"
    JOINT_VEL: Final = "joint_vel"
    JOINT_TORQUE: Final = "joint_torque"
    BASE_POS: Final = "base_pos"
    BASE_QUAT: Final = "base_quat"
    BASE_HEADING: Final = "base_heading"
    BASE_VEL: Final = "base_vel"
    LEFT_EE_POS: Final = "left_ee_pos"
    LEFT_EE_QUAT: Final = "left_ee_quat"
    LEFT_GRIPPER: Final = "left_gripper"
    RIGHT_EE_POS: Final = "right_ee_pos"
    RIGHT_EE_QUAT: Final = "right_ee_quat"
    RIGHT_GRIPPER: Final = "right_gripper"
    FORCE: Final = "force"
    TORQUE: Final = "torque"
    IMU_ACC: Final = "imu_acc"
    IMU_GYRO: Final = "imu_gyro"


class ActionKeys:
    """Standard names for `Action.continuous` channels."""

    EE_TWIST: Final = "ee_twist"
    EE_POS_TARGET: Final = "ee_pos_target"
    GRIPPER: Final = "gripper"
    JOINT_VEL: Final = "joint_vel"
    JOINT_POS_TARGET: Final = "joint_pos_target"
    BASE_VEL: Final = "base_vel"
    LEFT_TWIST: Final = "left_twist"
    LEFT_GRIPPER: Final = "left_gripper"
    RIGHT_TWIST: Final = "right_twist"
    RIGHT_GRIPPER: Final = "right_gripper"


def to_numpy(value: Any) -> NDArray[Any]:
    """Convert any library's array or tensor, or lists of them, to a dense NumPy array.

    It may be on any device, in any layout. A float type that NumPy lacks, such as bfloat16,
    becomes float32. Complex values are taken only if they are real.
    """
    if isinstance(value, list | tuple):
        value = [each if isinstance(each, float | int) else to_numpy(each) for each in value]
    elif hasattr(value, "resolve_conj"):
        value = _from_torch(value)
    elif hasattr(value, "todense"):  # SciPy's and JAX's sparse arrays.
        return to_numpy(value.todense())
    elif np.ma.is_masked(value):
        raise ValueError("the array has masked values")
    try:
        array = np.asarray(value)
    except (TypeError, RuntimeError):  # CuPy refuses to leave its device unasked.
        array = np.asarray(value.tolist())
    if array.dtype.kind == "c":
        if array.imag.any():
            raise ValueError("expected real numbers, got complex ones")
        array = array.real
    if array.dtype.type.__module__ == "ml_dtypes":  # The small types of JAX and TensorFlow.
        return array.astype(np.float32)
    return array.astype(np.float64) if array.dtype.type is np.longdouble else array


def _from_torch(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.is_complex():
        tensor = tensor.cdouble()
    elif tensor.is_floating_point() and str(tensor.dtype).removeprefix("torch.") not in _DTYPES:
        tensor = tensor.float()
    return tensor.numpy(force=True)


def _flat(value: Any) -> NDArray[Any]:
    """Convert to one axis where only axes of length 1, such as a batch of one, are in the way."""
    array = to_numpy(value)
    return array.reshape(-1) if array.size == max(array.shape, default=1) else array


def normalize_quaternion(quaternion: ArrayLike) -> NDArray[np.float32]:
    """Scale an xyzw quaternion to unit length. All zeros become no rotation."""
    values = to_numpy(quaternion).astype(np.float32)
    return values / np.linalg.norm(values) if values.any() else np.array([0, 0, 0, 1], np.float32)


_ImageDtype = Literal["uint8", "uint16", "float16", "float32", "float64"]
_DTYPES: Final = get_args(_ImageDtype)
MAX_IMAGE_SIDE: Final = 16_384
_Side = Annotated[int, Field(gt=0, le=MAX_IMAGE_SIDE, strict=True)]


class EncodedImage(BaseModel):
    """An image on the wire: its raw little-endian bytes, row by row."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    data: str | bytes = Field(description="Base64 text in JSON; the bytes themselves in msgpack.")
    shape: list[_Side] = Field(min_length=2, max_length=3)
    dtype: _ImageDtype = "uint8"


def encode_image(image: NDArray[Any]) -> dict[str, Any]:
    """Turn an array into `{"data": base64, "shape": [...], "dtype": name}`."""
    encoded = _raw_image(to_numpy(image))
    encoded["data"] = base64.b64encode(encoded["data"]).decode("ascii")
    return encoded


def _raw_image(image: NDArray[Any]) -> dict[str, Any]:
    dtype = image.dtype
    if dtype.type.__name__ not in _DTYPES:
        raise ValueError(f"an image holds one of {', '.join(_DTYPES)}, not {dtype}")
    if image.ndim not in (2, 3) or not image.size or max(image.shape) > MAX_IMAGE_SIDE:
        raise ValueError(
            f"an image has 2 or 3 sides, each from 1 to {MAX_IMAGE_SIDE}; got {image.shape}"
        )
    return {
        "data": image.astype(dtype.newbyteorder("<"), copy=False).tobytes(),
        "shape": list(image.shape),
        "dtype": dtype.type.__name__,
    }


def decode_image(encoded: Mapping[str, Any] | NDArray[Any]) -> NDArray[Any]:
    """Turn the result of `encode_image` into a writable array. An array passes through."""
    if isinstance(encoded, np.ndarray):
        return encoded
    image = EncodedImage.model_validate(encoded)
    raw = base64.b64decode(image.data, validate=True) if isinstance(image.data, str) else image.data
    dtype = np.dtype(image.dtype).newbyteorder("<")
    expected = math.prod(image.shape) * dtype.itemsize
    if len(raw) != expected:
        raise ValueError(
            f"a {image.dtype} image of shape {image.shape} has {expected} bytes, got {len(raw)}"
        )
    return np.frombuffer(raw, dtype).reshape(image.shape).astype(image.dtype)


def _require_rgb(image: NDArray[Any]) -> NDArray[Any]:
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise ValueError(f"expected uint8 (height, width, 3), got {image.dtype} {image.shape}")
    return image


def _require_depth(image: NDArray[Any]) -> NDArray[Any]:
    if image.dtype != np.float32 or image.ndim != 2:
        raise ValueError(f"expected float32 (height, width), got {image.dtype} {image.shape}")
    return image


_Image = Annotated[
    NDArray[Any],
    PlainValidator(decode_image, json_schema_input_type=EncodedImage),
    PlainSerializer(encode_image, return_type=dict[str, Any]),
]
_Vector = Annotated[list[float], FailFast()]
_Three = Field(min_length=3, max_length=3)
_Four = Field(min_length=4, max_length=4)


def _from_python(convert: Callable[[Any], Any]) -> GetPydanticSchema:
    """Convert Python's values before they are validated. JSON is validated as it is."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.json_or_python_schema(
            handler(source), core_schema.no_info_before_validator_function(convert, handler(source))
        )
    )


def _channel_values(value: Any) -> Any:
    if type(value) is list and {*map(type, value)} <= {float, int}:
        return value
    array = _flat(value)
    # What is no array, such as a generator, is left for pydantic to judge.
    return array.tolist() if array.dtype.kind in "biuf" else value


def _choice(value: Any) -> Any:
    if type(value) is int:
        return value
    array = to_numpy(value)
    return array.item() if array.size == 1 else array.tolist()


def _named(channels: Mapping[str, _Value], key: str, kind: str) -> _Value:
    if key not in channels:
        raise KeyError(f"no {kind} {key!r}; there are: {', '.join(sorted(channels)) or 'none'}")
    return channels[key]


def _concatenate(
    channels: Mapping[str, list[float]], keys: Iterable[str] | None, kind: str
) -> NDArray[np.float64]:
    order = sorted(channels) if keys is None else keys
    return np.array([value for key in order for value in _named(channels, key, kind)], np.float64)


class Observation(BaseModel):
    """What a policy sees at one step. Images are arrays here, and encoded on the wire."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    rgb: dict[str, Annotated[_Image, AfterValidator(_require_rgb)]] = Field(default_factory=dict)
    depth: dict[str, Annotated[_Image, AfterValidator(_require_depth)]] = Field(
        default_factory=dict
    )
    proprio: dict[str, _Vector] = Field(default_factory=dict)
    cam_intrinsics: dict[str, Annotated[list[Annotated[list[float], _Three]], _Three]] = Field(
        default_factory=dict, description="3x3. Pixel centres are at whole numbers."
    )
    cam_extrinsics: dict[str, Annotated[list[Annotated[list[float], _Four]], _Four]] = Field(
        default_factory=dict, description="4x4, camera to world; x right, y down, z forward."
    )
    extra: dict[str, Any] = Field(default_factory=dict)

    def get_proprio(self, key: str) -> NDArray[np.float64]:
        return _concatenate(self.proprio, [key], "proprio channel")

    def proprio_array(self, keys: Iterable[str] | None = None) -> NDArray[np.float64]:
        """The named channels end to end; without `keys`, all of them in sorted order."""
        return _concatenate(self.proprio, keys, "proprio channel")

    def get_image(self, camera: str) -> NDArray[np.uint8]:
        return _named(self.rgb, camera, "camera")

    def get_depth(self, camera: str) -> NDArray[np.float32]:
        return _named(self.depth, camera, "depth camera")

    @property
    def images(self) -> dict[str, NDArray[np.uint8]]:
        """Every camera's RGB image, in sorted order."""
        return dict(sorted(self.rgb.items()))

    def to_payload(self, include_images: bool = True, *, binary: bool = False) -> dict[str, Any]:
        """The form that goes on the wire. With `binary`, image bytes skip base64."""
        encode = _raw_image if binary else encode_image
        rgb, depth = (self.rgb, self.depth) if include_images else ({}, {})
        return {
            "rgb": {camera: encode(image) for camera, image in rgb.items()},
            "depth": {camera: encode(image) for camera, image in depth.items()},
            "proprio": self.proprio,
            "cam_intrinsics": self.cam_intrinsics,
            "cam_extrinsics": self.cam_extrinsics,
            "extra": self.extra,
        }

    def __eq__(self, other: object) -> bool:
        # Pydantic's own comparison cannot take arrays.
        if not isinstance(other, Observation):
            return NotImplemented
        return self.to_payload(binary=True) == other.to_payload(binary=True)


class Action(BaseModel):
    """What a policy does at one step. Every continuous channel is a list, also `gripper`."""

    model_config = ConfigDict(extra="forbid")

    continuous: dict[str, Annotated[_Vector, _from_python(_channel_values)]] = Field(
        default_factory=dict
    )
    discrete: dict[str, Annotated[int, _from_python(_choice)]] = Field(default_factory=dict)
    extra: dict[str, Any] = Field(default_factory=dict)

    def get_continuous(self, key: str) -> NDArray[np.float64]:
        return _concatenate(self.continuous, [key], "continuous channel")

    def continuous_array(self, keys: Iterable[str] | None = None) -> NDArray[np.float64]:
        """The named channels end to end; without `keys`, all of them in sorted order."""
        return _concatenate(self.continuous, keys, "continuous channel")

    def to_array(self, keys: Iterable[str] | None = None) -> NDArray[np.float64]:
        """Return `continuous_array`, under the original Kinitro's name for it."""
        return self.continuous_array(keys)

    @classmethod
    def from_array(cls, array: ArrayLike, schema: Mapping[str, int]) -> Self:
        """Cut an array or tensor into channels. `schema` gives their lengths, in order."""
        values = _flat(array).astype(np.float64)
        if any(length < 1 for length in schema.values()):
            raise ValueError(f"every length in the schema must be positive, got {dict(schema)}")
        total = sum(schema.values())
        if values.shape != (total,):
            raise ValueError(
                f"the schema {dict(schema)} needs {total} values, got shape {values.shape}"
            )
        parts = np.split(values, np.cumsum(list(schema.values()), dtype=int))
        return cls(
            continuous={key: part.tolist() for key, part in zip(schema, parts, strict=False)}
        )
