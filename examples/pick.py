"""gym-hil's pick task with the cube in a random place, and a script that stands in for a person.

It needs `pip install --no-deps gym-hil`, whose own bound on MuJoCo is older than our renderer's.
"""

from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch

import gymnasium as gym
import mujoco
import numpy as np


class Seeded(gym.Wrapper):
    """The task places its cube with NumPy's global generator, whatever the episode's seed."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)
        return self.env.reset(seed=seed, options=options)


def make():
    # Its controller asks for the inertia matrix as MuJoCo 3 took the call.
    mujoco.MjData.qM = property(lambda data: data)
    older = {"mj_fullM": lambda model, matrix, data: mujoco.mj_fullM(model, data, matrix)}
    import_module("gym_hil.controllers.opspace").mujoco = SimpleNamespace(**vars(mujoco) | older)
    with patch("mujoco.Renderer"):  # We draw it ourselves, so it needs no OpenGL.
        env = gym.make(
            "gym_hil/PandaPickCube-v0", random_block_position=True, reset_delay_seconds=0
        )
    return Seeded(env)


def demonstrate(observation):
    """Moves over the cube, comes down, grasps it and lifts. It reads the cube's true position."""
    hand, closed = observation["agent_pos"][-3:], observation["agent_pos"][-4] > 0
    offset = observation["environment_state"] - hand
    aside = np.linalg.norm(offset[:2])
    if np.linalg.norm(offset) < (0.025 if closed else 0.012):
        return [0, 0, float(closed), 2]
    return [*np.clip(12 * (offset + np.array([0, 0, min(2 * aside, 0.08)])), -1, 1), 0]
