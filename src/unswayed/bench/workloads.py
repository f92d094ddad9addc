"""The papers' networks and minibatches, on frames of noise, so that no simulator is needed."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from unswayed.agent import Agent
from unswayed.envs.families import settings_for
from unswayed.settings.fields import Settings

CONTROL, PROCGEN = "dmc/walker-walk", "procgen/starpilot"
PROCGEN_BATCH_ON_CPU = 256
"""At the paper's 2,048, one plain update takes many seconds."""


class Noise(gym.Env[np.ndarray, Any]):
    def __init__(self, settings: Settings, frames: int = 1, cameras: int = 1) -> None:
        shape = 3 * frames, settings.frame_size, cameras * settings.frame_size
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        discrete = settings.env == PROCGEN
        self.action_space = gym.spaces.Discrete(15) if discrete else gym.spaces.Box(-1, 1, (6,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        return self.np_random.integers(0, 256, self.observation_space.shape, np.uint8), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        return self.reset()[0], self.np_random.random(), False, False, {}


def stand_still(observation: Any) -> np.ndarray:
    """A teacher for `CONTROL` that needs no training."""
    return np.zeros(6)


class Workload(NamedTuple):
    env: str
    learner: str
    method: str = "none"
    changes: Mapping[str, Any] = {}
    cameras: int = 1
    """Side by side in one frame, as in driving."""

    def __str__(self) -> str:
        what = self.learner if self.method == "none" else f"{self.method} with {self.learner}"
        return f"{what}, {'Procgen' if self.env == PROCGEN else 'DMC'}"

    def settings(self, device: str, **changes: Any) -> Settings:
        named: dict[str, Any] = {"env": self.env, "learner": self.learner, "method": self.method}
        named |= {"preset": "paper", "device": device}
        if self.env == PROCGEN and device == "cpu":
            named["batch_size"] = PROCGEN_BATCH_ON_CPU
        # Just enough experience for one minibatch.
        ppo = {"ppo": {"rollout_steps": settings_for(named).batch_size // 32}}
        replay = {"warmup_steps": 256, "replay_size": 1000}
        small = {"num_envs": 32, **(ppo if self.learner == "ppo" else replay)}
        return settings_for(named, small, self.changes, changes)

    def agent(self, device: str, **changes: Any) -> Agent:
        settings = self.settings(device, **changes)
        if settings.from_state or settings.teacher:  # Noise has neither a state nor masks.
            return Agent(**settings.model_dump())
        values = settings.model_dump(exclude={"env", "background", "test_background"})
        return Agent(partial(Noise, settings, cameras=self.cameras), **values)
