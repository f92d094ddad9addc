"""Turns a physics model into one that is only for drawing.

MuJoCo Warp draws geoms alone and refuses some physics options. So the scene has no bodies or
joints, and one free-standing geom for each visible geom, site and stretch of tendon.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import mujoco
import numpy as np
from PIL import Image

from unswayed.envs.control.variation import Variation

if TYPE_CHECKING:
    from unswayed.envs.control.tasks import MujocoTask

STARRY_WIDTH, STARRY_SHRINK = 800, 8
"""The suite's starry textures are averaged down. Whole, they flicker and cost 60 MB a renderer."""
FRAMING_AXES = np.array([[1, 0, 0], [0, 0.8, -0.6], [0, 0.6, 0.8]])  # Looks down at 53 degrees.
FRAMING_MARGIN = 0.6
VISIBLE_GROUPS = 3
COLLISION_GROUP = 3
MATERIAL_FIELDS = ("rgba", "emission", "specular", "shininess", "texid", "texrepeat", "texuniform")
LIGHT_COLOURS = ("ambient", "diffuse", "specular")
LIGHT_FIELDS = ("type", "active", "attenuation", "cutoff", "exponent", *LIGHT_COLOURS)
UNPAINTED = (0.5, 0.5, 0.5, 1)
"""A geom of this colour takes its material's."""


class Scene:
    """The drawable shapes of `model`, seen through the task's camera at `size` pixels.

    `changes` are all that an episode may have. Its `Variation` says which it has.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        task: "MujocoTask",
        size: int,
        composited: bool,
        changes: Sequence[str] = (),
    ) -> None:
        self._changes = changes
        self._camera, self._far_rows = task.camera, round(task.horizon * size)
        self._framed = [model.body(name).id for name in task.framed]
        self._half_view = np.radians(model.cam_fovy[task.camera]) / 2
        self._pixel_angle = 2 * self._half_view / size
        self.composited = composited
        backdrop = np.array([model.geom(i).name in task.backdrop for i in range(model.ngeom)])
        # A skin cannot be drawn, so the collision shapes under it stand in. The only meshes
        # that show through the suite's one skin are the dog's claws, which are under a pixel.
        stand_ins = (model.geom_group == COLLISION_GROUP) & (model.nskin > 0)
        shown = (model.geom_group < VISIBLE_GROUPS) | stand_ins
        shown &= model.geom_type != mujoco.mjtGeom.mjGEOM_MESH
        shown &= ~(backdrop & composited)
        self._geoms = np.flatnonzero(shown)
        self._sites = np.flatnonzero(model.site_group < VISIBLE_GROUPS)
        self._tendons, self._from_sites, self._to_sites = _tendon_stretches(model)
        self._stand_ins = np.flatnonzero(stand_ins[self._geoms])
        rest = mujoco.MjData(model)
        mujoco.mj_fwdPosition(model, rest)
        subject = rest.subtree_com[1 + model.body_subtreemass[1:].argmax()]
        self._depth = (rest.cam_xpos[task.camera] - subject) @ rest.cam_xmat[task.camera, 2::3]
        self.model = self._build(model, rest)
        ground = (mujoco.mjtGeom.mjGEOM_PLANE.value, mujoco.mjtGeom.mjGEOM_HFIELD.value)
        self._is_ground = np.isin(self.model.geom_type, ground)
        # These two are looked up by a pixel's geom, so their last entry is for the sky.
        self._is_backdrop = np.append(np.zeros_like(self._is_ground), True)
        self._is_backdrop[: len(self._geoms)] = backdrop[self._geoms]
        self._is_scenery = self._is_backdrop | np.append(self._is_ground & task.keeps_floor, True)

    def replaceable(self, shapes: np.ndarray, variation: Variation) -> np.ndarray:
        """Returns a mask of where a background shows, or would, from each pixel's geom or -1."""
        rows = len(shapes) if "floor" in variation.changes else self._far_rows
        far, near = self._is_scenery.take(shapes[:rows]), self._is_backdrop.take(shapes[rows:])
        return np.concatenate([far, near])

    def looks(self, model: mujoco.MjModel, variation: Variation) -> dict[str, np.ndarray]:
        """Returns the colours and lights, which may change at a reset."""
        rgba = self._gather(model, "rgba")
        rgba[self._stand_ins] = (0.75, 0.6, 0.45, 1)
        looks = {"geom_rgba": rgba, "mat_rgba": model.mat_rgba}
        if "objects" in variation.changes:
            materials, objects = self.model.geom_matid, ~self._is_ground
            inherits = objects & (materials >= 0) & (rgba == UNPAINTED).all(1)
            rgba[inherits] = model.mat_rgba[materials[inherits]]
            rgba[objects, :3] = variation.recolour(rgba[objects, :3])
        if "lighting" in self._changes:
            gain = variation.light_gain if "lighting" in variation.changes else 1
            for field in (f"light_{colour}" for colour in LIGHT_COLOURS):
                looks[field] = getattr(self.model, field) * gain
        return looks

    def poses(
        self, model: mujoco.MjModel, data: mujoco.MjData, variation: Variation | None = None
    ) -> dict[str, np.ndarray]:
        """Returns the poses and sizes, which change from frame to frame."""
        geoms, sites = self._geoms, self._sites
        positions = [data.geom_xpos[geoms], data.site_xpos[sites]]
        rotations = [data.geom_xquat[geoms], data.site_xquat[sites]]
        sizes = [model.geom_size[geoms], model.site_size[sites]]
        eye, axes, depth = self._camera_pose(data)
        lights, beams = data.light_xpos, data.light_xdir
        unmoved = axes
        if variation and "camera" in variation.changes:
            eye, axes = variation.move_camera(eye, axes, depth, self._half_view)
        if variation and "lighting" in self._changes:
            relit = "lighting" in variation.changes
            beam = unmoved @ variation.light_direction if relit else -axes[:, 2]
            lights, beams = np.vstack([lights, eye]), np.vstack([beams, beam])
        if self._framed:
            # From that far away, the ball would be under a pixel.
            ball = model.geom_bodyid[geoms] == self._framed[-1]
            pixel = np.linalg.norm(positions[0][ball] - eye) * self._pixel_angle
            sizes[0][ball] = np.maximum(sizes[0][ball], 1.5 * pixel)
        for tendon, a, b in zip(self._tendons, self._from_sites, self._to_sites, strict=True):
            start, end = data.site_xpos[a], data.site_xpos[b]
            middle, rotation = (start + end) / 2, np.empty(4)
            mujoco.mju_quatZ2Vec(rotation, end - start)
            # A string thinner than a pixel would slip between the rays.
            half_pixel = np.linalg.norm(middle - eye) * self._pixel_angle / 2
            radius = max(model.tendon_width[tendon], half_pixel)
            positions.append([middle])
            rotations.append([rotation])
            sizes.append([(radius, np.linalg.norm(end - start) / 2, 0)])
        return {
            "geom_xpos": np.concatenate(positions),
            "geom_xquat": np.concatenate(rotations),
            "geom_size": np.concatenate(sizes),
            "cam_xpos": eye,
            "cam_xmat": axes,
            "light_xpos": lights,
            "light_xdir": beams,
        }

    def _camera_pose(self, data: mujoco.MjData) -> tuple[np.ndarray, np.ndarray, float]:
        """Returns the camera's position, its axes, and how far ahead of it the subject is."""
        if not self._framed:
            return (
                data.cam_xpos[self._camera],
                data.cam_xmat[self._camera].reshape(3, 3),
                self._depth,
            )
        points = data.xpos[self._framed]
        centre = (points.min(0) + points.max(0)) / 2
        radius = np.linalg.norm(points - centre, axis=1).max() + FRAMING_MARGIN
        eye = centre + FRAMING_AXES[:, 2] * radius / np.sin(self._half_view)
        return eye, FRAMING_AXES, radius / np.sin(self._half_view)

    def _gather(self, model: mujoco.MjModel, field: str) -> np.ndarray:
        parts = (("geom", self._geoms), ("site", self._sites), ("tendon", self._tendons))
        return np.concatenate([getattr(model, f"{kind}_{field}")[ids] for kind, ids in parts])

    def _build(self, source: mujoco.MjModel, rest: mujoco.MjData) -> mujoco.MjModel:
        spec = mujoco.MjSpec()
        capsules = [mujoco.mjtGeom.mjGEOM_CAPSULE] * len(self._tendons)
        for kind in (*source.geom_type[self._geoms], *source.site_type[self._sites], *capsules):
            geom = spec.worldbody.add_geom(
                type=mujoco.mjtGeom(kind), size=(1, 1, 1), contype=0, conaffinity=0
            )
            if kind == mujoco.mjtGeom.mjGEOM_HFIELD:
                geom.hfieldname = "terrain"
                spec.add_hfield(
                    name="terrain",
                    size=source.hfield_size[0],
                    nrow=source.hfield_nrow[0],
                    ncol=source.hfield_ncol[0],
                    userdata=source.hfield_data,
                )
        for index in range(source.ntex):
            _copy_texture(source, index, spec)
        for index in range(source.nmat):
            spec.add_material(name=f"material{index}")
        for _ in range(source.nlight):
            spec.worldbody.add_light()
        headlight = {colour: getattr(source.vis.headlight, colour) for colour in LIGHT_COLOURS}
        relit = "lighting" in self._changes
        if relit:  # All worlds share the headlight, so an ordinary light takes its place.
            spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, **headlight)
        spec.worldbody.add_camera(fovy=source.cam_fovy[self._camera])

        model = spec.compile()
        model.geom_matid[:] = self._gather(source, "matid")
        if model.nhfield:
            model.hfield_data[:] = source.hfield_data  # Compiling rescaled it.
        for field in (
            *(f"mat_{f}" for f in MATERIAL_FIELDS),
            *(f"light_{f}" for f in LIGHT_FIELDS),
        ):
            values = getattr(source, field)
            getattr(model, field)[: len(values)] = values
        # OpenGL lights a plane at its few vertices, where highlights hardly ever fall.
        planes = model.geom_matid[model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE]
        model.mat_specular[planes[planes >= 0]] = 0
        for field, value in headlight.items():
            setattr(model.vis.headlight, field, value)
        model.vis.headlight.active = source.vis.headlight.active and not relit
        # The renderer's bounding tree is shaped by this pose, and afterwards only stretched.
        pose = self.poses(source, rest)
        model.geom_pos[:], model.geom_quat[:] = pose["geom_xpos"], pose["geom_xquat"]
        model.geom_size[:], model.geom_sameframe[:] = pose["geom_size"], 0
        model.stat.extent = source.stat.extent
        model.vis.map.znear, model.vis.map.zfar = source.vis.map.znear, source.vis.map.zfar
        return model


def _tendon_stretches(model: mujoco.MjModel) -> np.ndarray:
    """Returns three rows: each straight stretch's tendon, and the sites at its two ends."""
    stretches = []
    for tendon in np.flatnonzero(model.tendon_group < VISIBLE_GROUPS):
        path = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
        sites = model.wrap_objid[path[model.wrap_type[path] == mujoco.mjtWrap.mjWRAP_SITE]]
        stretches += [(tendon, a, b) for a, b in pairwise(sites)]
    return np.array(stretches, int).reshape(-1, 3).T


def _copy_texture(source: mujoco.MjModel, index: int, spec: mujoco.MjSpec) -> None:
    shape = source.tex_height[index], source.tex_width[index], source.tex_nchannel[index]
    pixels = source.tex_data[source.tex_adr[index] :][: np.prod(shape)].reshape(shape)
    kind = mujoco.mjtTexture(source.tex_type[index])
    if shape[1] == STARRY_WIDTH:
        pixels = np.asarray(Image.fromarray(pixels).reduce(STARRY_SHRINK))
    height, width, channels = pixels.shape
    texture = spec.add_texture(
        name=f"texture{index}", type=kind, height=height, width=width, nchannel=channels
    )
    texture.data = pixels.tobytes()
