"""Several copies of a control task as one Gymnasium vector env."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from unswayed.envs.control.chase import DEMOS
from unswayed.envs.control.instance import TaskInstance
from unswayed.envs.control.task import Task
from unswayed.envs.drawing.variation import NO_CHANCES, Chances
from unswayed.envs.parts import MASK_ENDING, ONLY_CAMERA, STATE, mask_space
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


class TaskBatch(Envs):
    """Steps the copies, and a subclass observes them. `info["frames"]` counts a step's frames."""

    def __init__(
        self, task: Task, instances: list[TaskInstance], observations: spaces.Space[Any]
    ) -> None:
        self.instances, first = instances, instances[0]
        self.action_repeat = first.action_repeat
        low, high = task.action_bounds(first.env)
        actions = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        fps = 1 / (first.env.control_timestep() * self.action_repeat)
        super().__init__(len(instances), observations, actions, fps)

    def reset(
        self, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        seeds = self.to_reset(seed, options)
        for env, own_seed in seeds.items():
            self.instances[env].reset(own_seed)
        return self._begun(list(seeds)), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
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
        return self._observe(), reward, terminated, truncated, {"frames": frames}

    def state(self) -> list[dict[str, Any]]:
        return [instance.state() for instance in self.instances]

    def restore(self, state: list[dict[str, Any]]) -> Any:
        for instance, saved in zip(self.instances, state, strict=True):
            instance.restore(saved)
        return self._begun(range(self.num_envs))

    def _begun(self, envs: Sequence[int]) -> Any:
        """Returns the observation after these envs have begun an episode."""
        return self._observe()

    def _observe(self) -> Any:
        raise NotImplementedError


class States:
    """Reads the vector that a teacher acts on from each copy of a task."""

    def __init__(self, task: Task, instances: Sequence[TaskInstance], visible: bool) -> None:
        self._envs = [instance.env for instance in instances]
        self._read = task.state_reader(self._envs[0], visible)
        self.space = spaces.Box(-np.inf, np.inf, self._read(self._envs[0]).shape, np.float32)

    def read(self) -> np.ndarray:
        return np.array([self._read(env) for env in self._envs], np.float32)


class StateBatch(TaskBatch):
    """Draws nothing, and gives the state alone."""

    def __init__(
        self, env_id: str, count: int, action_repeat: int | None = None, visible_state: bool = True
    ) -> None:
        task = find_task(env_id)
        instances = [TaskInstance(task, action_repeat, None) for _ in range(count)]
        self._states = States(task, instances, visible_state)
        super().__init__(task, instances, spaces.Dict({STATE: self._states.space}))

    def _observe(self) -> dict[str, np.ndarray]:
        return {STATE: self._states.read()}


class ControlBatch(TaskBatch):
    """Gives single frames, channels first. A student gets a dict, with what else it asks for."""

    def __init__(
        self,
        env_id: str,
        background: Background,
        count: int,
        size: int = 84,
        action_repeat: int | None = None,
        device: str = "cpu",
        chances: Chances = NO_CHANCES,
        for_student: bool = False,
        state: bool = False,
        masks: bool = False,
        visible_state: bool = True,
    ) -> None:
        self._for_student = for_student
        task, backgrounds = find_task(env_id), background.plain.open(size)
        self._composited, self._gives_masks = backgrounds is not None, masks
        instances = [
            TaskInstance(task, action_repeat, backgrounds, background.changes, chances)
            for _ in range(count)
        ]
        possible = background.adding(chances.changes).changes
        self._camera = task.open_camera(instances, size, self._composited, possible, device)
        self._states = States(task, instances, visible_state) if state else None
        self._frames = np.zeros((count, 3, size, size), np.uint8)
        self._masks = np.zeros((count, size, size), bool)

        pixels = spaces.Box(0, 255, (3, size, size), np.uint8)
        mask = mask_space((size, size))
        parts = with_extras(pixels, mask if masks else None, self._states and self._states.space)
        super().__init__(task, instances, spaces.Dict(parts) if for_student else pixels)

    def _begun(self, envs: Sequence[int]) -> Any:
        self._camera.refresh(envs)
        if 2 * len(envs) > self.num_envs:
            return self._observe()
        for env in envs:  # The others still show what they did.
            self._compose(env, *self._camera.draw_one(env))
        return self._observation()

    def _observe(self) -> Any:
        for env, (picture, empty) in enumerate(self._camera.draw()):
            self._compose(env, picture, empty)
        return self._observation()

    def _compose(self, env: int, picture: np.ndarray, empty: np.ndarray) -> None:
        frame, instance = self._frames[env], self.instances[env]
        frame[:], self._masks[env] = picture.transpose(2, 0, 1), empty
        if self._composited:
            # Bytes wrap, so this selects exactly, and several times faster than np.where.
            frame += empty.view(np.uint8) * (instance.background_frame() - frame)
        elif "floor" in instance.variation.changes:
            frame *= ~empty  # With no picture to show, the task is left on black.

    def _observation(self) -> Any:
        masks = self._masks.copy() if self._gives_masks else None
        parts = with_extras(self._frames.copy(), masks, self._states and self._states.read())
        return parts if self._for_student else parts[ONLY_CAMERA]


def with_extras(pixels: Any, mask: Any, state: Any) -> dict[str, Any]:
    """Names the parts of a student's observation, or their spaces. Leaves out any that is None."""
    parts = {ONLY_CAMERA: pixels, ONLY_CAMERA + MASK_ENDING: mask, STATE: state}
    return {name: part for name, part in parts.items() if part is not None}
