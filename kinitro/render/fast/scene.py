"""Builds the scene for a model and keeps it in step with the simulator."""

from collections.abc import Callable, Iterator
from typing import Any

import mujoco
import numpy as np

from kinitro.render.base import RendererError
from kinitro.render.fast import parts, primitives
from kinitro.render.fast.lens import clip_distances
from kinitro.render.fast.native.records import Table
from kinitro.render.fast.parts import Items, Materials, Part, Scene
from kinitro.render.fast.shapes import mesh_surface, pack_surfaces
from kinitro.render.fast.support import VISIBLE_GROUPS, check_model, label, refuse
from kinitro.render.fast.textures import load_textures

Recipe = tuple[Any, ...]
"""A function that makes a surface, then its arguments. Equal recipes share one shape."""


def layout_key(model: mujoco.MjModel) -> tuple[Any, ...]:
    """Equal for two states of a model unless `build_scene` would tell them apart."""
    visual = model.vis
    quality, lengths = visual.quality, visual.map
    planes = model.geom_type == parts.PLANE
    arrays = (
        *(model.geom_type, model.geom_dataid, model.geom_group, model.site_type, model.site_group),
        *(model.tendon_group, model.flex_group, model.skin_group, visual.rgba.haze),
        *(model.geom_size[planes], model.geom_matid[planes], model.mat_texrepeat),
    )
    return (
        *(quality.numslices, quality.numstacks, quality.numquads),
        *(quality.shadowsize, quality.offsamples),
        *(lengths.zfar, lengths.haze, model.stat.extent),
        *[array.tobytes() for array in arrays],
    )


def _plane_periods(model: mujoco.MjModel, geom: int) -> tuple[float, ...]:
    material, far = model.geom_matid[geom], clip_distances(model)[1]
    repeats = model.mat_texrepeat[material].tolist() if material >= 0 else (0, 0)
    return tuple(primitives.plane_period(repeat, far) for repeat in repeats)


def _pieces(model: mujoco.MjModel, kind: int, item: int) -> list[tuple[Recipe, dict[str, Any]]]:
    quality = model.vis.quality
    detail = quality.numslices, quality.numstacks
    if kind == parts.PLANE:
        size, periods = tuple(model.geom_size[item]), _plane_periods(model, item)
        strides = [2 * period * (half <= 0) for period, half in zip(periods, size, strict=False)]
        recipe = primitives.plane, size, periods, clip_distances(model)[1]
        return [(recipe, {"strides": (*strides, 0)})]
    if kind == parts.MESH:
        mesh = model.geom_dataid[item]
        return [((mesh_surface, model, mesh), {"has_uv": model.mesh_texcoordadr[mesh] >= 0})]
    if kind == parts.CAPSULE:
        ends = [((primitives.capsule_end, end, *detail), {"capsule_end": end}) for end in (1, -1)]
        return [((primitives.tube, *detail), {}), *ends]
    if kind == parts.BOX:
        return [((primitives.box, quality.numquads), {})]
    return [((primitives.cylinder if kind == parts.CYLINDER else primitives.sphere, *detail), {})]


def _item_parts(model: mujoco.MjModel) -> Iterator[tuple[Recipe, dict[str, Any]]]:
    for is_site, source in enumerate(("geom", "site")):
        kinds, bodies = getattr(model, f"{source}_type"), getattr(model, f"{source}_bodyid")
        for item in np.flatnonzero(getattr(model, f"{source}_group") < VISIBLE_GROUPS).tolist():
            jointed = model.body_weldid[bodies[item]] != 0
            shared = {"kind": kinds[item], "is_site": is_site, "item": item, "jointed": jointed}
            for recipe, fields in _pieces(model, int(kinds[item]), item):
                yield recipe, shared | fields


def _background_parts(model: mujoco.MjModel) -> Iterator[tuple[Recipe, dict[str, Any]]]:
    skies = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
    if not skies.size:
        return
    slices = model.vis.quality.numslices
    sky = {"kind": parts.SKY, "texture": skies[0], "colour": (1, 1, 1), "texture_scale": (1, 1, 1)}
    yield (primitives.sky, slices), sky | {"shown": 1, "alpha": 1}
    haze = {"kind": parts.HAZE, "texture": -1, "colour": model.vis.rgba.haze[:3]}
    yield (primitives.haze, slices, model.vis.map.haze), haze | {"shown": 1, "has_uv": 1}


def _items(model: mujoco.MjModel, source: str) -> Items:
    fields = ("size", "rgba", "matid", "group")
    return Items(**{field: getattr(model, f"{source}_{field}") for field in fields})


def _materials(model: mujoco.MjModel) -> Materials:
    fields = ("rgba", "emission", "specular", "shininess", "reflectance", "texrepeat", "texid")
    return Materials(
        **{field: getattr(model, f"mat_{field}") for field in fields},
        texuniform=model.mat_texuniform.view(np.uint8),
        roles=model.mat_texid.shape[1],
        colour_role=int(mujoco.mjtTextureRole.mjTEXROLE_RGB),
    )


def _surface(make: Callable[..., Any], *arguments: Any) -> Any:
    surface = make(*arguments)
    if len(surface) > 1 << parts.TRIANGLE_BITS:
        refuse(f"a shape of over {1 << parts.TRIANGLE_BITS} triangles ({len(surface)})")
    return surface


def build_scene(model: mujoco.MjModel) -> Scene:
    check_model(model)
    from_items = list(_item_parts(model))
    described = [*from_items, *_background_parts(model)]
    if len(described) > parts.MAX_PARTS:
        refuse(f"over {parts.MAX_PARTS} geoms and sites, a capsule counting as three")
    table, recipes = Table(Part, len(described)), dict[Recipe, int]()
    for index, (recipe, fields) in enumerate(described):
        table.fill(index, shape=recipes.setdefault(recipe, len(recipes)), **fields)
    words = table.rows.view(np.int32)
    return Scene(
        parts=table,
        count=len(described),
        items=len(from_items),
        geoms=_items(model, "geom"),
        sites=_items(model, "site"),
        geom_radius=model.geom_rbound,
        materials=_materials(model),
        shapes=pack_surfaces([_surface(*recipe) for recipe in recipes]),
        textures=load_textures(model),
        words=words,
        last_words=np.zeros_like(words),
        words_per_part=Part.layout.itemsize // words.itemsize,
        layers=np.zeros(len(described), np.int32),
        small_radius=0.02 * model.stat.extent,
        still_frames=np.zeros(len(described), np.int32),
    )


def bind_data(scene: Scene, model: mujoco.MjModel, data: mujoco.MjData) -> None:
    # Kernels do not check bounds, so another model's data must not reach them.
    expected = model.ngeom, model.nsite, model.ncam, model.nlight
    found = tuple(map(len, (data.geom_xpos, data.site_xpos, data.cam_xpos, data.light_xpos)))
    if found != expected:
        raise RendererError(f"expected {expected} geoms, sites, cameras and lights, found {found}")
    scene.geoms.update(xpos=data.geom_xpos, xmat=data.geom_xmat)
    scene.sites.update(xpos=data.site_xpos, xmat=data.site_xmat)


def read_scene(scene: Scene, model: mujoco.MjModel) -> None:
    index = parts.read_parts(scene)
    if index == scene.items:
        return
    part = scene.parts[index]
    name = label(model, "site" if part.is_site else "geom", part.item)
    if part.has_uv and part.texture >= 0 and scene.textures.rows[part.texture].cube:
        refuse(f"a cube texture on a mesh with texture coordinates ({name})")
    if not 0 <= part.shininess <= 1:
        refuse(f"a shininess outside 0 to 1 ({name})")
    raise RendererError(f"the pose, size or colour of {name} is not finite")
