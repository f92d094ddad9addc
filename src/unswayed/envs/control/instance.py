"""One copy of a task: its physics, and where it stands in its episode."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from unswayed.envs.control.task import Task
from unswayed.envs.drawing.variation import NO_CHANCES, Chances, Variation
from unswayed.scenery.backgrounds import EpisodeBackground


class TaskInstance:
    """Steps one copy of a task. A seed, an episode number and the actions since fix its state."""

    def __init__(
        self,
        task: Task,
        action_repeat: int | None,
        background: Callable[..., EpisodeBackground] | None,
        changes: Sequence[str] = (),
        chances: Chances = NO_CHANCES,
    ) -> None:
        self.env = task.load()
        self._frame_limit = task.frames
        self.action_repeat = task.action_repeat if action_repeat is None else action_repeat
        self._background, self._changes, self._chances = background, changes, chances
        self.variation = Variation(changes, np.random.SeedSequence(0))
        self._seed = int(np.random.default_rng().integers(2**32))
        self._episode = -1
        self._actions: list[list[float]] = []
        self._frames = 0
        self.running = False

    @cached_property
    def world(self) -> tuple[Any, Any]:
        """The MuJoCo model and data. Only tasks that run on MuJoCo have them."""
        return self.env.physics.model.ptr, self.env.physics.data.ptr

    def reset(self, seed: int | None = None) -> None:
        if seed is None:
            self._begin(self._seed, self._episode + 1)
        else:
            self._begin(seed, 0)

    def step(self, action: np.ndarray) -> tuple[float, bool, bool, int]:
        """Repeats an action, and returns the reward, terminated, truncated and the frames taken."""
        self._actions.append(action.tolist())
        start, reward, terminated = self._frames, 0.0, False
        while self.running and self._frames - start < self.action_repeat:
            time_step = self.env.step(action)
            self._frames += 1
            reward += time_step.reward
            terminated = time_step.discount == 0
            self.running = not time_step.last() and self._frames < self._frame_limit
        return reward, terminated, not (self.running or terminated), self._frames - start

    def background_frame(self) -> np.ndarray:
        """Returns the background's frame for the current step."""
        return self._episode_background(len(self._actions))

    def state(self) -> dict[str, Any]:
        return {"seed": self._seed, "episode": self._episode, "actions": list(self._actions)}

    def restore(self, state: dict[str, Any]) -> None:
        """Replays the episode, which also recovers what tasks keep outside MuJoCo's state."""
        self._begin(state["seed"], state["episode"])
        for action in state["actions"]:
            self.step(np.array(action))

    def _begin(self, seed: int, episode: int) -> None:
        self._seed, self._episode = seed, episode
        self._actions, self._frames, self.running = [], 0, True
        seeds = np.random.SeedSequence([episode, seed])
        task_seed, background_seed, variation_seed, chance_seed = seeds.spawn(4)
        # The first episode is the one that dm_control gives for this seed.
        as_dm_control = episode == 0 and seed < 2**32
        self.env.task.random.seed(seed if as_dm_control else task_seed.generate_state(4))
        self.env.reset()
        changes = [*self._changes, *self._chances.draw(chance_seed)]
        self.variation = Variation(changes, variation_seed)
        if self._background:
            self._episode_background = self._background(np.random.default_rng(background_seed))
