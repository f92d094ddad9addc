"""Procgen's 16 games (Cobbe et al., 2020), run by EnvPool, on disjoint sets of levels."""

from dataclasses import dataclass
from typing import Any, ClassVar, get_args

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from unswayed.envs.family import Family
from unswayed.envs.protocol import Envs
from unswayed.errors import UnswayedError, need, unknown
from unswayed.settings.envs import LEVEL_RANGE, ProcgenSettings, UnseenLevels

GAMES = (
    *("bigfish", "bossfight", "caveflyer", "chaser", "climber", "coinrun", "dodgeball"),
    *("fruitbot", "heist", "jumper", "leaper", "maze", "miner", "ninja", "plunder", "starpilot"),
)
TASKS = {
    f"procgen/{game}{ending}": f"{game.capitalize()}{mode}-v0"
    for game in GAMES
    for ending, mode in (("", "Easy"), ("-hard", "Hard"))
}
SIZE = 64


@dataclass(frozen=True)
class Levels:
    name: str
    start: int
    count: int
    """Zero means every level there is."""

    @classmethod
    def named(cls, name: str, env_id: str, train_levels: int | None = None) -> "Levels":
        ranges = {
            "train": (0, train_levels or (500 if env_id.endswith("-hard") else 200)),
            "validation": (LEVEL_RANGE, LEVEL_RANGE),
            "test": (2 * LEVEL_RANGE, LEVEL_RANGE),
            "full": (0, 0),
        }
        if name not in ranges:
            raise unknown("set of levels", name, ("train", *get_args(UnseenLevels)))
        return cls(name, *ranges[name])


class Procgen(Family):
    name, scenery_kind = "procgen", "levels"
    Options = ProcgenSettings
    defaults: ClassVar[dict[str, Any]] = Family.defaults | {
        "method": "rair",
        "learner": "ppo",
        "render_size": SIZE,
        "frame_stack": 1,
    }
    looks_only = False
    samples_actions = True  # As in Procgen's protocol.
    packages = ("envpool",)

    def open(self, scenery: str, count: int, device: str, training: bool) -> Envs:
        self.check()
        levels = Levels.named(scenery, self.env, self.settings.train_levels)
        return ProcgenBatch(self.env, levels, count, self.settings.threads)

    def sceneries(self) -> list[str]:
        tests = self.settings.test_levels
        return ["train", *dict.fromkeys(["test"] if tests is None else tests)]

    def find(self, scenery: str) -> str:
        return Levels.named(scenery, self.env).name

    def settled(self) -> dict[str, Any]:
        return {"test_levels": tuple(self.sceneries()[1:])}

    def remark(self, scenery: str) -> str | None:
        return "all levels" if scenery == "full" else None

    def check(self) -> None:
        if self.settings.render_size != SIZE or self.settings.action_repeat not in (None, 1):
            raise UnswayedError(f"Procgen draws {SIZE}x{SIZE} frames, and repeats no action")

    @classmethod
    def training_on(cls, scenery: str) -> dict[str, Any]:
        if scenery != "train":
            raise UnswayedError(
                f"an agent trains on the train levels, and this env has the {scenery} levels. "
                f"To score it there, use agent.evaluate(levels={scenery!r})."
            )
        return {}


class ProcgenBatch(Envs):
    """An env spends the step after an episode's end on its reset. `info["level"]` is its seed."""

    def __init__(self, env_id: str, levels: Levels, count: int, threads: int | None = None) -> None:
        if env_id not in TASKS:
            raise unknown("env", env_id, TASKS)
        self._task, self._levels, self._threads = TASKS[env_id], levels, threads
        frames = spaces.Box(0, 255, (3, SIZE, SIZE), np.uint8)
        super().__init__(count, frames, spaces.Discrete(15), 15, AutoresetMode.NEXT_STEP)
        self._make, self._pool = need("envpool", "procgen").make_gymnasium, None

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if (seed is None and self._pool is None) or isinstance(seed, int):
            seed = np.random.SeedSequence(seed).generate_state(self.num_envs).tolist()
        if seed is not None:
            # A pool takes its seeds only when it is made.
            self._pool = self._make(
                self._task,
                num_envs=self.num_envs,
                num_threads=min(self._threads or 0, self.num_envs),
                env_seed=[each % 2**31 for each in seed],
                start_level=self._levels.start,
                num_levels=self._levels.count,
            )
        frames, info = self._started().reset()
        return frames, {"level": info["level_seed"]}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self.action_space.contains(actions):
            raise UnswayedError(f"an action must be a whole number from 0 to 14, got {actions}")
        frames, reward, terminated, truncated, info = self._started().step(actions.astype(np.int32))
        return frames, reward, terminated, truncated, {"level": info["level_seed"]}

    def _started(self) -> Any:
        if self._pool is None:
            raise ResetNeeded("call reset() before the first step")
        return self._pool
