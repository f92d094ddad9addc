"""The env of the saved run with readings. Changing it would change what that run means."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict


class Arm(gym.Env):
    """Turn a joint to its middle. The second reading is in an encoder's ticks."""

    observation_space = Dict(
        camera=Box(0, 255, (16, 16, 3), np.uint8),
        joints=Box(np.float32([-1, 0]), np.float32([1, 16])),
    )
    action_space = Box(np.float32([-2, 0]), np.float32([2, 1]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angle, self.time = self.np_random.uniform(-1, 1), 0
        return self.look(), {}

    def step(self, action):
        self.angle = float(np.clip(self.angle + 0.1 * action[0] * action[1], -1, 1))
        self.time += 1
        return self.look(), 1 - abs(self.angle), False, self.time == 10, {}

    def look(self):
        ticks = round(8 * (self.angle + 1))
        camera = np.zeros((16, 16, 3), np.uint8)
        camera[:, :ticks] = 200
        return {"camera": camera, "joints": np.float32([self.angle, ticks])}
