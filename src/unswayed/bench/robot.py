"""A stand-in for a robot, to time how late its actions come and how its recordings load."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

from unswayed.agent import Agent
from unswayed.bench.timing import Measured
from unswayed.bench.whole_runs import command
from unswayed.datasets.writer import Writer
from unswayed.scenery.backgrounds import Background

RATE, STEPS, EPISODE = 10, 400, 100
SIDE, JOINTS = 128, 7
CAMERAS = ("front", "wrist")


class Robot(gym.Env[Any, Any]):
    """Two cameras that show photographs. It notes the time between each two of its actions."""

    action_space = gym.spaces.Box(-1, 1, (JOINTS,))
    observation_space = gym.spaces.Dict(
        {name: gym.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8) for name in CAMERAS},
        state=action_space,
    )

    def __init__(self) -> None:
        self._frames = np.concatenate(Background("photos").clips(SIDE))
        self._times: list[float] = []
        self.gaps: list[float] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._times, self._start = [], self.np_random.integers(len(self._frames), size=2)
        return self._observation(np.zeros(JOINTS, np.float32)), {}

    def step(self, action: Any) -> Any:
        self._times.append(time.monotonic())
        self.gaps += np.diff(self._times[-2:]).tolist()
        return self._observation(action), 0.0, False, len(self._times) == EPISODE, {}

    def _observation(self, state: np.ndarray) -> dict[str, np.ndarray]:
        frames = self._frames[(self._start + len(self._times)) % len(self._frames)]
        return dict(zip(CAMERAS, frames, strict=True), state=state)


def lateness(device: str, rounds: int, learning: bool) -> Measured:
    """Returns the lateness that 99% of the actions keep to, as the env itself measures it."""
    robot = Robot()
    pace: dict[str, Any] = {"rate": RATE, "frame_size": SIDE, "eval_episodes": 0, "device": device}
    # With so many updates due, the learner never rests.
    pace |= {"warmup_steps": 1, "updates_per_step": 1000} if learning else {"warmup_steps": 10**6}
    with TemporaryDirectory() as out, Agent(robot, out=out, method="drq", **pace) as agent:
        agent.learn(rounds * STEPS)
    late = np.maximum(np.reshape(robot.gaps, (rounds, -1)) - 1 / RATE, 0)
    figures = {
        "share under 10 ms": float((late < 0.01).mean()),
        "worst ms": 1000 * late.max(),
        "updates": agent.trainer.engine.updates,
    }
    seconds = np.quantile(late, 0.99, axis=1, method="higher").tolist()
    return Measured(seconds, figures if learning else {})


def loading(episodes: int, rounds: int) -> Measured:
    """Times a clone from its making to its first update, which is when it opens and decodes."""
    with TemporaryDirectory() as name:
        folder, seconds, memory = Path(name, "data"), [], psutil.Process().memory_info
        _record(folder, episodes)
        Agent(data=folder, held_out=0.9, device="cpu")  # It imports and caches what all runs need.
        for _ in range(rounds):
            start, before = time.perf_counter(), memory().rss
            agent = Agent(data=folder, held_out=0, device="cpu")
            seconds.append(time.perf_counter() - start)
            if len(seconds) == 1:
                grown = memory().rss - before
            stored = agent.trainer.buffer.nbytes
            del agent
    return Measured(seconds, {"budgeted MB": stored / 1e6, "grown MB": grown / 1e6})


def cloning(device: str, rounds: int, plain: bool = False) -> Measured:
    """Times a short run of a clone as a whole command."""
    with TemporaryDirectory() as name:
        _record(folder := Path(name, "data"), episodes=20)
        settings = {"data": folder, "frames": 12_800, "device": device}
        return command(settings | ({"engine.plain": True} if plain else {}), rounds)


def _record(folder: Path, episodes: int) -> None:
    robot = Robot()
    with Writer(folder, RATE, "a benchmark") as writer:
        for seed in range(episodes):
            take, (seen, _) = writer.begin(), robot.reset(seed=seed)
            for action in robot.np_random.uniform(-1, 1, (EPISODE, JOINTS)).astype(np.float32):
                frames = {f"observation.images.{name}": seen[name] for name in CAMERAS}
                take.add(frames, {"observation.state": seen["state"], "action": action})
                seen = robot.step(action)[0]
            writer.keep(take, False, None)
