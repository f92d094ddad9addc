"""Steps a task of dm_control's suite without its wrappers, which cost more than the physics."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np

Reward = Callable[[], float]
"""Returns the reward of the frame that one copy of a task has just reached."""


class Frame(NamedTuple):
    reward: float
    discount: float | None
    """None while the episode goes on."""

    def last(self) -> bool:
        return self.discount is not None


class LeanEnv:
    """The part of a dm_control env that `TaskInstance` uses, with the same physics to the bit.

    It builds no observation, and leaves the time limit to `TaskInstance`.
    """

    def __init__(self, env: Any, reward: Reward | None = None) -> None:
        self.physics, self.task = env.physics, env.task
        self.reset, self.control_timestep = env.reset, env.control_timestep
        self._reward = reward or partial(env.task.get_reward, env.physics)
        self._model, self._data = env.physics.model.ptr, env.physics.data.ptr
        self._controls, self._warnings = self._data.ctrl, self._data.warning.number
        self._ticks = round(env.control_timestep() / self._model.opt.timestep)
        self._splits = self._model.opt.integrator != mujoco.mjtIntegrator.mjINT_RK4.value

    def step(self, action: np.ndarray) -> Frame:
        model, data, warnings = self._model, self._data, self._warnings.tolist()
        self._controls[:] = action
        # As in dm_control, a frame ends with the first half of the next tick, so that positions
        # and sensors are up to date. Only the second half is then left, where a tick can be split.
        if self._splits:
            mujoco.mj_step2(model, data)
        if self._ticks > self._splits:
            mujoco.mj_step(model, data, self._ticks - self._splits)
        mujoco.mj_step1(model, data)
        if self._warnings.tolist() != warnings:
            self._refuse(warnings)
        return Frame(self._reward(), self.task.get_termination(self.physics))

    def _refuse(self, before: list[int]) -> None:
        """Has dm_control raise its own error for the warnings that MuJoCo has just counted."""
        after, self._warnings[:] = self._warnings.copy(), before
        with self.physics.check_invalid_state():
            self._warnings[:] = after
