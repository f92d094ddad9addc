"""A dm_control env, or any other of the `dm_env` interface, as a Gymnasium env."""

import sys
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from unswayed.envs.parts import LEAST_IMAGE_SIDE, ONLY_READINGS, leaves

UNLIMITED = 1e10
"""The bound that dm_control gives an actuator that has none."""


def is_dm_env(env: Any) -> bool:
    return isinstance(env, getattr(sys.modules.get("dm_env"), "Environment", ()))


class DmControlEnv(gym.Env[Any, Any]):
    """Observations keep their names and shapes.

    Attributes:
        readings: The keys of those that are no pictures, whatever their shape.
    """

    render_mode = "rgb_array"

    def __init__(self, env: Any) -> None:
        self.dm_env, observations = env, env.observation_spec()
        self.observation_space, self.action_space = _space(observations), _space(env.action_spec())
        specs = leaves(observations, ONLY_READINGS)
        self.readings = [name for name, spec in specs.items() if _is_readings(spec)]
        self.metadata = {"render_modes": ["rgb_array"]}
        if hasattr(env, "control_timestep"):
            self.metadata["render_fps"] = 1 / env.control_timestep()

    @property
    def physics(self) -> Any:
        return self.dm_env.physics

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # The composer's envs keep their random numbers themselves, and the suite's in their task.
        random = getattr(self.dm_env, "random_state", None)
        random = random or getattr(getattr(self.dm_env, "task", None), "random", None)
        if seed is not None and random:
            random.seed(seed)
        return self.dm_env.reset().observation, {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        step = self.dm_env.step(action)
        terminated = bool(step.last() and step.discount == 0)
        return step.observation, step.reward, terminated, step.last() and not terminated, {}

    def render(self) -> Any:
        return self.physics.render(240, 240, camera_id=0 if self.physics.model.ncam else -1)

    def close(self) -> None:
        self.dm_env.close()


def _is_readings(spec: Any) -> bool:
    """The composer puts an axis of time before each shape, as in (1, 6, 2)."""
    large_sides = sum(side >= LEAST_IMAGE_SIDE for side in spec.shape)
    return np.dtype(spec.dtype).kind == "f" and large_sides < 2


def _space(spec: Any) -> gym.Space[Any]:
    if isinstance(spec, Mapping):
        return spaces.Dict([(name, _space(part)) for name, part in spec.items()])
    if isinstance(spec, list | tuple):
        return spaces.Tuple(map(_space, spec))
    if hasattr(spec, "num_values"):
        return spaces.Discrete(spec.num_values)
    if spec.dtype == np.uint8:
        one_frame = len(spec.shape) == 4 and spec.shape[0] == 1
        return spaces.Box(0, 255, spec.shape[1:] if one_frame else spec.shape, np.uint8)
    bounds = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
    low, high = (np.broadcast_to(np.asarray(each, float), spec.shape) for each in bounds)
    low, high = np.where(low > -UNLIMITED, low, -np.inf), np.where(high < UNLIMITED, high, np.inf)
    return spaces.Box(low, high, spec.shape, np.float64)
