"""What cannot be drawn is refused by name."""

from contextlib import closing

import mujoco
import numpy as np
import pytest

from kinitro.render.base import RendererError
from kinitro.render.cameras import CameraRig
from kinitro.render.fast import FastRenderer
from tests.render.scenes import FEATURES, STILL_LIFE, fresh_frames, load, xml

ARM = """<site name="a"/><body name="arm"><joint name="j"/><geom size=".1"/>
         <site name="b" pos="0 0 1"/></body>"""
HILL = '<hfield name="hill" nrow="2" ncol="2" size="1 1 1 1"/>'
SKIN = """<deformable><skin name="hide" vertex="0 0 0 1 0 0 0 1 0" face="0 1 2">
    <bone body="arm" bindpos="0 0 0" bindquat="1 0 0 0" vertid="0 1 2" vertweight="1 1 1"/>
    </skin></deformable>"""

UNSUPPORTED = {
    r"height fields \(geom 'ground'\)": xml(
        '<geom name="ground" type="hfield" hfield="hill"/>', HILL
    ),
    r"spatial tendons \(tendon 'rope'\)": xml(
        ARM, top='<tendon><spatial name="rope"><site site="a"/><site site="b"/></spatial></tendon>'
    ),
    r"flexes \(flex 'cloth'\)": xml(
        '<flexcomp name="cloth" count="2 2 1" spacing="1 1 1" dim="2"/>'
    ),
    r"skins \(skin 'hide'\)": xml(ARM, top=SKIN),
    r"rangefinder rays \(sensor 0\)": xml(ARM, top='<sensor><rangefinder site="b"/></sensor>'),
    r"slider-cranks": xml(
        ARM, top='<actuator><general cranksite="b" slidersite="a" cranklength="2"/></actuator>'
    ),
    r"orthographic cameras \(camera 'map'\)": xml(
        "", camera='<camera name="map" orthographic="true"/>'
    ),
    r"cube texture on a mesh with texture coordinates \(geom 0\)": xml(
        '<geom type="mesh" mesh="mapped" material="cube"/>'
    ),
    r"cutoff or exponent .* \(light 'wide'\)": xml('<light name="wide" cutoff="120"/>'),
    r"shininess outside": xml(
        '<geom size="1" material="odd"/>', '<material name="odd" shininess="2"/>'
    ),
    r"shadowsize over": xml("", visual='<quality shadowsize="32768"/>'),
    r"over 262144 triangles": xml(
        '<geom type="box" size="1 1 1"/>', visual='<quality numquads="150"/>'
    ),
    r"over 8192 geoms and sites": xml('<site type="capsule" size="1 1"/>' * 2800),
}


@pytest.mark.parametrize("feature", UNSUPPORTED)
def test_unsupported_feature(feature):
    with pytest.raises(RendererError, match=f"{feature}.*renderer=gl"):
        fresh_frames(*load(UNSUPPORTED[feature]))


def test_what_gl_would_not_draw_is_no_obstacle():
    tendons = """<tendon><fixed><joint joint="j" coef="1"/></fixed>
        <spatial group="3"><site site="a"/><site site="b"/></spatial></tendon>"""
    hidden = '<geom type="hfield" hfield="hill" group="4"/>'
    model, data = load(xml(STILL_LIFE + ARM + hidden, HILL, top=tendons))
    with closing(FastRenderer(model, 32, 32, depth=False)) as renderer:
        (frame,) = renderer.render(data, [0])
        assert frame.rgb.any()
        assert frame.depth is None
        model.geom_group[:] = 0
        with pytest.raises(RendererError, match="height fields"):
            renderer.render(data, [0])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ("geom_xpos", "geom 0"),
        ("geom_xmat", "geom 0"),
        ("cam_xpos", "camera"),
        ("light_xdir", "light 0"),
    ],
)
def test_non_finite_state(array, message):
    model, data = load(FEATURES["primitives"])
    getattr(data, array)[0, 0] = np.nan
    with pytest.raises(RendererError, match=message):
        fresh_frames(model, data)


@pytest.mark.parametrize("value", [0, 1e-30, 1e6, 1e30])
def test_extreme_sizes_and_positions_are_drawn(value):
    model, data = load(FEATURES["cube texture"])
    model.geom_size[1:4] = value
    data.geom_xpos[4:] = value
    (frame,) = fresh_frames(model, data)
    assert np.isfinite(frame.depth).all()


@pytest.mark.parametrize("camera", [-1, 1])
def test_unknown_camera(camera):
    with pytest.raises(RendererError, match=f"no camera {camera}"):
        fresh_frames(*load(FEATURES["primitives"]), [camera])


@pytest.mark.parametrize("size", [(0, 8), (8, 5000)])
def test_impossible_size(size):
    with pytest.raises(RendererError, match="{}x{}".format(*size)):
        fresh_frames(*load(FEATURES["primitives"]), size=size)


def test_data_of_another_model():
    model, _ = load(FEATURES["primitives"])
    with pytest.raises(RendererError, match="geoms, sites, cameras and lights"):
        fresh_frames(model, mujoco.MjData(load(xml(""))[0]))


def test_closed_renderer():
    model, data = load(FEATURES["primitives"])
    renderer = FastRenderer(model, 8, 8, depth=False)
    renderer.close()
    with pytest.raises(RendererError, match="closed"):
        renderer.render(data, [0])


def test_a_flex_that_comes_into_view():
    model, data = load(xml('<flexcomp name="a" count="2 2 1" spacing="1 1 1" dim="2" group="3"/>'))
    with closing(FastRenderer(model, 8, 8, depth=False)) as renderer:
        renderer.render(data, [0])
        model.flex_group[:] = 0
        with pytest.raises(RendererError, match="flexes"):
            renderer.render(data, [0])


def test_another_mujoco(monkeypatch):
    model, _ = load(FEATURES["primitives"])
    monkeypatch.setattr(mujoco, "__version__", "4.2.0")
    advice = r"this is 4\.2\.0: pin mujoco==3\.3\.0"
    with pytest.raises(RendererError, match=advice):
        FastRenderer(model, 8, 8, depth=False)
    monkeypatch.delattr(mujoco.MjModel, "cam_orthographic")
    with pytest.raises(RendererError, match=advice):
        CameraRig(model, ["any"], (8, 8), "gl")
