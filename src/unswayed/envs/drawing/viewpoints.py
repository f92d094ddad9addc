"""Where a scene is seen from: one of its model's cameras, or a free one."""

from typing import Any

import mujoco
import numpy as np

LENS_FIELDS = ("fovy", "projection", "sensorsize", "intrinsic", "distortion")
TRACKING = mujoco.mjtCamLight.mjCAMLIGHT_TRACK.value, mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM.value
NEAR_SUBJECT = 0.1
"""Of the model's extent: the subject's distance for a camera that has its robot behind it."""

Pose = tuple[np.ndarray, np.ndarray, float]
"""A camera's position, its axes, and how far ahead of it the subject is."""


class Viewpoint:
    follows = False
    """Whether it tracks a body, wherever that goes."""

    def pose(self, data: mujoco.MjData) -> Pose:
        raise NotImplementedError

    def lens(self, model: mujoco.MjModel) -> dict[str, Any]:
        """Returns some of the `LENS_FIELDS`, and always `fovy` and `projection`."""
        raise NotImplementedError


class ModelCamera(Viewpoint):
    """Its subject is the heaviest tree of bodies, as that stands at rest."""

    def __init__(self, model: mujoco.MjModel, index: int) -> None:
        self._index, rest = index, at_rest(model)
        heaviest = 1 + model.body_subtreemass[1:].argmax() if model.nbody > 1 else 0
        depth = (rest.cam_xpos[index] - rest.subtree_com[heaviest]) @ rest.cam_xmat[index, 2::3]
        self.follows = int(model.cam_mode[index]) in TRACKING
        self._depth = depth if depth > 0 else NEAR_SUBJECT * model.stat.extent

    def pose(self, data: mujoco.MjData) -> Pose:
        return data.cam_xpos[self._index], data.cam_xmat[self._index].reshape(3, 3), self._depth

    def lens(self, model: mujoco.MjModel) -> dict[str, Any]:
        return {field: getattr(model, f"cam_{field}")[self._index] for field in LENS_FIELDS}


class FreeCamera(Viewpoint):
    """It stands still, and looks at a point from a distance. Angles are in degrees."""

    def __init__(self, lookat: Any, distance: float, azimuth: float, elevation: float) -> None:
        around, up = np.radians([azimuth, elevation])
        ahead = np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
        right = np.array([np.sin(around), -np.cos(around), 0])
        axes = np.column_stack([right, np.cross(right, ahead), -ahead])
        self._pose = np.asarray(lookat) - distance * ahead, axes, distance

    def pose(self, data: mujoco.MjData) -> Pose:
        return self._pose

    def lens(self, model: mujoco.MjModel) -> dict[str, Any]:
        return {"fovy": model.vis.global_.fovy, "projection": model.vis.global_.orthographic}


def at_rest(model: mujoco.MjModel) -> mujoco.MjData:
    """Returns data that holds the poses in which the model was defined."""
    rest = mujoco.MjData(model)
    mujoco.mj_fwdPosition(model, rest)
    return rest
