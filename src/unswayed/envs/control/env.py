"""One MuJoCo task as a plain Gymnasium env, for any trainer."""

from typing import Any

import gymnasium as gym
import numpy as np

from unswayed.envs.backgrounds import Background
from unswayed.envs.control.batch import ControlBatch
from unswayed.errors import UnswayedError


class ControlEnv(gym.Env[np.ndarray, np.ndarray]):
    def __init__(
        self,
        env_id: str,
        background: Background,
        size: int,
        frame_stack: int,
        action_repeat: int | None,
        device: str,
    ) -> None:
        counts = {"size": size, "frame_stack": frame_stack, "action_repeat": action_repeat}
        for name, count in counts.items():
            if count is not None and count < 1:
                raise UnswayedError(f"{name} must be at least 1, got {count}")
        self._batch = ControlBatch(env_id, background, 1, size, action_repeat, device)
        self._stack = np.zeros((3 * frame_stack, size, size), np.uint8)
        self.unswayed_settings = {
            "env": env_id,
            "background": str(background),
            "render_size": size,
            "frame_stack": frame_stack,
            "action_repeat": action_repeat,
        }
        self.physics = self._batch.simulators[0].env.physics
        self.action_space = self._batch.single_action_space
        self.observation_space = gym.spaces.Box(0, 255, self._stack.shape, np.uint8)
        self.render_mode = "rgb_array"
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": self._batch.metadata["render_fps"],
        }

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        (frame,), _ = self._batch.reset(seed=seed)
        self._stack = np.tile(frame, (len(self._stack) // 3, 1, 1))
        return self._stack.copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        (frame,), reward, terminated, truncated, info = self._batch.step(np.asarray(action)[None])
        self._stack = np.concatenate([self._stack[3:], frame])
        info = {"frames": info["frames"].item()}
        return self._stack.copy(), reward.item(), terminated.item(), truncated.item(), info

    def render(self) -> Any:
        return self._stack[-3:].transpose(1, 2, 0).copy()
