"""The papers' networks and minibatches, on frames of noise, so that no simulator is needed."""

from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from unswayed.agent import Agent
from unswayed.bench.timing import time_calls
from unswayed.settings import Settings, resolve

CONTROL, PROCGEN = "dmc/walker-walk", "procgen/starpilot"
PROCGEN_BATCH_ON_CPU = 256
"""At the paper's 2,048, one plain update takes many seconds."""


class Noise(gym.Env[np.ndarray, Any]):
    def __init__(self, settings: Settings, frames: int = 1) -> None:
        shape = 3 * frames, settings.frame_size, settings.frame_size
        self.observation_space = gym.spaces.Box(0, 255, shape, np.uint8)
        discrete = settings.env == PROCGEN
        self.action_space = gym.spaces.Discrete(15) if discrete else gym.spaces.Box(-1, 1, (6,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        return self.np_random.integers(0, 256, self.observation_space.shape, np.uint8), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        return self.reset()[0], self.np_random.random(), False, False, {}


class Workload(NamedTuple):
    env: str
    learner: str
    method: str = "none"

    def __str__(self) -> str:
        what = self.learner if self.method == "none" else f"{self.method} with {self.learner}"
        return f"{what}, {'Procgen' if self.env == PROCGEN else 'DMC'}"

    def settings(self, device: str, **changes: Any) -> Settings:
        named = self._asdict() | {"preset": "paper", "device": device}
        if self.env == PROCGEN and device == "cpu":
            named["batch_size"] = PROCGEN_BATCH_ON_CPU
        # Just enough experience for one minibatch.
        ppo = {"rollout_steps": resolve(named).batch_size // 32}
        small = {"num_envs": 32, "warmup_steps": 256, "replay_size": 1000, "ppo": ppo}
        return resolve(named, small, changes)


def time_update(settings: Settings, rounds: int) -> list[float]:
    """Sampling, views and all stages."""
    values = settings.model_dump(exclude={"env", "background"})
    agent = Agent(partial(Noise, settings), **values)
    training = agent.training
    buffer, engine = training.buffer, training.engine
    with training.active():
        while not buffer.full and buffer.updates_due(training.tally.steps) < 1:
            training.step()
        update = partial(engine.update, buffer.minibatch)
        # Each augmentation is compiled, and on a GPU captured, when it first comes up.
        kinds = max(len(view.strong) for s in engine.stages.values() for view in s.views.values())
        on_gpu = agent.plan.device.type == "cuda"
        varied = kinds > 1 and agent.plan.compiled and settings.method != "ucb-drac"
        for _ in range(200 if on_gpu else 2 * rounds if varied else 2):
            update()
        engine.updates = 0
        # An even number, as some stages step in every second update.
        return time_calls(update, 100 if on_gpu else 2, settings.device, rounds)
