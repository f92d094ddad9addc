"""Finds the MuJoCo model and data of a user's env. It imports MuJoCo only if the env has."""

import sys
from contextlib import suppress
from typing import Any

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
