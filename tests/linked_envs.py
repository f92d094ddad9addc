"""Envs for another interpreter. They import nothing of ours, and no torch."""

import ctypes
import os
import signal
import sys
import time
from fractions import Fraction
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CAMERA = spaces.Box(0, 255, (12, 12, 3), np.uint8)


class Arm(gym.Env):
    """Notes in the file `diary` what is done to it, and meets its `fate` in its third step."""

    observation_space = spaces.Dict(camera=CAMERA, joint=spaces.Box(-99, 99, (1,)))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, diary=os.devnull, fate=None, gain=1):
        self.diary, self.fate, self.gain, self.steps = Path(diary), fate, gain, 0
        self.note("opened")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.joint, self.time = self.np_random.uniform(-1, 1, 1).astype(np.float32), 0
        return self.show(), {"background_mask": np.eye(12) == 0}

    def step(self, action):
        self.steps, self.time = self.steps + 1, self.time + 1
        if self.steps == 3 and self.fate:
            self.note(self.fate)
            if (result := getattr(self, self.fate)()) is not None:
                return result
        self.joint = self.joint + self.gain * action
        info = {"background_mask": np.eye(12) == 0, "is_success": self.joint[0] > 0}
        info |= {"is_intervention": self.time == 2, "teleop_action": np.float32([0.5])}
        return self.show(), -abs(self.joint[0]), False, self.time == 4, info

    def close(self):
        print("parking", flush=True)
        self.note("closed")

    def show(self):
        return {"camera": self.np_random.integers(0, 256, (12, 12, 3), "u1"), "joint": self.joint}

    def note(self, event):
        with self.diary.open("a") as file:
            print(event, file=file)

    def jam(self):
        raise TimeoutError("the gripper is jammed")

    def quit(self):
        sys.exit("no device")

    def crash(self):
        if not os.fork():  # A worker that outlives it.
            time.sleep(3)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)

    def terminate(self):
        os.kill(os.getpid(), signal.SIGTERM)
        self.hang()

    def old_style(self):
        return self.show(), 0.0, False, {}

    def odd_reward(self):
        return self.show(), Path(), False, False, {}

    def rest(self):
        pass

    def hang(self):
        time.sleep(60)

    def hang_deaf(self):
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        time.sleep(60)

    def ctrl_c(self):
        os.killpg(os.getpgid(int(os.environ["TRAINER"])), signal.SIGINT)


class Noisy(Arm):
    """It prints in each way, reads its input, and fills its info with what cannot cross."""

    def step(self, action):
        print("from Python")
        ctypes.CDLL(None).puts(b"from C")
        os.system("echo from a child; cat")
        heard = sys.stdin.read() + os.read(0, 9).decode()
        *outcome, info = super().step(action)
        loop = []
        loop += [loop, loop]
        odd = {"loop": loop, "success": loop, "file": sys.stdin, "huge": 10**5000, 3: 4}
        return *outcome, info | odd | {"heard": heard}


class Echo(gym.Env):
    """Its observation is the action, whatever that is."""

    observation_space = spaces.Dict(
        [
            ("depth", spaces.Box(0.1, np.inf, (9, 9), np.float64)),
            ("arm", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 2])])),
            ("tools", spaces.MultiDiscrete([2, 5], np.int32, start=[1, 0])),
            ("touch", spaces.Box(0, 1, (2,), bool)),
            ("level", spaces.Box(-3, 7, (), np.int16)),
        ]
    )
    action_space = spaces.Box(np.float32([-1, 0]), np.float32([1, 2]))

    def step(self, action):
        return action, Fraction(1, 4), False, False, None


class Blind(Arm):
    """Only its render() shows anything."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 7}  # noqa: RUF012
    observation_space = spaces.Dict(joint=spaces.Box(-99, 99, (1,)), task=spaces.Text(9))

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def show(self):
        return {"joint": self.joint, "task": "lift"}

    def render(self):
        return np.full(CAMERA.shape, 100 + self.time, np.uint8)[::-1]


def vector(diary):
    return gym.vector.SyncVectorEnv([lambda: Arm(diary)])


if "Blind-v0" not in gym.registry:
    gym.register("Blind-v0", Blind, max_episode_steps=3)
