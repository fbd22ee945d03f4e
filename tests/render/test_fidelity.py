"""MetaWorld against `gl`: a sample of the sweep, the small things alone, and the whole sweep."""

from contextlib import closing
from itertools import islice

import mujoco
import numpy as np
import pytest

from benchmarks.fidelity import (
    SIZES,
    TASKS,
    Score,
    compare,
    expert_episode,
    make_env,
    psnr,
    shortfalls,
)
from kinitro.render.fast import FastRenderer
from tests.render.scenes import assert_identical, fresh_frames, gl_frames


@pytest.mark.parametrize(
    ("task", "size"),
    [
        ("window-open-v3", 84),
        ("hammer-v3", 224),
        pytest.param("basketball-v3", 480, marks=pytest.mark.proof),
    ],
)
def test_sample_of_the_sweep(task, size):
    assert not shortfalls([score for score, _, _ in compare(task, size, moments=2)])


@pytest.mark.proof
@pytest.mark.parametrize("task", TASKS)
def test_whole_sweep(task):
    for size in SIZES:
        assert not shortfalls([score for score, _, _ in compare(task, size, moments=3)])


def test_shortfalls_names_each_missed_figure():
    good, bad = Score("task", 84, "corner", 0, 38, 0.99), Score("task", 84, "corner", 1, 29, 0.9)
    assert shortfalls([good]) == []
    assert len(shortfalls([good, bad])) == 3


@pytest.fixture(scope="module")
def mid_episode():
    env = make_env("pick-place-v3")
    *_, data = islice(expert_episode(env, "pick-place-v3"), 12)
    cameras = [env.model.camera(name).id for name in ("corner", "corner2")]
    return env.model, data, cameras, gl_frames(env.model, data, cameras, (84, 84))


SMALL_THINGS = {
    "goal marker": (mujoco.MjModel.site, ["goal"]),
    "puck": (mujoco.MjModel.geom, ["objGeom"]),
    "finger pads": (mujoco.MjModel.geom, ["leftpad_geom", "rightpad_geom"]),
    "fingertips": (mujoco.MjModel.site, ["leftEndEffector", "rightEndEffector"]),
}


@pytest.mark.parametrize("thing", SMALL_THINGS)
def test_small_thing_on_its_own(mid_episode, thing):
    """Compares only the pixels that change in `gl` when the thing is hidden."""
    model, data, cameras, references = mid_episode
    find, names = SMALL_THINGS[thing]
    colours = [find(model, name).rgba for name in names]
    ours = fresh_frames(model, data, cameras, (84, 84))
    for rgba in colours:
        rgba[3] = 0
    without = gl_frames(model, data, cameras, (84, 84))
    for rgba in colours:
        rgba[3] = 1

    ours, references, without = (np.array([f.rgb for f in x]) for x in (ours, references, without))
    pixels = (references != without).any(axis=-1)
    assert psnr(without[pixels], references[pixels]) < 30
    assert psnr(ours[pixels], references[pixels]) > 40


def test_frames_along_episodes_equal_a_fresh_renderers():
    env, cameras = make_env("drawer-open-v3"), [1, 2, 6]
    with closing(FastRenderer(env.model, 96, 72, depth=True)) as renderer:
        for _ in range(2):
            for step, data in enumerate(expert_episode(env, "drawer-open-v3")):
                frames = renderer.render(data, cameras)
                if step < 2 or step % 16 == 0:
                    assert_identical(frames, fresh_frames(env.model, data, cameras))
