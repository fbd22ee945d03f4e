"""The file beside a checkpoint that says what the model's numbers are."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from kinitro.errors import KinitroError
from kinitro.prediction import ARMS, ArmName
from kinitro.protocol import MAX_CHUNK_LENGTH

RotationName = Literal[
    "quaternion_xyzw",
    "quaternion_wxyz",
    "yaw_pitch_roll",
    "rotation_vector",
    "6d_columns",
    "6d_rows",
    "none",
]
ROTATION_CHANNELS: dict[RotationName, tuple[str, ...]] = {
    "quaternion_xyzw": ("qx", "qy", "qz", "qw"),
    "quaternion_wxyz": ("qw", "qx", "qy", "qz"),
    "yaw_pitch_roll": ("yaw", "pitch", "roll"),
    "rotation_vector": ("rx", "ry", "rz"),
    "6d_columns": ("r00", "r10", "r20", "r01", "r11", "r21"),
    "6d_rows": ("r00", "r01", "r02", "r10", "r11", "r12"),
    "none": (),
}

LARGEST = 10**6
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]


class FormatError(KinitroError):
    """A format does not fit its statistics, the model's output or the environment."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)


class Gripper(Section):
    """The model's own values."""

    open: Number
    closed: Number

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if abs(self.open - self.closed) < 1 / LARGEST:
            raise ValueError("open and closed are the same value")
        return self


class Normalisation(Section):
    method: Literal["mean_std", "min_max", "quantiles"]
    per: Literal["dimension", "slot"]
    file: str = Field(
        default="action_statistics.json",
        pattern=r"^[^\x00-\x1f]+$",
        description="Relative to the config.",
    )


class FormatConfig(Section):
    """Whatever would silently change the actions has no default."""

    embodiment: str = Field(min_length=1, description="The robot that the model was trained for.")
    arms: list[ArmName] = Field(default=["ee"], min_length=1, description="In a row's order.")
    frame: Literal["base", "wrist", "camera"]
    camera: str | None = None
    rotation: RotationName
    gripper: Gripper | None
    encoding: Literal["timed", "arc_length"]
    slots: int = Field(gt=0, le=MAX_CHUNK_LENGTH, description="Rows in a chunk.")
    seconds: float | None = Field(
        default=None, gt=0, le=60, description="What an arc-length chunk spans."
    )
    rest_radius: float = Field(
        default=0.001,
        ge=0,
        le=LARGEST,
        description="Metres. An arc that stays within it is an arm at rest.",
    )
    replan: int = Field(
        default=MAX_CHUNK_LENGTH, gt=0, le=MAX_CHUNK_LENGTH, description="Steps to play of each."
    )
    normalisation: Normalisation | None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.frame == "camera") != (self.camera is not None):
            raise ValueError('give "camera" if, and only if, the frame is "camera"')
        if (self.encoding == "arc_length") != (self.seconds is not None):
            raise ValueError('give "seconds" if, and only if, the encoding is "arc_length"')
        if len(set(self.arms)) < len(self.arms):
            raise ValueError(f'"arms" names each of {", ".join(ARMS)} at most once')
        return self

    @property
    def channels(self) -> list[str]:
        """What each column of a chunk is."""
        names = ["x", "y", "z", *ROTATION_CHANNELS[self.rotation]]
        names += ["gripper"] * (self.gripper is not None)
        names += ["speed"] * (self.encoding == "arc_length")
        return [f"{arm}.{name}" for arm in self.arms for name in names]

    @property
    def fingerprint(self) -> dict[str, Any]:
        """Everything that statistics depend on. Left readable, so a mismatch can be named."""
        unrelated: Any = {"replan": True, "rest_radius": True, "normalisation": {"file"}}
        return self.model_dump(mode="json", exclude=unrelated) | {"channels": self.channels}
