"""Names what the renderer cannot draw, so that it is refused and never drawn wrongly."""

from typing import NoReturn

import mujoco
import numpy as np

from kinitro.render.base import MUJOCO_VERSION, RendererError, unsupported_mujoco

VISIBLE_GROUPS = 3
"""MuJoCo shows groups 0 to 2 by default."""
MAX_IMAGE_SIDE = 4096
MAX_SHADOW_SIDE = 16384


def refuse(feature: str) -> NoReturn:
    raise RendererError(f"the fast renderer does not support {feature}; use renderer=gl")


def label(model: mujoco.MjModel, kind: str, index: int) -> str:
    name = mujoco.mj_id2name(model, mujoco.mju_str2Type(kind), index)
    return f"{kind} {name!r}" if name else f"{kind} {index}"


def check_size(width: int, height: int) -> None:
    if min(width, height) < 1:
        raise RendererError(f"an image must be at least 1x1, found {width}x{height}")
    if max(width, height) > MAX_IMAGE_SIDE:
        refuse(f"images over {MAX_IMAGE_SIDE} pixels a side ({width}x{height})")


def check_model(model: mujoco.MjModel) -> None:
    if mujoco.__version__ != MUJOCO_VERSION:
        raise unsupported_mujoco()
    spatial = model.wrap_type[model.tendon_adr] != mujoco.mjtWrap.mjWRAP_JOINT
    drawn = model.geom_group < VISIBLE_GROUPS
    channels = np.where(model.tex_type == mujoco.mjtTexture.mjTEXTURE_2D, 4, 3)
    for feature, kind, used in (
        ("height fields", "geom", drawn & (model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD)),
        ("signed distance fields", "geom", drawn & (model.geom_type == mujoco.mjtGeom.mjGEOM_SDF)),
        ("spatial tendons", "tendon", spatial & (model.tendon_group < VISIBLE_GROUPS)),
        ("flexes", "flex", model.flex_group < VISIBLE_GROUPS),
        ("skins", "skin", model.skin_group < VISIBLE_GROUPS),
        ("rangefinder rays", "sensor", model.sensor_type == mujoco.mjtSensor.mjSENS_RANGEFINDER),
        ("slider-cranks", "actuator", model.actuator_trntype == mujoco.mjtTrn.mjTRN_SLIDERCRANK),
        ("plugins", "plugin", np.ones(model.nplugin)),
        (
            "textures that are neither RGB nor flat RGBA",
            "texture",
            (model.tex_nchannel < 3) | (model.tex_nchannel > channels),
        ),
    ):
        for index in np.flatnonzero(used).tolist():
            refuse(f"{feature} ({label(model, kind, index)})")
    quality = model.vis.quality
    if quality.shadowsize > MAX_SHADOW_SIDE:
        refuse(f"a shadowsize over {MAX_SHADOW_SIDE}")
    if quality.numslices < 3 or quality.numstacks < 2 or quality.numquads < 1:
        refuse("shapes with numslices under 3, numstacks under 2 or numquads under 1")
