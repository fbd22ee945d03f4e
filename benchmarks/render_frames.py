"""CPU time of the renderers alone, with no simulator or network in the figures.

MUJOCO_GL=egl LP_NUM_THREADS=0 python -m benchmarks.render_frames [--tasks NAME...]
"""

import argparse
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice, product

import mujoco
import numpy as np

from benchmarks.fidelity import expert_episode, make_env
from kinitro.render.base import Renderer
from kinitro.render.fast import FastRenderer
from kinitro.render.fast.native import library
from kinitro.render.gl import GlRenderer

TASKS = ("pick-place-v3", "door-open-v3", "hammer-v3", "window-open-v3")
VIEWS = (
    (84, ("corner", "corner2")),
    (224, ("corner", "corner2")),
    (480, ("corner",)),
    (84, ("gripperPOV",)),
    (300, ("gripperPOV",)),
)
_EPISODES = 4
_GL_FRAMES = 4


def house(primitives: int = 900) -> mujoco.MjModel:
    """Nine rooms of 4 m, a sun that casts shadows and a camera on a mocap."""
    random, geoms = np.random.default_rng(0), []
    for x, y in product((-4, 0, 4), repeat=2):
        geoms.append(f'<geom type="box" size="1.5 .05 1.3" pos="{x} {y + 2} 1.3"/>')
        geoms.append(f'<geom type="box" size=".05 1.5 1.3" pos="{x + 2} {y} 1.3"/>')
        kinds = ["box", "box", "cylinder", "sphere", "capsule"]
        for kind in random.choice(kinds, primitives // 9 - 2):
            place = random.uniform((x - 1.9, y - 1.9, 0), (x + 1.9, y + 1.9, 1))
            fields = {"pos": place, "size": random.uniform(0.03, 0.2, 3)}
            fields["rgba"] = np.append(random.uniform(0, 1, 3), 1)
            text = " ".join(f'{name}="{" ".join(map(str, v))}"' for name, v in fields.items())
            geoms.append(f'<geom type="{kind}" {text}/>')
    return mujoco.MjModel.from_xml_string(f"""<mujoco><visual><map znear="0.002"/></visual>
    <asset><texture name="tiles" type="2d" builtin="checker" width="256" height="256"/>
    <material name="tiles" texture="tiles" texrepeat="12 12"/></asset>
    <worldbody><light directional="true" pos="0 0 9" dir="0.3 0.2 -1"/>
    <geom type="plane" size="6 6 .2" material="tiles"/>{"".join(geoms)}
    <body mocap="true"><camera name="ego" xyaxes="0 -1 0 .4 0 1" fovy="90"/></body>
    </worldbody></mujoco>""")


def walk(model: mujoco.MjModel, steps: int) -> Iterator[mujoco.MjData]:
    data = mujoco.MjData(model)
    for angle in np.linspace(0, 2 * math.pi, steps, endpoint=False):
        data.mocap_pos[0] = math.cos(angle), math.sin(angle), 1.5
        data.mocap_quat[0] = math.cos(angle), 0, 0, math.sin(angle)
        mujoco.mj_forward(model, data)
        yield data


def measure(
    kind: type[Renderer],
    model: mujoco.MjModel,
    states: Iterable[mujoco.MjData],
    size: int,
    cameras: Iterable[str],
) -> list[float]:
    """Milliseconds for the constructor, then for each frame."""
    ids, start = [model.camera(name).id for name in cameras], time.process_time()
    with closing(kind(model, size, size, False)) as renderer:
        times = [time.process_time() - start]
        for data in states:
            start = time.process_time()
            renderer.render(data, ids)
            times.append(time.process_time() - start)
    return [seconds * 1000 for seconds in times]


def report(name: str, fast: list[list[float]], gl: list[list[float]]) -> None:
    built, first = (np.mean([run[index] for run in fast]) for index in (0, 1))
    ours = np.mean([ms for run in fast for ms in run[1:]])
    # Mesa compiles its shaders during the first frame.
    theirs = np.mean([ms for run in gl for ms in run[2:]])
    figures = f"{built:.0f} | {first:.1f} | {ours:.2f} | {theirs:.0f} | {theirs / ours:.0f}x"
    print(f"| {name} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS, metavar="NAME")
    tasks = parser.parse_args().tasks
    library.load()
    print(f"CPU ms, kernels for {library.runnable_targets()[0]}\n")
    print("| work | constructor | first frame | mean frame | gl | ratio |")
    print("|---|---|---|---|---|---|")
    for size, cameras in VIEWS:
        fast, gl = [], []
        for task in tasks:
            env = make_env(task)
            episodes = chain(*(expert_episode(env, task) for _ in range(_EPISODES)))
            fast.append(measure(FastRenderer, env.model, episodes, size, cameras))
            few = islice(expert_episode(env, task), _GL_FRAMES)
            gl.append(measure(GlRenderer, env.model, few, size, cameras))
        report(f"{' + '.join(cameras)}, {size}x{size}", fast, gl)
    for primitives in 900, 5400:
        model = house(primitives)
        report(
            f"a house of {primitives:,} primitives, 300x300",
            [measure(FastRenderer, model, walk(model, 200), 300, ["ego"])],
            [measure(GlRenderer, model, walk(model, _GL_FRAMES), 300, ["ego"])],
        )


if __name__ == "__main__":
    main()
