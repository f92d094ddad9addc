"""Envs that break a convention, as real ones do. They import nothing of ours."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

CAMERA = spaces.Box(0, 255, (12, 12, 3), np.uint8)
PUSH = spaces.Box(-1, 1, (1,))


class Clock(gym.Env):
    """Shows 100 plus the time, and pays 1 for each of its steps."""

    observation_space, action_space, length = CAMERA, PUSH, 20

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(), self.info()

    def step(self, action):
        self.time += 1
        reward = self.reward(action)
        return self.show(), reward, False, self.time == self.length, self.info()

    def show(self):
        return np.full(CAMERA.shape, 100 + self.time, np.uint8)

    def reward(self, action):
        return 1.0

    def info(self):
        return {}


class Arm(Clock):
    """All instances show and move one arm, which pays only while one of them has it to itself."""

    joint = open_now = most_open = 0

    def __init__(self, tool=0):
        self.tool = tool
        Arm.open_now += 1
        Arm.most_open = max(Arm.most_open, Arm.open_now)

    def __deepcopy__(self, memo):
        Arm.most_open = np.inf

    def reset(self, *, seed=None, options=None):
        Arm.joint = 0
        return super().reset(seed=seed)

    def reward(self, action):
        Arm.joint += 1
        return float(Arm.joint == self.time)

    def show(self):
        return np.full(CAMERA.shape, 100 + Arm.joint, np.uint8)

    def close(self):
        Arm.open_now -= 1


class Busy(Arm):
    """A device that only renders, and can be open only once."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_space = PUSH

    def __init__(self, tool=0, render_mode=None):
        if Arm.open_now:
            raise OSError("device busy")
        super().__init__(tool)
        self.render_mode = render_mode

    def show(self):
        return np.zeros(1, np.float32)

    def render(self):
        return super().show()


class Thrifty(Clock):
    """Draws into one array, keeps each action that it gets, and then overwrites it."""

    def __init__(self):
        self.frame, self.actions, self.taken = np.zeros(CAMERA.shape, np.uint8), [], []

    def show(self):
        self.frame[:] = 100 + self.time
        return self.frame

    def reward(self, action):
        self.actions.append(action)
        self.taken.append(float(action[0]))
        action[:] = 7
        return 1.0


class Ticks(Clock):
    """Pays up to 1 a step for copying the first reading. The second is large and irrelevant."""

    length = 10
    observation_space = spaces.Dict(camera=CAMERA, joints=spaces.Box(-1, 4096, (2,)))

    def show(self):
        self.joints = np.float32(self.np_random.uniform([-1, 0], [1, 4096]))
        return {"camera": super().show(), "joints": self.joints}

    def reward(self, action):
        return 1 - abs(action[0] - self.joints[0])


class DarkStart(Clock):
    """Declares 0 to `top`, is black until `dawn`, and then shows about `white`."""

    def __init__(self, top=1, white=255, dawn=1):
        self.observation_space = spaces.Box(0, top, CAMERA.shape)
        self.white, self.dawn, self.length = white, dawn, 40

    def show(self):
        return np.float32(super().show() / 255 * self.white * (self.time >= self.dawn))


class Signed(Clock):
    def reset(self, *, seed=None, options=None):
        assert seed is None or 0 <= seed < 2**31
        return super().reset(seed=seed)


class OldStep(Clock):
    def step(self, action):
        frame, reward, _, done, info = super().step(action)
        return frame, reward, done, info


class OldReset(Clock):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class Seedless(Clock):
    def reset(self):
        return super().reset()


class Batched(gym.vector.VectorEnv):
    """Two clocks of 3 and 5 steps in tensors, which reset in the same step, as ManiSkill's do.

    The first succeeds in its second step.
    """

    num_envs, single_action_space = 2, PUSH
    single_observation_space = spaces.Dict(sensors=spaces.Dict(rgb=CAMERA))
    observation_space = batch_space(single_observation_space, 2)
    action_space = batch_space(PUSH, 2)

    def __init__(self, device="cpu", final="final_observation"):
        self.device, self.final = torch.device(device), final
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.frames = torch.zeros(2, *CAMERA.shape, dtype=torch.uint8, device=device)

    def reset(self, *, seed=None, options=None):
        assert seed is None or 0 <= seed + self.num_envs < 2**31
        self.time = torch.zeros(2, dtype=torch.int32)
        return self.show(), self.info()

    def step(self, actions):
        assert actions.device == self.device
        self.time += 1
        over, info = self.time == torch.tensor([3, 5]), self.info()
        if over.any():
            last = {"sensors": {"rgb": self.show()["sensors"]["rgb"].clone()}}
            self.time[over] = 0
            info = self.info() | {self.final: last, "final_info": info, "_final_info": over}
        return self.show(), torch.ones(2), torch.zeros(2, dtype=torch.bool), over, info

    def show(self):
        self.frames.copy_(100 + self.time[:, None, None, None])
        return {"sensors": {"rgb": self.frames}}

    def info(self):
        return {"success": self.time == torch.tensor([2, -1])}
