"""The scene of a built-in MuJoCo task, whose `MujocoTask` says what is scenery."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from unswayed.envs.drawing.scene import Scene
from unswayed.envs.drawing.shapes import MESH, VISIBLE_GROUPS, Shapes
from unswayed.envs.drawing.variation import Variation
from unswayed.envs.drawing.viewpoints import ModelCamera, Pose

if TYPE_CHECKING:
    from unswayed.envs.control.tasks import MujocoTask

STARRY_WIDTH, STARRY_SHRINK = 800, 8
"""The suite's starry textures are averaged down. Whole, they flicker and cost 60 MB a renderer."""
FRAMING_AXES = np.array([[1, 0, 0], [0, 0.8, -0.6], [0, 0.6, 0.8]])  # Looks down at 53 degrees.
FRAMING_MARGIN = 0.6
COLLISION_GROUP = 3


class Framing(ModelCamera):
    """Has the lens of one of the model's cameras, and moves to keep some bodies in view."""

    def __init__(self, model: mujoco.MjModel, index: int, bodies: Sequence[int]) -> None:
        super().__init__(model, index)
        self._bodies, self._half_view = bodies, np.radians(model.cam_fovy[index]) / 2

    def pose(self, data: mujoco.MjData) -> Pose:
        points = data.xpos[self._bodies]
        centre = (points.min(0) + points.max(0)) / 2
        radius = np.linalg.norm(points - centre, axis=1).max() + FRAMING_MARGIN
        eye = centre + FRAMING_AXES[:, 2] * radius / np.sin(self._half_view)
        return eye, FRAMING_AXES, radius / np.sin(self._half_view)


class TaskScene(Scene):
    def __init__(
        self,
        model: mujoco.MjModel,
        task: "MujocoTask",
        size: int,
        composited: bool,
        changes: Sequence[str] = (),
    ) -> None:
        backdrop = np.array([model.geom(i).name in task.backdrop for i in range(model.ngeom)])
        # A skin cannot be drawn, so the collision shapes under it stand in. The only meshes
        # that show through the suite's one skin are the dog's claws, which are under a pixel.
        stand_ins = (model.geom_group == COLLISION_GROUP) & (model.nskin > 0)
        shown = (model.geom_group < VISIBLE_GROUPS) | stand_ins
        shapes = Shapes(model, shown & (model.geom_type != MESH) & ~(backdrop & composited))
        self._stand_ins = np.flatnonzero(stand_ins[shapes.geoms])
        self._far_rows = round(task.horizon * size)
        self._framed = framed = [model.body(name).id for name in task.framed]
        camera = Framing(model, task.camera, framed) if framed else ModelCamera(model, task.camera)
        super().__init__(model, shapes, camera, size, composited, changes)
        # These two are looked up by a pixel's geom, so their last entry is for the sky.
        self._is_backdrop = np.append(np.zeros_like(self._is_ground), True)
        self._is_backdrop[: len(shapes.geoms)] = backdrop[shapes.geoms]
        self._is_scenery = self._is_backdrop | np.append(self._is_ground & task.keeps_floor, True)

    def replaceable(self, shapes: np.ndarray, variation: Variation) -> np.ndarray:
        rows = len(shapes) if "floor" in variation.changes else self._far_rows
        far, near = self._is_scenery.take(shapes[:rows]), self._is_backdrop.take(shapes[rows:])
        return np.concatenate([far, near])

    def poses(
        self, model: mujoco.MjModel, data: mujoco.MjData, variation: Variation | None = None
    ) -> dict[str, np.ndarray]:
        pose = super().poses(model, data, variation)
        if self._framed:
            # From that far away, the ball would be under a pixel.
            ball = np.flatnonzero(model.geom_bodyid[self._shapes.geoms] == self._framed[-1])
            pixel = np.linalg.norm(pose["geom_xpos"][ball] - pose["cam_xpos"]) * self._pixel_angle
            pose["geom_size"][ball] = np.maximum(pose["geom_size"][ball], 1.5 * pixel)
        return pose

    def _colours(self, model: mujoco.MjModel) -> np.ndarray:
        rgba = super()._colours(model)
        rgba[self._stand_ins] = (0.75, 0.6, 0.45, 1)
        return rgba

    def _shrink(self, width: int) -> int:
        return STARRY_SHRINK if width == STARRY_WIDTH else 1
