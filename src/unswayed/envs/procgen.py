"""Procgen's 16 games (Cobbe et al., 2020), run by EnvPool, on disjoint sets of levels."""

import ctypes
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from unswayed.errors import UnswayedError, lacking, unknown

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
RANGE = 2**29
"""Level seeds are split into ranges of this length: for training, validation and test."""
DEBIAN_PACKAGES = {
    "libGL": "libgl1",
    "libglib-2.0": "libglib2.0-0",
    "libgthread-2.0": "libglib2.0-0",
}
"""For what Qt's wheel needs. Debian's own Qt brings anything else."""

UnseenLevels = Literal["validation", "test", "full"]


def check_fixed(size: int, action_repeat: int | None) -> None:
    if size != SIZE or action_repeat not in (None, 1):
        raise UnswayedError(f"Procgen draws {SIZE}x{SIZE} frames, and repeats no action")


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
            "validation": (RANGE, RANGE),
            "test": (2 * RANGE, RANGE),
            "full": (0, 0),
        }
        if name not in ranges:
            raise unknown("set of levels", name, ("train", *get_args(UnseenLevels)))
        return cls(name, *ranges[name])


class ProcgenBatch(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """An env spends the step after an episode's end on its reset. `info["level"]` is its seed."""

    def __init__(self, env_id: str, levels: Levels, count: int, threads: int | None = None) -> None:
        if env_id not in TASKS:
            raise unknown("env", env_id, TASKS)
        self._task, self._levels, self._threads = TASKS[env_id], levels, threads
        self.num_envs = count
        self.single_action_space = spaces.Discrete(15)
        self.single_observation_space = spaces.Box(0, 255, (3, SIZE, SIZE), np.uint8)
        self.action_space = batch_space(self.single_action_space, count)
        self.observation_space = batch_space(self.single_observation_space, count)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_fps": 15}
        self._make, self._pool = _load_envpool(), None

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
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


def _load_qt() -> None:
    """Once it is loaded, EnvPool finds it by name. Two copies would clash, so ours comes second."""
    try:
        ctypes.CDLL("libQt5Gui.so.5")
    except OSError:
        for wheel in distributions(name="pyqt5-qt5"):
            for part in ("Core", "Gui"):
                ctypes.CDLL(str(wheel.locate_file(f"PyQt5/Qt5/lib/libQt5{part}.so.5")))


def _load_envpool() -> Any:
    try:
        if sys.platform == "linux":
            _load_qt()
        import envpool
        from envpool.procgen import ProcgenEnvSpec  # noqa: F401 (This is what needs Qt.)
    except (ImportError, OSError) as error:
        missing = re.search(r"(lib[\w.+-]+): cannot open", f"{error.__cause__} {error}")
        if not missing:
            raise UnswayedError(lacking("procgen", error)) from error
        package = DEBIAN_PACKAGES.get(missing[1].partition(".so")[0], "libqt5gui5")
        raise UnswayedError(
            f"Procgen needs the system library {missing[1]}. "
            f"On Debian or Ubuntu, run: sudo apt-get install {package}"
        ) from error
    return envpool.make_gymnasium
