"""A hand's poses, and the frames that they are written in."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from kinitro.errors import nearest
from kinitro.miner.formats.config import FormatError
from kinitro.miner.formats.rotations import Floats, from_rows
from kinitro.rl_interface import Observation, ProprioKeys, to_numpy
from kinitro.spec import Spec


class Frame(NamedTuple):
    """In the world. Its rotation is None for a hand that only reports its position."""

    position: Floats
    rotation: Rotation | None


@dataclass(frozen=True)
class Track:
    """One arm's poses, a row for each. The pose that it starts from is not among them."""

    positions: Floats
    rotations: Rotation | None = None
    """None holds the orientation that the hand has."""
    grippers: Floats | None = None
    """Commands: 0 open, 1 closed."""

    def __post_init__(self) -> None:
        for name in ("positions", "grippers"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, to_numpy(values).astype(np.float64))

    def out_of(self, frame: Frame) -> "Track":
        """From `frame`'s coordinates to the world's."""
        assert frame.rotation is not None
        return replace(
            self,
            positions=frame.rotation.apply(self.positions) + frame.position,
            rotations=None if self.rotations is None else frame.rotation * self.rotations,
        )

    def into(self, frame: Frame) -> "Track":
        assert frame.rotation is not None
        inverse = frame.rotation.inv()
        return self.out_of(Frame(-inverse.apply(frame.position), inverse))


def observed_frame(observation: Observation, position: str, quaternion: str | None) -> Frame:
    """From the proprio channels of these names."""

    def read(key: str, length: int) -> Floats:
        if key not in observation.proprio:
            known = ", ".join(observation.proprio) or "none"
            raise FormatError(f"the observation has no {key!r}; its channels are: {known}")
        values = observation.get_proprio(key)
        if values.shape != (length,) or not np.isfinite(values).all():
            raise FormatError(f"{key!r} should be {length} finite values, got {values.tolist()}")
        return values

    origin = read(position, 3)
    if quaternion is None:
        return Frame(origin, None)
    return Frame(origin, from_rows(read(quaternion, 4)[None], "quaternion_xyzw")[0])


def base_frame(observation: Observation, spec: Spec) -> Frame:
    if spec.base is not None:
        return Frame(np.array(spec.base.position), Rotation.from_quat(spec.base.quaternion))
    if ProprioKeys.BASE_POS not in observation.proprio:
        raise FormatError("the base frame is unknown: the spec has no `base`, and no base_pos came")
    return observed_frame(observation, ProprioKeys.BASE_POS, ProprioKeys.BASE_QUAT)


def camera_frame(observation: Observation, camera: str) -> Frame:
    if camera not in observation.cam_extrinsics:
        raise FormatError(
            f"the observation has no matrix for the camera {camera!r}; matrices come only with "
            f"images. {nearest(camera, observation.cam_extrinsics)}"
        )
    matrix = np.array(observation.cam_extrinsics[camera])
    axes = matrix[:3, :3]
    rigid = np.isfinite(matrix).all() and np.abs(axes @ axes.T - np.eye(3)).max() < 1e-3
    if not rigid or np.linalg.det(axes) < 0:
        raise FormatError(f"the matrix of the camera {camera!r} is not a rotation and a shift")
    return Frame(matrix[:3, 3], Rotation.from_matrix(axes))
