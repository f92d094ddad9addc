"""Several copies of a control task as one Gymnasium vector env."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from unswayed.envs.control.chase import DEMOS
from unswayed.envs.control.simulator import Simulator
from unswayed.envs.control.task import Task
from unswayed.errors import UnswayedError, need, unknown
from unswayed.scenery.backgrounds import Background


def find_task(env_id: str) -> Task:
    tasks = DEMOS
    if not env_id.startswith("demo/"):
        tasks = need("unswayed.envs.control.tasks", "dmc").TASKS
    if env_id not in tasks:
        raise unknown("env", env_id, tasks)
    return tasks[env_id]


class ControlBatch(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """Gives single frames, channels first. `info["frames"]` counts the frames of each step."""

    def __init__(
        self,
        env_id: str,
        background: Background,
        count: int,
        size: int = 84,
        action_repeat: int | None = None,
        device: str = "cpu",
    ) -> None:
        task, changes = find_task(env_id), background.changes
        self._size = size
        scenery = background.plain.open(size)
        self._composited = scenery is not None
        self.action_repeat = task.action_repeat if action_repeat is None else action_repeat
        self.simulators = [
            Simulator(task, self.action_repeat, scenery, changes) for _ in range(count)
        ]
        self._camera = task.open_camera(self.simulators, size, self._composited, changes, device)

        first = self.simulators[0]
        low, high = task.action_bounds(first.env)
        self.num_envs = count
        self.single_action_space = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        self.single_observation_space = spaces.Box(0, 255, (3, size, size), np.uint8)
        self.action_space = batch_space(self.single_action_space, count)
        self.observation_space = batch_space(self.single_observation_space, count)
        self.metadata = {
            "autoreset_mode": AutoresetMode.DISABLED,
            "render_fps": 1 / (first.env.control_timestep() * self.action_repeat),
        }

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        chosen = np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs))).tolist()
        if isinstance(seed, int):
            seed = range(seed, seed + self.num_envs)
        for index in chosen:
            self.simulators[index].reset(None if seed is None else seed[index])
        self._camera.refresh(chosen)
        return self._draw(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not all(simulator.running for simulator in self.simulators):
            raise ResetNeeded("call reset() before the first step and after an episode's end")
        actions = np.asarray(actions, np.float64)
        if actions.shape != self.action_space.shape or not np.isfinite(actions).all():
            raise UnswayedError(
                f"an action must be finite and of shape {self.single_action_space.shape}, "
                f"got {actions.squeeze(0) if len(actions) == 1 else actions}"
            )
        outcomes = [sim.step(action) for sim, action in zip(self.simulators, actions, strict=True)]
        reward, terminated, truncated, frames = map(np.array, zip(*outcomes, strict=True))
        return self._draw(), reward, terminated, truncated, {"frames": frames}

    def state(self) -> list[dict[str, Any]]:
        return [simulator.state() for simulator in self.simulators]

    def restore(self, state: list[dict[str, Any]]) -> np.ndarray:
        """Returns to a `state()`, and gives the frames that were showing."""
        for simulator, saved in zip(self.simulators, state, strict=True):
            simulator.restore(saved)
        self._camera.refresh(range(self.num_envs))
        return self._draw()

    def _draw(self) -> np.ndarray:
        frames = np.empty((self.num_envs, 3, self._size, self._size), np.uint8)
        drawn = self._camera.draw()
        for frame, simulator, (picture, empty) in zip(frames, self.simulators, drawn, strict=True):
            frame[:] = picture.transpose(2, 0, 1)
            if self._composited:
                # Bytes wrap, so this selects exactly, and several times faster than np.where.
                frame += empty.view(np.uint8) * (simulator.scenery() - frame)
        return frames
