"""What a teacher reads of a dm_control task: its own observation, as one vector.

A student cannot imitate a teacher that acts on what no picture shows, so that is left out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import mujoco
import numpy as np

from unswayed.envs.control.headless import suite

Reader = Callable[[Any], np.ndarray]


def observation_reader(env: Any, unwind: bool, visible: bool) -> Reader:
    """Returns a function that reads any copy of `env`, which must be reset afterwards.

    With `unwind`, an angle that counts whole turns is replaced by its sine, and its cosine is added
    at the end. With `visible`, touch is left out, and so is the half turn of finger-spin's spinner.
    """
    read = partial(_observation, visible=visible)
    angles = _winding_angles(env, read) if unwind else []

    def unwound(env: Any) -> np.ndarray:
        vector = np.append(flat := read(env), np.cos(flat[angles]))
        vector[angles] = np.sin(flat[angles])
        return vector

    return unwound if angles else read


def _observation(env: Any, visible: bool) -> np.ndarray:
    parts = env.task.get_observation(env.physics)
    if visible:
        parts.pop("touch", None)
    if visible and isinstance(env.task, suite.finger.Spin):
        # The spinner's ends look alike, so the angle of the one that is its tip is doubled.
        *joints, x, z = parts["position"]
        parts["position"] = [*joints, x * x - z * z, 2 * x * z]
    return np.concatenate([*parts.values()], axis=None)


def _winding_angles(env: Any, read: Reader) -> list[int]:
    """Gives each hinge with no limits a whole turn, and returns the entries that grow by one."""
    model, data = env.physics.model.ptr, env.physics.data.ptr
    endless = (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE.value) & (model.jnt_limited == 0)
    mujoco.mj_forward(model, data)
    before = read(env)
    data.qpos[model.jnt_qposadr[endless]] += 2 * np.pi
    mujoco.mj_forward(model, data)
    return np.flatnonzero(np.isclose(read(env) - before, 2 * np.pi)).tolist()
