"""The driving task, on either simulator, as a Gymnasium vector env."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from unswayed.envs.driving.simulator import CAMERA_YAWS, TICK_SECONDS, Simulator
from unswayed.envs.driving.task import (
    ACTION_REPEAT,
    REWARDS,
    TRUNCATIONS,
    Episode,
    mean_summary,
    to_control,
)
from unswayed.envs.driving.weather import PERIODS, Climate
from unswayed.envs.protocol import Envs, Seeds, Summary
from unswayed.errors import UnswayedError, unknown


class Driver:
    """Runs the episodes of one world. Its weather drifts on from each episode into the next."""

    def __init__(self, simulator: Simulator, world: int, climate: Climate) -> None:
        self._simulator, self._world, self._climate = simulator, world, climate
        self._start = {
            "seed": int(np.random.default_rng().integers(2**32)),
            "episode": -1,
            "clock": 0,
        }
        self.episode = Episode(end="time_limit")

    def reset(self, seed: int | None) -> None:
        last = self._start
        if seed is None:
            self.begin(last["seed"], last["episode"] + 1, last["clock"] + self.episode.ticks)
        else:
            self.begin(seed, episode=0, clock=0)

    def begin(self, seed: int, episode: int, clock: int) -> None:
        self._start, self.episode = {"seed": seed, "episode": episode, "clock": clock}, Episode()
        self._phases = np.random.default_rng(seed).random(len(PERIODS))
        self._update_weather()
        # `derive_seed` would give other episodes than those of saved runs and reported scores.
        (episode_seed,) = np.random.SeedSequence([episode + 1, seed]).generate_state(1).tolist()
        self._simulator.reset(self._world, episode_seed)

    def step(self, action: list[float], repeat: int, reward: str) -> tuple[float, int]:
        """Holds an action for `repeat` ticks, and returns the mean reward and the ticks taken."""
        control, rewards = to_control(*action), list[float]()
        self._update_weather()
        self.episode.actions.append(action)
        while len(rewards) < repeat and not self.episode.end:
            tick = self._simulator.tick(self._world, control)
            self.episode.record(tick, control)
            rewards.append(REWARDS[reward](tick, control))
        return fmean(rewards), len(rewards)

    def state(self) -> dict[str, Any]:
        return {"start": self._start, "actions": list(self.episode.actions)}

    def _update_weather(self) -> None:
        seconds = (self._start["clock"] + self.episode.ticks) * TICK_SECONDS
        self._simulator.set_weather(self._world, self._climate.at(self._phases, seconds))


class DrivingBatch(Envs):
    """Driving envs. `info` has each step's `frames`, and a `summary` of each finished episode."""

    _last_user: ClassVar[WeakKeyDictionary[Simulator, object]] = WeakKeyDictionary()

    def __init__(
        self,
        simulator: Simulator,
        climate: Climate,
        size: int,
        action_repeat: int | None = None,
        reward: str = "speed",
    ) -> None:
        if reward not in REWARDS:
            raise unknown("reward", reward, REWARDS)
        self.simulator, self._reward, self._token = simulator, reward, object()
        self._repeat = action_repeat or ACTION_REPEAT
        self._drivers = [Driver(simulator, world, climate) for world in range(simulator.count)]
        frames = spaces.Box(0, 255, (3, size, len(CAMERA_YAWS) * size), np.uint8)
        fps = 1 / (TICK_SECONDS * self._repeat)
        super().__init__(simulator.count, self._space(frames), spaces.Box(-1, 1, (2,)), fps)

    @property
    def displaced(self) -> bool:
        """Whether its episodes are gone, as another batch has used the simulator or it was lost."""
        return self._last_user.get(self.simulator) is not self._token

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        seeds, displaced = self.to_reset(seed, options), self.displaced
        self._last_user.pop(self.simulator, None)
        for world, own_seed in seeds.items():
            self._drivers[world].reset(own_seed)
        return self._draw(None if displaced else list(seeds)), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self.displaced or any(driver.episode.end for driver in self._drivers):
            raise ResetNeeded("call reset() before the first step and after an episode's end")
        actions = np.asarray(actions, np.float64)
        if actions.shape != self.action_space.shape or not np.isfinite(actions).all():
            raise UnswayedError(f"an action must be two finite numbers, steer and pedal: {actions}")
        del self._last_user[self.simulator]
        outcomes = [
            driver.step(action, self._repeat, self._reward)
            for driver, action in zip(self._drivers, actions.tolist(), strict=True)
        ]
        reward, frames = map(np.array, zip(*outcomes, strict=True))
        episodes = [driver.episode for driver in self._drivers]
        truncated = np.array([episode.end in TRUNCATIONS for episode in episodes])
        terminated = np.array([episode.end is not None for episode in episodes]) & ~truncated
        summaries = np.array([episode.summary() if episode.end else None for episode in episodes])
        return self._draw(), reward, terminated, truncated, {"frames": frames, "summary": summaries}

    def state(self) -> list[dict[str, Any]] | None:
        return [driver.state() for driver in self._drivers] if self.simulator.repeatable else None

    def restore(self, state: list[dict[str, Any]]) -> Any:
        """Replays the episodes of a `state()`, and returns the frames that were showing."""
        for driver, saved in zip(self._drivers, state, strict=True):
            driver.begin(**saved["start"])
            for action in saved["actions"]:
                driver.step(action, self._repeat, self._reward)
        return self._draw()

    def summarise(self, summaries: Sequence[Summary]) -> dict[str, float]:
        return {f"drive/{name}": mean for name, mean in mean_summary(list(summaries)).items()}

    def close_extras(self, **_: Any) -> None:
        self.simulator.close()

    def _space(self, frames: spaces.Box) -> spaces.Space[Any]:
        """Returns the space of one observation, given that of its frame."""
        return frames

    def _observe(self, changed: Sequence[int]) -> Any:
        """Returns the observation. Only the `changed` worlds differ from the last one."""
        return self.simulator.draw()

    def _draw(self, changed: Sequence[int] | None = None) -> Any:
        observation = self._observe(range(self.num_envs) if changed is None else changed)
        self._last_user[self.simulator] = self._token
        return observation
