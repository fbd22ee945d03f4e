"""How a maze looks. This is a second model, so nothing here can touch the physics."""

import math
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import mujoco
import numpy as np
from bodies import Ant
from course import Attempt, Course
from PIL import Image, ImageDraw, ImageFont

from kinitro.rl_interface import Observation

_WALL, _FLOOR, _TILE = "0.25 0.28 0.35 1", "0.93 0.91 0.86 1", "0.85 0.83 0.78 1"
_BODY, _START = "0.85 0.2 0.15 1", "0.55 0.72 0.95 1"
_GOAL, _GATE = "0.15 0.7 0.3 1", "0.98 0.7 0.1 1"
_TRAIL, _ACCEPTED, _REFUSED = (40, 90, 220), (20, 110, 50), (160, 30, 30)
_REPLACED = ("visual", "light", "camera", "site")
_TOP_FOVY = 10  # Degrees. From so far, walls hide next to none of the floor.


def display_model(course: Course, aspect: float) -> mujoco.MjModel:
    """With the cameras `top` and `follow`. `aspect` is a picture's width over its height."""
    body, cell = course.body, course.body.cell_size
    rows, columns = np.shape(course.spec.maze_map)
    scene = fromstring(body.xml)
    [world], [mover] = scene.findall("worldbody"), scene.findall("worldbody/body")
    for parent in scene, world, mover:
        parent[:] = [part for part in parent if part.tag not in _REPLACED]
    floor, *walls = world.findall("geom")
    ground = float(floor.attrib["pos"].split()[2])
    floor.attrib |= {"size": f"{columns * cell / 2} {rows * cell / 2} 1", "rgba": _FLOOR}
    for wall in walls:
        wall.set("rgba", _WALL)
    for part in mover.iter("geom"):
        part.set("rgba", _BODY)

    def mark(shape: str, at: Sequence[float], layer: int, size: object, colour: str) -> None:
        pos = (*at, ground + layer * cell / 200)
        _add(world, "geom", type=shape, pos=pos, size=size, rgba=colour, contype=0, conaffinity=0)

    thin = cell / 400
    for row, column in np.ndindex(rows, columns):
        if (row + column) % 2 and course.spec.is_free((row, column)):
            mark("box", body.centre((row, column)), 0, (cell / 2, cell / 2, thin), _TILE)
    for centre, colour in (course.start, _START), (course.goal, _GOAL):
        mark("cylinder", centre, 1, (0.4 * cell, thin), colour)
    for gate in course.spec.route_gates:
        order = 1 if gate.axis == "x" else -1
        across, along = (columns * cell / 2, rows * cell / 2)[::order]
        if abs(gate.coordinate) <= across:
            # Rounded, since MuJoCo refuses the very smallest numbers.
            line, low, high = np.round([gate.coordinate, *np.clip(gate.span, -along, along)], 9)
            at, size = (line, (low + high) / 2), (cell / 16, max(thin, (high - low) / 2))
            mark("box", at[::order], 2, (*size[::order], thin), _GATE)

    height = max(rows, columns / aspect) * cell / 2 / math.tan(math.radians(_TOP_FOVY / 2))
    _add(world, "camera", name="top", pos=(0, 0, height + ground), fovy=_TOP_FOVY)
    behind = (0, -2.6, 4.5) if isinstance(body, Ant) else (0, -1.5, 2.6)
    _add(mover, "camera", name="follow", mode="track", pos=behind, xyaxes="1 0 0 0 0.866 0.5")
    _add(
        world, "light", directional="true", dir="0.3 0.4 -1", diffuse=[0.3] * 3, castshadow="false"
    )
    _add(scene, "statistic", extent=cell)
    visual = _add(scene, "visual")
    _add(visual, "map", znear=0.25, zfar=2 * height / cell)
    _add(visual, "headlight", ambient=[0.4] * 3, diffuse=[0.3] * 3, specular=[0] * 3)
    return mujoco.MjModel.from_xml_string(tostring(scene, encoding="unicode"))


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    texts = {
        name: " ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        for name, value in attributes.items()
    }
    return SubElement(parent, tag, texts)


def annotate(frame: Observation, attempt: Attempt, step: int) -> None:
    """Draw the path so far on the top view, and the verdict once the run is over."""
    if "top" not in frame.rgb:
        return
    picture = Image.fromarray(frame.rgb["top"])
    draw, unit = ImageDraw.Draw(picture), max(1, round(min(picture.size) / 160))
    if step:
        pose, lens = np.array(frame.cam_extrinsics["top"]), np.array(frame.cam_intrinsics["top"])
        path = np.array([[x, y, 0] for x, y, *_ in attempt.poses[: step + 1]])
        pixels = (path - pose[:3, 3]) @ pose[:3, :3] @ lens.T
        draw.line((pixels[:, :2] / pixels[:, 2:]).round().ravel().tolist(), _TRAIL, unit)
    if step >= len(attempt.poses) - 1:
        key = attempt.route_key
        words = f"route {key.rpartition(':')[2]}" if key else str(attempt.reason)
        size = min(7.0 * unit, 1.9 * picture.width / len(words))
        draw.rectangle((0, 0, picture.width, 10 * unit), _ACCEPTED if key else _REFUSED)
        font = ImageFont.load_default(max(size, 4))
        draw.text((picture.width / 2, 5 * unit), words, "white", font, "mm")
    frame.rgb["top"] = np.array(picture)
