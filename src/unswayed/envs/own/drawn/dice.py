"""Meshes for shapes whose texture has six different faces, as a die's has.

The tracer would show all six on each side, which hides how the shape is turned.
"""

import mujoco
import numpy as np

from unswayed.envs.drawing.models import Mesh, texture_pixels
from unswayed.envs.drawing.shapes import BOX, ELLIPSOID, SPHERE

FACES = np.array(
    [
        [(1, 0, 0), (0, 0, -1), (0, -1, 0)],
        [(-1, 0, 0), (0, 0, 1), (0, -1, 0)],
        [(0, 1, 0), (1, 0, 0), (0, 0, 1)],
        [(0, -1, 0), (1, 0, 0), (0, 0, -1)],
        [(0, 0, 1), (1, 0, 0), (0, -1, 0)],
        [(0, 0, -1), (-1, 0, 0), (0, -1, 0)],
    ],
    float,
)
"""Of each face of OpenGL's cube map: its centre, and the directions of its columns and rows."""
ROUND_STEPS = 6
"""A round shape has this many squares along each side of a face."""
ALIKE = 16
"""Faces are alike if their bytes differ by less than this on average."""
INSET = 0.99
"""Keeps a face's edge from blending with the next face in the texture."""


def dice_among(model: mujoco.MjModel) -> np.ndarray:
    """Returns the geoms that are boxes, spheres or ellipsoids with such a texture."""
    cubes = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_CUBE.value).tolist()
    if not (textures := [index for index in cubes if _faces_differ(texture_pixels(model, index))]):
        return np.zeros(0, int)
    colours = model.mat_texid[:, mujoco.mjtTextureRole.mjTEXROLE_RGB.value]
    textured = np.isin(model.geom_matid, np.flatnonzero(np.isin(colours, textures)))
    return np.flatnonzero(textured & np.isin(model.geom_type, (BOX, SPHERE, ELLIPSOID)))


def die(kind: int, size: np.ndarray) -> Mesh:
    """Returns the mesh of such a geom, on which each face of the texture has its own side."""
    size = np.full(3, size[0]) if kind == SPHERE else size
    count = 2 if kind == BOX else ROUND_STEPS + 1
    side, down, across = np.indices((6, count, count)).reshape(3, -1)
    steps = np.linspace(-1, 1, count)
    places = np.column_stack([np.ones(len(side)), steps[across], steps[down]])
    points, normals = np.einsum("pa,pax->px", places, FACES[side]), FACES[side, 0]
    if kind != BOX:
        points = _unit(points)
        normals = _unit(points / size)
    within = (1 + INSET * places[:, 1:]) / 2
    corners = np.flatnonzero((down < count - 1) & (across < count - 1))[:, None]
    faces = (corners + np.array([0, count, 1, 1, count, count + 1])).reshape(-1, 3)
    texcoords = np.column_stack([within[:, 0], (side + within[:, 1]) / 6])
    mesh = {"vert": points * size, "normal": normals, "texcoord": texcoords}
    return mesh | dict.fromkeys(("face", "facenormal", "facetexcoord"), faces)


def _faces_differ(pixels: np.ndarray) -> bool:
    height, width, channels = pixels.shape
    if not width or height != 6 * width:
        return False
    stride = max(1, width // 16)
    faces = pixels.reshape(6, width, width, channels)[:, ::stride, ::stride].astype(float)
    return bool(np.abs(faces - faces.mean(0)).mean() >= ALIKE)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
