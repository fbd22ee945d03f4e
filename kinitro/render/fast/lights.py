"""The model's lights, and OpenGL's fixed-function lighting of a vertex."""

import math

import mujoco

from kinitro.render.base import RendererError
from kinitro.render.fast.lens import Lens, clip_distances
from kinitro.render.fast.native.kernels import inlined
from kinitro.render.fast.native.lanes import (
    Lanes,
    floats,
    ints,
    maximum,
    reinterpret,
    rint,
    sqrt,
    where,
)
from kinitro.render.fast.native.records import Record, Table
from kinitro.render.fast.support import label, refuse
from kinitro.render.fast.vectors import (
    HUGE,
    Lanes3,
    Vec3,
    add,
    cross,
    dot,
    multiply,
    row_through,
    scale,
    scale_row,
    subtract,
    unit,
)

HEADLIGHT, DIRECTIONAL, SPOT = 0, 1, 2
_MAX_LIGHTS = 8
"""OpenGL's limit. MuJoCo ignores the rest."""
_ALL_ROUND = 180
"""The cutoff that makes a spotlight a point light."""
_DEPTH_BIAS = 8 * 2.0**-24
"""MuJoCo's constant push against shadow acne, as Mesa applies it to a 24-bit depth."""
_CONSTANT = (0.0, 0.0, 0.0, 1.0)


class Light(Record):
    kind: int
    position: Vec3
    direction: Vec3
    ambient: Vec3
    diffuse: Vec3
    specular: Vec3
    attenuation: Vec3
    cone_cosine: float
    exponent: float


class Lights(Record):
    rows: Table[Light]
    """Those that cast shadows come first."""
    count: int
    shadows: int
    lenses: Table[Lens]
    map_size: int
    depth_bias: float
    ambient: float


def lights_key(model: mujoco.MjModel, data: mujoco.MjData) -> tuple[object, ...]:
    """Every value that `read_lights` depends on."""
    visual = model.vis
    head, lengths = visual.headlight, visual.map
    arrays = (
        *(head.ambient, head.diffuse, head.specular, data.light_xpos, data.light_xdir),
        *(model.light_active, model.light_directional, model.light_castshadow),
        *(model.light_ambient, model.light_diffuse, model.light_specular),
        *(model.light_attenuation, model.light_cutoff, model.light_exponent),
    )
    numbers = head.active, lengths.shadowclip, lengths.shadowscale, lengths.znear
    return *numbers, *[array.tobytes() for array in arrays]


def _aim_shadow(model: mujoco.MjModel, light: Light, cutoff: float) -> dict[str, object]:
    """The lens of MuJoCo's shadow map, which leaves a border of one texel."""
    near, far = clip_distances(model)
    half = model.vis.quality.shadowsize / 2 - 1
    ahead = light.direction
    up = cross(ahead, (-1, 0, 0))
    up = unit(up if dot(up, up) > 0.01 else cross(ahead, (0, 1, 0)))
    forward = row_through(ahead, light.position)
    if light.kind == SPOT:
        angle = min(cutoff * model.vis.map.shadowscale, 80)
        focal = half / math.tan(math.radians(angle))
        w_row, depth_row = forward, scale_row(_CONSTANT, far * near / (far - near))
        least_w, ceiling = near, far / (far - near)
    else:
        focal = half / (model.stat.extent * model.vis.map.shadowclip)
        w_row, depth_row = _CONSTANT, scale_row(forward, -1 / (far - near))
        least_w, ceiling = 0.5, -near / (far - near)
    x, y = (row_through(scale(axis, focal), light.position) for axis in (cross(ahead, up), up))
    sides = {"half_width": half, "bottom": -half, "top": half}
    depths = {"near": least_w, "ceiling": (0, 0, ceiling), "floor": ceiling - 1}
    return {"rows": (x, y, w_row), "depth_row": depth_row, **sides, **depths}


def _model_light(model: mujoco.MjModel, data: mujoco.MjData, index: int) -> dict[str, object]:
    position, direction = data.light_xpos[index].tolist(), data.light_xdir[index].tolist()
    if not (any(direction) and math.isfinite(sum(position + direction))):
        raise RendererError(f"{label(model, 'light', index)} has no valid position and direction")
    cutoff, exponent = model.light_cutoff.item(index), model.light_exponent.item(index)
    is_spot = not model.light_directional[index]
    if is_spot and not ((0 < cutoff <= 90 or cutoff == _ALL_ROUND) and 0 <= exponent <= 128):
        refuse(f"a cutoff or exponent out of OpenGL's range ({label(model, 'light', index)})")
    copied = ("ambient", "diffuse", "specular", "attenuation")
    return {
        "kind": SPOT if is_spot else DIRECTIONAL,
        "position": position,
        "direction": unit(direction),
        "cone_cosine": -HUGE if cutoff == _ALL_ROUND else math.cos(math.radians(cutoff)),
        "exponent": 0 if cutoff == _ALL_ROUND else exponent,
        **{name: getattr(model, f"light_{name}")[index] for name in copied},
    }


def read_lights(model: mujoco.MjModel, data: mujoco.MjData) -> Lights:
    head, map_size = model.vis.headlight, model.vis.quality.shadowsize
    active = model.light_active.nonzero()[0][: _MAX_LIGHTS - bool(head.active)].tolist()
    casting = [index for index in active if model.light_castshadow[index] and map_size > 2]
    ordered = casting + [index for index in active if index not in casting]
    count = len(ordered) + bool(head.active)
    rows, lenses = Table(Light, count), Table(Lens, len(casting))
    for row, index in enumerate(ordered):
        rows.fill(row, **_model_light(model, data, index))
    for row, index in enumerate(casting):
        lenses.fill(row, **_aim_shadow(model, rows[row], float(model.light_cutoff[index])))
    if head.active:
        colours = {"ambient": head.ambient, "diffuse": head.diffuse, "specular": head.specular}
        rows.fill(count - 1, kind=HEADLIGHT, **colours)
    return Lights(
        rows=rows,
        count=count,
        shadows=len(casting),
        lenses=lenses,
        map_size=map_size,
        depth_bias=_DEPTH_BIAS,
        ambient=0 if count else 0.3,
    )


@inlined
def _power(base: Lanes, exponent: float) -> Lanes:
    """By polynomials, which unlike a maths library give the same bits on every CPU."""
    if exponent == 32:  # MuJoCo's default shininess.
        base = where(base > 0.25, base * base, 0.0)
        fourth = base * base
        eighth = fourth * fourth
        return (eighth * eighth) * (eighth * eighth)
    raw = reinterpret(maximum(base, 1e-20)) + 0x4AFB0D  # Centres the mantissa's range on 1.
    mantissa = reinterpret((raw & 0x7FFFFF) + 0x3F3504F3)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    square = t * t
    log = floats((raw >> 23) - 127) + t * (2.88539 + square * (0.961588 + square * 0.595760))
    log = maximum(log * exponent, -30.0)
    whole = rint(log)
    rest = log - whole
    series = 1.0 + rest * (0.693121 + rest * (0.242211 + rest * 0.0559220))
    return series * reinterpret(ints(whole) + 127 << 23)


@inlined
def _incidence(light: Light, gaze: Vec3, point: Lanes3) -> tuple[Lanes3, Lanes]:
    """The direction to the light, and the share of it that arrives."""
    if light.kind != SPOT:
        x, y, z = gaze if light.kind == HEADLIGHT else light.direction
        return (floats(-x), floats(-y), floats(-z)), floats(1.0)
    offset = subtract(light.position, point)
    square = dot(offset, offset)
    distance = sqrt(square)
    towards = scale(offset, 1.0 / distance)
    cosine = -dot(towards, light.direction)
    share = _power(cosine, light.exponent) / dot(light.attenuation, (1.0, distance, square))
    return towards, where(cosine >= light.cone_cosine, share, 0.0)


@inlined
def illuminate(
    light: Light,
    gaze: Vec3,
    material: tuple[Vec3, float, float],
    vertex: tuple[Lanes3, Lanes3, Lanes3],
) -> Lanes3:
    """`material` is colour, specular, shininess; `vertex` is point, normal, way to the eye."""
    (colour, specular, shininess), (point, normal, to_eye) = material, vertex
    towards, share = _incidence(light, gaze, point)
    facing, halfway = dot(normal, towards), add(towards, to_eye)
    aligned = maximum(dot(normal, halfway), 0.0)
    gleam = _power(aligned * aligned / dot(halfway, halfway), 64 * shininess)
    matte = add(light.ambient, scale(light.diffuse, maximum(facing, 0.0)))
    glossy = scale(light.specular, where(facing > 0.0, gleam * specular, 0.0))
    return scale(add(multiply(matte, colour), glossy), share)
