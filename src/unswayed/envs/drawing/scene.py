"""What a camera sees of a physics model, with an episode's changes."""

from collections.abc import Sequence

import mujoco
import numpy as np

from unswayed.envs.drawing.models import LIGHT_COLOURS, Mesh, drawable
from unswayed.envs.drawing.shapes import HFIELD, PLANE, Shapes
from unswayed.envs.drawing.variation import Variation
from unswayed.envs.drawing.viewpoints import Viewpoint, at_rest

UNPAINTED = (0.5, 0.5, 0.5, 1)
"""A geom of this colour takes its material's."""


class Scene:
    """Shapes of `model`, seen from a viewpoint at `size` pixels. A subclass says what is scenery.

    `changes` are all that an episode may have. Its `Variation` says which it has.
    """

    blends = False
    """Whether translucent shapes let through what is behind them, which takes a second trace."""

    def __init__(
        self,
        model: mujoco.MjModel,
        shapes: Shapes,
        viewpoint: Viewpoint,
        size: int,
        composited: bool,
        changes: Sequence[str],
    ) -> None:
        self._shapes, self._viewpoint, self._relit = shapes, viewpoint, "lighting" in changes
        self.composited = composited
        self._is_ground = np.isin(shapes.kinds, (PLANE, HFIELD))
        lens, rest = viewpoint.lens(model), at_rest(model)
        self._half_view = np.radians(lens["fovy"]) / 2
        if lens["projection"] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC.value:
            self._half_view = np.arctan(lens["fovy"] / 2 / viewpoint.pose(rest)[2])  # A length.
        self._pixel_angle = 2 * self._half_view / size
        self.model = drawable(model, shapes, lens, self._relit, self._shrink, self._meshes(model))
        # The renderer's bounding tree is shaped by this pose, and afterwards only stretched.
        pose = self.poses(model, rest)
        self.model.geom_pos[:], self.model.geom_quat[:] = pose["geom_xpos"], pose["geom_xquat"]
        self.model.geom_size[:], self.model.geom_sameframe[:] = pose["geom_size"], 0

    def replaceable(self, shapes: np.ndarray, variation: Variation) -> np.ndarray:
        """Returns a mask of where a background shows, or would, from each pixel's shape or -1."""
        raise NotImplementedError

    def looks(self, model: mujoco.MjModel, variation: Variation) -> dict[str, np.ndarray]:
        """Returns each shape's colour and material, and the colours of the lights."""
        rgba, materials = self._colours(model), self._shapes.gather(model, "matid")
        inherits = (materials >= 0) & (rgba == UNPAINTED).all(1)
        rgba[inherits] = model.mat_rgba[materials[inherits]]
        if "objects" in variation.changes:
            rgba[~self._is_ground, :3] = variation.recolour(rgba[~self._is_ground, :3])
        looks = {"geom_rgba": rgba, "geom_matid": materials, "mat_rgba": model.mat_rgba}
        gain = variation.light_gain if "lighting" in variation.changes else 1
        for colour in LIGHT_COLOURS if self._relit else ():
            headlight = getattr(model.vis.headlight, colour) * bool(model.vis.headlight.active)
            lights = np.concatenate([getattr(model, f"light_{colour}"), headlight[None]])
            looks[f"light_{colour}"] = lights * gain
        return looks

    def poses(
        self, model: mujoco.MjModel, data: mujoco.MjData, variation: Variation | None = None
    ) -> dict[str, np.ndarray]:
        """Returns the poses and sizes, which change from frame to frame."""
        eye, axes, depth = self._viewpoint.pose(data)
        lights, beams = data.light_xpos, data.light_xdir
        unmoved = axes
        if variation and "camera" in variation.changes:
            eye, axes = variation.move_camera(eye, axes, depth, self._half_view)
        if variation and self._relit:
            turned = "lighting" in variation.changes
            beam = unmoved @ variation.light_direction if turned else -axes[:, 2]
            lights, beams = np.concatenate([lights, eye[None]]), np.concatenate([beams, beam[None]])
        view = {"cam_xpos": eye, "cam_xmat": axes, "light_xpos": lights, "light_xdir": beams}
        return self._shapes.poses(model, data, eye, self._pixel_angle) | view

    def _colours(self, model: mujoco.MjModel) -> np.ndarray:
        return self._shapes.gather(model, "rgba")

    def _meshes(self, model: mujoco.MjModel) -> dict[int, Mesh]:
        """Returns any meshes that are to be drawn in place of shapes."""
        return {}

    def _shrink(self, width: int) -> int:
        """Returns the factor by which a texture of this width is averaged down."""
        raise NotImplementedError
