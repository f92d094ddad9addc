"""Draws several copies of a task at once."""

from collections.abc import Sequence

import mujoco
import numpy as np

from unswayed.envs.control.scene import Scene
from unswayed.envs.tracing import Tracer

World = tuple[mujoco.MjModel, mujoco.MjData]


class Renderer:
    """All worlds share one model's shapes and terrain; their poses, sizes and colours are free."""

    def __init__(self, worlds: Sequence[World], scene: Scene, size: int, device: str) -> None:
        self._worlds, self._scene = worlds, scene
        self._tracer = Tracer(
            scene.model,
            [scene.poses(*world) | scene.looks(world[0]) for world in worlds],
            ("geom_size", "geom_rgba", "mat_rgba"),
            size,
            device,
            render_depth=False,
            render_seg=True,
            render_skybox=not scene.composited,
        )

    def refresh(self) -> None:
        """Takes up what a reset changed in the models."""
        self._tracer.upload([self._scene.looks(model) for model, _ in self._worlds])

    def draw(self) -> tuple[np.ndarray, np.ndarray]:
        """RGB pictures (worlds, size, size, 3), and masks of where a background shows."""
        self._tracer.upload([self._scene.poses(*world) for world in self._worlds])
        return self._tracer.trace()[:, 0], self._scene.replaceable(self._tracer.shapes()[:, 0])
