"""Finds the MuJoCo model and data of a user's env. It imports MuJoCo only if the env has."""

import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

from gymnasium.vector import SyncVectorEnv, VectorEnv

from unswayed.extras import unsuitable
from unswayed.settings.envs import MujocoRenderer

SIMULATORS = ("gymnasium.envs.mujoco.", "gymnasium_robotics.", "unswayed.envs.own.dm_control")

World = tuple[Any, Any]
"""An `MjModel` and its `MjData`."""


def world_of(env: Any) -> World | None:
    """Returns them as they are now, if the env exposes them. A reset may replace both."""
    if (mujoco := sys.modules.get("mujoco")) is None:
        return None
    for holder in (lambda: env.unwrapped, lambda: env.unwrapped.physics):
        with suppress(Exception):  # Any env may have properties of these names.
            model, data = (getattr(x, "ptr", x) for x in (holder().model, holder().data))
            if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData):
                return model, data
    return None


def is_simulator(env: Any) -> bool:
    """Whether it is built on a library of simulations. A robot's env may hold a model too."""
    modules = [kind.__module__ for kind in type(env.unwrapped).__mro__]
    return any(name.startswith(SIMULATORS) for name in modules) and world_of(env) is not None


def instances_in(env: Any) -> list[Any]:
    """Returns an env itself, or those envs of a vector env that are in this process."""
    if isinstance(env, VectorEnv):
        return list(env.unwrapped.envs) if isinstance(env.unwrapped, SyncVectorEnv) else []
    return [env]


@cache
def usual_renderer() -> MujocoRenderer:
    """Returns ours if this machine has a MuJoCo Warp that suits it."""
    return "unswayed" if find_spec("mujoco_warp") and not unsuitable("dmc") else "env"
