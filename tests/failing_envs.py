"""Envs that fail on cue. They import nothing of ours, so a command can name them."""

import ctypes
import itertools
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import gymnasium as gym
import numpy as np

LENGTH = 6


def unplug():
    raise ConnectionError("the arm was unplugged")


def signal_the_group(name):
    """Only for a process that a test has put in a session of its own."""
    assert os.getsid(0) == int(os.environ["FAILING_SESSION"])
    os.killpg(0, getattr(signal, name))


def sleep():
    time.sleep(3600)


def retry():
    while True:
        with suppress(BaseException):
            sleep()


def deadlock():
    """Waits within C code, where Python's signal handlers do not run."""
    mutex = ctypes.create_string_buffer(128)
    for _ in range(2):
        ctypes.CDLL(None).pthread_mutex_lock(mutex)


ACTS = {
    "raise": unplug,
    "exit": partial(sys.exit, "no driver"),
    "memory": partial(bytearray, 2**60),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "sleep": sleep,
    "retry": retry,
    "deadlock": deadlock,
}


class Flaky(gym.Env):
    """Its frames hold a number for each episode, and the step. Step t pays t.

    At call number `at` of `where`, it does `how`, and its process group gets the signal `then`.
    The environment variable FAILING turns that on, so that the same command can later succeed.
    """

    observation_space = gym.spaces.Dict(
        camera=gym.spaces.Box(0, 255, (12, 12, 3), np.uint8), joint=gym.spaces.Box(-1, 1, (1,))
    )
    action_space = gym.spaces.Box(-1, 1, (1,))
    render_mode = "rgb_array"
    episodes = itertools.count()

    def __init__(self, where="step", at=0, how=None, then=None, closing=None):
        self.where, self.at, self.how, self.then, self.closing = where, at, how, then, closing
        self.calls = 0

    def reset(self, *, seed=None, options=None):
        self.episode, self.time = next(Flaky.episodes) % 256, 0
        return self.look(self.fails("reset")), {}

    def step(self, action):
        self.time += 1
        failure = self.fails("step")
        reward = {"nan_reward": np.nan, "huge_reward": 1e39}.get(failure, self.time)
        return self.look(failure), reward, False, self.time == LENGTH, {}

    def render(self):
        self.fails("render")
        return self.look(None)["camera"]

    def close(self):
        if self.closing and self.calls >= self.at and os.environ.get("FAILING"):
            ACTS[self.closing]()

    def look(self, failure):
        camera = np.zeros((12, 12, 3), np.uint8)
        camera[..., :2] = self.episode, self.time
        return {"camera": camera, "joint": np.float32([np.nan if failure == "nan_joint" else 0])}

    def fails(self, where):
        self.calls += where == self.where
        if (where, self.calls) != (self.where, self.at) or not os.environ.get("FAILING"):
            return None
        if self.then and self.how:
            threading.Timer(0.2, signal_the_group, [self.then]).start()
        elif self.then:
            signal_the_group(self.then)
        if self.how in ACTS:
            ACTS[self.how]()
        return self.how


def workers(**cue):
    """The first of two worker processes fails."""
    return gym.vector.AsyncVectorEnv([partial(Flaky, **cue), Flaky], context="fork")


def lingering(**cue):
    """Leaves a thread that would keep the process from exiting."""
    threading.Thread(target=sleep).start()
    return Flaky(**cue)
