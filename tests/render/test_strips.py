"""Cameras beyond the renderer's allowance of pixels are drawn in strips, with the same result."""

from contextlib import closing

import mujoco
import pytest

from kinitro.render.fast import FastRenderer, renderer
from tests.render.scenes import FEATURES, assert_identical, fresh_frames, load
from tests.render.test_staleness import WORLD

SIZE = 85, 47


@pytest.mark.parametrize("feature", FEATURES)
def test_strips_join_into_the_whole_picture(feature, monkeypatch):
    model, data = load(FEATURES[feature])
    whole = fresh_frames(model, data, size=SIZE)
    monkeypatch.setattr(renderer, "KEPT_PIXELS", 0)
    monkeypatch.setattr(renderer, "STRIP_ROWS", 12)
    assert_identical(fresh_frames(model, data, size=SIZE), whole)


def test_one_camera_keeps_its_buffers_beside_one_in_strips(monkeypatch):
    model, data = load(WORLD)
    with closing(FastRenderer(model, *SIZE, depth=True)) as limited:
        for cameras in [1, 0], [0, 1], [0], [0, 1, 0], [1]:
            data.qpos[0] += 0.1
            mujoco.mj_forward(model, data)
            expected = fresh_frames(model, data, cameras, SIZE)
            with monkeypatch.context() as patch:
                patch.setattr(renderer, "KEPT_PIXELS", SIZE[0] * SIZE[1])
                assert_identical(limited.render(data, cameras), expected)
        assert list(limited._cameras) == [1]
