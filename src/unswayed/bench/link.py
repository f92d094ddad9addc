"""Times a step through `--env-python`, beside Gymnasium's own way to run an env in a process."""

import shlex
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from unswayed.bench.timing import Measured, time_calls
from unswayed.envs.own.link.env import LinkedEnv

SIZES = (128, 128), (480, 640)
STEPS = 1000
ACTION = np.zeros(7, np.float32)


class Still(gym.Env[Any, Any]):
    """Two cameras and some readings. Its step does nothing, so all that is timed is the link."""

    def __init__(self, height: int, width: int) -> None:
        camera, joints = spaces.Box(0, 255, (height, width, 3), np.uint8), spaces.Box(-1, 1, (18,))
        self.observation_space = spaces.Dict(front=camera, wrist=camera, joints=joints)
        self.action_space = spaces.Box(-1, 1, ACTION.shape)
        self._seen = self.observation_space.sample()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._seen, {}

    def step(self, action: Any) -> Any:
        return self._seen, 0.0, False, False, {"is_success": False}


def ours(height: int, width: int, rounds: int) -> Measured:
    env_id = f"{__name__}:Still(height={height}, width={width})"
    with closing(LinkedEnv(shlex.quote(sys.executable), env_id, {})) as env:
        env.reset()
        return _time_steps(partial(env.step, ACTION), rounds)


def forked(height: int, width: int, rounds: int) -> Measured:
    """It shares memory and pickles, so it can reach no other machine or Python."""
    with closing(gym.vector.AsyncVectorEnv([partial(Still, height, width)])) as envs:
        envs.reset()
        return _time_steps(partial(envs.step, ACTION[None]), rounds)


def _time_steps(step: Callable[[], object], rounds: int) -> Measured:
    step()
    return Measured(time_calls(step, STEPS, rounds))
