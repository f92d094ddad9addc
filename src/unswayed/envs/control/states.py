"""What a teacher reads of a dm_control task: its own observation, as one vector."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np


def observation_reader(env: Any, unwind: bool) -> Callable[[Any], np.ndarray]:
    """Returns a function that reads any copy of `env`, which must be reset afterwards.

    With `unwind`, an angle that counts whole turns is replaced by its sine, and its cosine is added
    at the end. No picture shows the turns, so a teacher that used them could not be imitated.
    """
    angles = _winding_angles(env) if unwind else []

    def unwound(env: Any) -> np.ndarray:
        vector = np.append(flat := _observation(env), np.cos(flat[angles]))
        vector[angles] = np.sin(flat[angles])
        return vector

    return unwound if angles else _observation


def _observation(env: Any) -> np.ndarray:
    return np.concatenate([*env.task.get_observation(env.physics).values()], axis=None)


def _winding_angles(env: Any) -> list[int]:
    """Gives each hinge with no limits a whole turn, and returns the entries that grow by one."""
    model, data = env.physics.model.ptr, env.physics.data.ptr
    endless = (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE.value) & (model.jnt_limited == 0)
    mujoco.mj_forward(model, data)
    before = _observation(env)
    data.qpos[model.jnt_qposadr[endless]] += 2 * np.pi
    mujoco.mj_forward(model, data)
    return np.flatnonzero(np.isclose(_observation(env) - before, 2 * np.pi)).tolist()
