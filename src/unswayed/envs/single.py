"""A batch of one as a plain Gymnasium env, for any trainer."""

from typing import Any

import gymnasium as gym
import numpy as np

from unswayed.envs.protocol import Envs


class SingleEnv(gym.Env[np.ndarray, Any]):
    """Observations are the last `frame_stack` frames, channels first and oldest first."""

    def __init__(self, batch: Envs, frame_stack: int) -> None:
        self._batch = batch
        _, *size = batch.single_observation_space.shape or ()
        self._stack = np.zeros((3 * frame_stack, *size), np.uint8)
        self.action_space = batch.single_action_space
        self.observation_space = gym.spaces.Box(0, 255, self._stack.shape, np.uint8)
        self.render_mode = "rgb_array"
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": batch.metadata["render_fps"]}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        (frame,), info = self._batch.reset(seed=seed)
        self._stack = np.tile(frame, (len(self._stack) // 3, 1, 1))
        return self._stack.copy(), _only(info)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        (frame,), reward, terminated, truncated, info = self._batch.step(np.asarray(action)[None])
        self._stack = np.concatenate([self._stack[3:], frame])
        return self._stack.copy(), reward.item(), terminated.item(), truncated.item(), _only(info)

    def render(self) -> Any:
        return self._stack[-3:].transpose(1, 2, 0).copy()

    def close(self) -> None:
        self._batch.close_extras()


def _only(info: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: np.asarray(each).item() for name, each in info.items() if each[0] is not None}
