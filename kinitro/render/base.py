"""What every MuJoCo camera renderer offers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import mujoco
import numpy as np
from numpy.typing import NDArray

MUJOCO_VERSION = "3.3.0"
"""The one whose pictures the fast renderer draws."""


class RendererError(Exception):
    """The renderer cannot draw this model, or cannot start on this machine."""


def unsupported_mujoco() -> RendererError:
    return RendererError(
        f"cameras need MuJoCo {MUJOCO_VERSION}, and this is {mujoco.__version__}: "
        f"pin mujoco=={MUJOCO_VERSION} in the family's requirements"
    )


class Frame(NamedTuple):
    """One camera's picture, top row first. The arrays are the caller's to keep."""

    rgb: NDArray[np.uint8]
    depth: NDArray[np.float32] | None
    """Metres along the camera's axis; the far plane where nothing is seen."""


class Renderer(Protocol):
    """Draws one model at one size. The model's arrays may be edited between calls."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int, depth: bool) -> None: ...

    def render(self, data: mujoco.MjData, cameras: Sequence[int]) -> list[Frame]:
        """Draw `data` as it stands, with no forward pass, once for each camera id."""

    def close(self) -> None: ...
