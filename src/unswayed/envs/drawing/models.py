"""Turns a physics model into one that is only for drawing.

MuJoCo Warp draws geoms alone and refuses some physics options. So this model has no bodies or
joints, and one free-standing geom for each shape.
"""

from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np
from PIL import Image

from unswayed.envs.drawing.shapes import HFIELD, MESH, PLANE, Shapes

MATERIAL_FIELDS = ("rgba", "emission", "specular", "shininess", "texid", "texrepeat", "texuniform")
LIGHT_COLOURS = ("ambient", "diffuse", "specular")
LIGHT_FIELDS = ("type", "active", "attenuation", "cutoff", "exponent", *LIGHT_COLOURS)
MESH_ARRAYS = {"vert": "vert", "normal": "normal", "texcoord": "texcoord"}
MESH_ARRAYS |= dict.fromkeys(("face", "facenormal", "facetexcoord"), "face")
"""Each array of a mesh, and the one whose address and length it goes by."""

Mesh = dict[str, np.ndarray]
"""The `MESH_ARRAYS` of one mesh."""


def drawable(
    source: mujoco.MjModel,
    shapes: Shapes,
    lens: dict[str, Any],
    relit: bool,
    shrink: Callable[[int], int],
    substitutes: Mapping[int, Mesh],
) -> mujoco.MjModel:
    """Returns the model, whose shapes are yet to be posed.

    Args:
        source: The physics model.
        shapes: What is drawn of it.
        lens: Of the one camera.
        relit: Whether an ordinary light takes the place of the headlight, which all worlds share.
        shrink: Gives the factor by which a texture of some width is averaged down.
        substitutes: Meshes that are drawn in place of some of the shapes.
    """
    spec = mujoco.MjSpec()
    used, terrains = (np.unique(shapes.assets[shapes.kinds == kind]) for kind in (MESH, HFIELD))
    meshes = {str(index): _mesh_of(source, index) for index in used}
    meshes |= {f"shape{shape}": mesh for shape, mesh in substitutes.items()}
    for name, mesh in meshes.items():
        _add_mesh(name, mesh, spec)
    for index in terrains:
        terrain = source.hfield(index)
        (rows, columns), heights = terrain.data.shape, terrain.data.ravel()
        spec.add_hfield(
            name=str(index), size=terrain.size, nrow=rows, ncol=columns, userdata=heights
        )
    for shape, (kind, asset) in enumerate(zip(shapes.kinds, shapes.assets, strict=True)):
        if shape in substitutes:
            kind, asset = MESH, f"shape{shape}"
        named = {MESH: {"meshname": str(asset)}, HFIELD: {"hfieldname": str(asset)}}.get(kind, {})
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom(kind), size=(1, 1, 1), contype=0, conaffinity=0, **named
        )
    for index in range(source.ntex):
        _add_texture(source, index, shrink, spec)
    for index in range(source.nmat):
        spec.add_material(name=f"material{index}")
    for _ in range(source.nlight):
        spec.worldbody.add_light()
    if relit:
        spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
    spec.worldbody.add_camera()

    model = spec.compile()
    # Compiling has moved the meshes and rescaled the terrain.
    for index, mesh in enumerate(meshes.values()):
        for name, values in _mesh_of(model, index).items():
            values[:] = mesh[name]
    model.mesh_quat[: len(used)] = source.mesh_quat[used]
    for index, theirs in enumerate(terrains):
        model.hfield(index).data[:] = source.hfield(theirs).data
    model.geom_matid[:] = shapes.gather(source, "matid")
    for field in (*(f"mat_{f}" for f in MATERIAL_FIELDS), *(f"light_{f}" for f in LIGHT_FIELDS)):
        values = getattr(source, field)
        getattr(model, field)[: len(values)] = values
    # OpenGL lights a plane at its few vertices, where highlights hardly ever fall.
    planes = model.geom_matid[shapes.kinds == PLANE]
    model.mat_specular[planes[planes >= 0]] = 0
    for field, value in lens.items():
        getattr(model, f"cam_{field}")[0] = value
    for colour in () if relit else LIGHT_COLOURS:
        setattr(model.vis.headlight, colour, getattr(source.vis.headlight, colour))
    model.vis.headlight.active = source.vis.headlight.active and not relit
    model.stat.extent = source.stat.extent
    model.vis.map.znear, model.vis.map.zfar = source.vis.map.znear, source.vis.map.zfar
    return model


def texture_pixels(model: mujoco.MjModel, index: int) -> np.ndarray:
    """Returns (height, width, channels). It is empty if the model only names the texture's file."""
    shape = model.tex_height[index], model.tex_width[index], model.tex_nchannel[index]
    if (start := model.tex_adr[index]) < 0:
        return np.zeros((0, 0, 3), np.uint8)
    return model.tex_data[start : start + shape[0] * shape[1] * shape[2]].reshape(shape)


def _mesh_of(model: mujoco.MjModel, index: int) -> Mesh:
    """Returns views of the model's own arrays."""
    mesh = {}
    for name, counted in MESH_ARRAYS.items():
        start, length = (getattr(model, f"mesh_{counted}{x}")[index] for x in ("adr", "num"))
        mesh[name] = getattr(model, f"mesh_{name}")[start : start + length]
    return mesh


def _add_mesh(name: str, mesh: Mesh, spec: mujoco.MjSpec) -> None:
    # A shell need not be closed.
    added = spec.add_mesh(name=name, inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
    for array, values in mesh.items():
        if len(mesh["texcoord"]) or "texcoord" not in array:
            setattr(added, f"user{array}", values.ravel().tolist())


def _add_texture(
    source: mujoco.MjModel, index: int, shrink: Callable[[int], int], spec: mujoco.MjSpec
) -> None:
    pixels, kind = texture_pixels(source, index), mujoco.mjtTexture(source.tex_type[index])
    if not pixels.size:
        pixels = mujoco.mj_loadTexture(source, index)[0]
    height, width, channels = pixels.shape
    if (factor := shrink(width)) > 1:
        faces = np.split(pixels, 1 if kind == mujoco.mjtTexture.mjTEXTURE_2D else height // width)
        images = [Image.fromarray(face[..., 0] if channels == 1 else face) for face in faces]
        pixels = np.concatenate([np.asarray(image.reduce(factor)) for image in images])
    height, width = pixels.shape[:2]
    texture = spec.add_texture(
        name=f"texture{index}", type=kind, height=height, width=width, nchannel=channels
    )
    texture.data = pixels.tobytes()
