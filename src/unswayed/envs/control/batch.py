"""Several copies of a control task as one Gymnasium vector env."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from unswayed.envs.control.chase import DEMOS
from unswayed.envs.control.instance import TaskInstance
from unswayed.envs.control.task import Task
from unswayed.envs.protocol import Envs, Seeds
from unswayed.errors import UnswayedError, need, unknown
from unswayed.scenery.backgrounds import Background


def find_task(env_id: str) -> Task:
    tasks = DEMOS
    if not env_id.startswith("demo/"):
        tasks = need("unswayed.envs.control.tasks", "dmc").TASKS
    if env_id not in tasks:
        raise unknown("env", env_id, tasks)
    return tasks[env_id]


class ControlBatch(Envs):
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
        backgrounds = background.plain.open(size)
        self._composited = backgrounds is not None
        self.action_repeat = task.action_repeat if action_repeat is None else action_repeat
        self.instances = [
            TaskInstance(task, self.action_repeat, backgrounds, changes) for _ in range(count)
        ]
        self._camera = task.open_camera(self.instances, size, self._composited, changes, device)

        first = self.instances[0]
        low, high = task.action_bounds(first.env)
        actions = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        fps = 1 / (first.env.control_timestep() * self.action_repeat)
        super().__init__(count, spaces.Box(0, 255, (3, size, size), np.uint8), actions, fps)

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        seeds = self.to_reset(seed, options)
        for env, own_seed in seeds.items():
            self.instances[env].reset(own_seed)
        self._camera.refresh(list(seeds))
        return self._draw(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not all(instance.running for instance in self.instances):
            raise ResetNeeded("call reset() before the first step and after an episode's end")
        actions = np.asarray(actions, np.float64)
        if actions.shape != self.action_space.shape or not np.isfinite(actions).all():
            raise UnswayedError(
                f"an action must be finite and of shape {self.single_action_space.shape}, "
                f"got {actions.squeeze(0) if len(actions) == 1 else actions}"
            )
        outcomes = [each.step(action) for each, action in zip(self.instances, actions, strict=True)]
        reward, terminated, truncated, frames = map(np.array, zip(*outcomes, strict=True))
        return self._draw(), reward, terminated, truncated, {"frames": frames}

    def state(self) -> list[dict[str, Any]]:
        return [instance.state() for instance in self.instances]

    def restore(self, state: list[dict[str, Any]]) -> np.ndarray:
        for instance, saved in zip(self.instances, state, strict=True):
            instance.restore(saved)
        self._camera.refresh(range(self.num_envs))
        return self._draw()

    def _draw(self) -> np.ndarray:
        frames = np.empty((self.num_envs, 3, self._size, self._size), np.uint8)
        drawn = self._camera.draw()
        for frame, instance, (picture, empty) in zip(frames, self.instances, drawn, strict=True):
            frame[:] = picture.transpose(2, 0, 1)
            if self._composited:
                # Bytes wrap, so this selects exactly, and several times faster than np.where.
                frame += empty.view(np.uint8) * (instance.background_frame() - frame)
        return frames
