"""The scene of a user's MuJoCo model, and what tells two models' scenes apart."""

from collections.abc import Iterable
from hashlib import blake2b
from math import ceil

import mujoco
import numpy as np

from unswayed.envs.drawing.models import Mesh, texture_pixels
from unswayed.envs.drawing.scene import Scene
from unswayed.envs.drawing.shapes import PLANE, VISIBLE_GROUPS, Shapes
from unswayed.envs.drawing.variation import Variation
from unswayed.envs.drawing.viewpoints import LENS_FIELDS, Viewpoint
from unswayed.envs.own.drawn.dice import dice_among, die
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import CHANGES

TEXELS_TO_A_PIXEL = 3
"""A texture that is wider than this many pictures is averaged down, or it would flicker."""
BUILT_IN_FIELDS = (
    *(f"{kind}_{field}" for kind in ("geom", "site") for field in ("type", "group", "dataid")),
    *("tendon_group", "tendon_num", "wrap_type", "wrap_objid", "hfield_size", "hfield_data"),
    *(f"mat_{field}" for field in ("emission", "specular", "shininess")),
    *(f"mat_{field}" for field in ("texid", "texrepeat", "texuniform")),
    *(f"light_{field}" for field in ("type", "active", "attenuation", "cutoff", "exponent")),
    *(f"cam_{field}" for field in LENS_FIELDS),
    *("mesh_vertnum", "mesh_facenum", "tex_type", "tex_width", "skin_group", "flex_group"),
)
"""What a renderer holds for good, beside meshes and textures. It reads all else in each frame."""
SAMPLES = 1024
"""A mesh or a texture is known by about this many of its numbers, so that a reset stays cheap."""


class OwnScene(Scene):
    """A background replaces the sky, and under `+floor` also planes and height fields."""

    blends = True

    def __init__(
        self, model: mujoco.MjModel, viewpoint: Viewpoint, size: int, composited: bool
    ) -> None:
        self._size, shapes = size, Shapes(model, model.geom_group < VISIBLE_GROUPS)
        floors = (shapes.kinds == PLANE)[: len(shapes.geoms)] & viewpoint.follows
        self._floors = {i: _period(model, int(shapes.geoms[i])) for i in np.flatnonzero(floors)}
        # Ready for every change, one kernel serves all conditions and any headlight.
        super().__init__(model, shapes, viewpoint, size, composited, CHANGES)
        self._is_scenery = np.append(self._is_ground, True)  # The last entry is for the sky.
        # These two are compiled into the kernel, and an extent may differ a little at each reset.
        clip, extent = self.model.vis.map, self.model.stat.extent
        clip.znear, clip.zfar = (float(f"{x * extent:.2g}") for x in (clip.znear, clip.zfar))
        self.model.stat.extent = 1

    def replaceable(self, shapes: np.ndarray, variation: Variation) -> np.ndarray:
        return self._is_scenery.take(shapes) if "floor" in variation.changes else shapes < 0

    def poses(
        self, model: mujoco.MjModel, data: mujoco.MjData, variation: Variation | None = None
    ) -> dict[str, np.ndarray]:
        """A plane has edges only in pictures, and a runner soon passes them. So it moves along."""
        pose, rotation = super().poses(model, data, variation), np.empty(9)
        for floor, period in self._floors.items():
            eye, view, depth = self._viewpoint.pose(data)
            centre, half = pose["geom_xpos"][floor], pose["geom_size"][floor, :2]
            mujoco.mju_quat2Mat(rotation, pose["geom_xquat"][floor])
            axes = rotation.reshape(3, 3)[:, :2]
            away = (eye - depth * view[:, 2] - centre) @ axes
            beyond = np.sign(away * half) * np.maximum(np.abs(away) - half / 2, 0)
            centre += axes @ (np.rint(beyond / period) * period)
        return pose

    def _meshes(self, model: mujoco.MjModel) -> dict[int, Mesh]:
        dice, geoms = dice_among(model), enumerate(self._shapes.geoms)
        return {i: die(model.geom_type[g], model.geom_size[g]) for i, g in geoms if g in dice}

    def _shrink(self, width: int) -> int:
        return ceil(width / max(TEXELS_TO_A_PIXEL * self._size, 256))


def _period(model: mujoco.MjModel, plane: int) -> np.ndarray:
    """Returns the distances along its two axes after which a plane looks the same again."""
    material, half = model.geom_matid[plane], model.geom_size[plane, :2]
    if material < 0 or (model.mat_texid[material] < 0).all():
        return np.full(2, 1e-3)
    repeats = np.abs(model.mat_texrepeat[material]).clip(1e-3)
    return 2 * (1 if model.mat_texuniform[material] else half.clip(1e-3)) / repeats


def signature(model: mujoco.MjModel) -> bytes:
    """Returns a digest that is the same for models that one renderer can draw."""
    digest = blake2b(repr(model.vis.global_.fovy).encode())
    for field in BUILT_IN_FIELDS:
        digest.update(getattr(model, field).tobytes() + b";")
    digest.update((dice := dice_among(model)).tobytes() + model.geom_size[dice].tobytes())
    meshes = np.split(model.mesh_vert, model.mesh_vertadr[1:])
    for values in (*meshes, *(texture_pixels(model, index) for index in range(model.ntex))):
        digest.update(values.ravel()[:: values.size // SAMPLES | 1].tobytes())
    return digest.digest()


def check_drawable(name: str, model: mujoco.MjModel, seen_from: Iterable[Viewpoint]) -> None:
    """Refuses a model that shows anything that our renderer would leave out or get wrong."""
    sdf = model.geom_type == mujoco.mjtGeom.mjGEOM_SDF.value
    objects = mujoco.mjtObj
    hard = {
        "skin": (objects.mjOBJ_SKIN, model.skin_group < VISIBLE_GROUPS),
        "flex": (objects.mjOBJ_FLEX, model.flex_group < VISIBLE_GROUPS),
        "SDF geom": (objects.mjOBJ_GEOM, sdf & (model.geom_group < VISIBLE_GROUPS)),
        "image light": (objects.mjOBJ_LIGHT, model.light_type == mujoco.mjtLightType.mjLIGHT_IMAGE),
    }
    faults = [
        f"the {what} {mujoco.mj_id2name(model, kind, shown.argmax()) or int(shown.argmax())!r}"
        for what, (kind, shown) in hard.items()
        if shown.any()
    ]
    if any(np.any(each.lens(model).get("distortion", 0)) for each in seen_from):
        faults.append("a camera with lens distortion")
    if faults:
        raise UnswayedError(
            f"our renderer cannot draw {' or '.join(faults)} of {name}. To use the env's own "
            "render(), which needs OpenGL, give --mujoco-renderer env."
        )
