"""Draws several copies of a MuJoCo task at once."""

from collections.abc import Callable, Iterator, Sequence

import mujoco
import numpy as np

from unswayed.envs.control.instance import TaskInstance
from unswayed.envs.drawing.renderer import Renderer
from unswayed.envs.drawing.scene import Scene


class MujocoCamera:
    """The `Camera` of a MuJoCo task. It has one renderer, or one for each copy's terrain."""

    def __init__(
        self,
        instances: Sequence[TaskInstance],
        scene_of: Callable[[mujoco.MjModel], Scene],
        size: int,
        device: str,
    ) -> None:
        self._instances, self._scene_of = instances, scene_of
        self._size, self._device = size, device
        self._renderers: dict[int, Renderer] = {}
        self._has_terrain = mujoco.mjtGeom.mjGEOM_HFIELD.value in instances[0].world[0].geom_type
        self._spare: Renderer | None = None

    def refresh(self, changed: Sequence[int]) -> None:
        if self._has_terrain:
            # A renderer holds one terrain for good, and each episode has a new one.
            for index in changed:
                self._renderers[index] = self._renderer([self._instances[index]])
        elif self._renderers:
            self._renderers[0].refresh(changed)
        else:
            self._renderers[0] = self._renderer(self._instances)

    def draw(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for renderer in self._renderers.values():
            yield from zip(*renderer.draw(), strict=True)

    def draw_one(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        if self._has_terrain:
            renderer = self._renderers[index]
        else:
            renderer = self._spare = self._spare or self._renderer([self._instances[index]])
            renderer.turn_to([self._instances[index]])
        (picture,), (mask,) = renderer.draw()
        return picture, mask

    def _renderer(self, instances: Sequence[TaskInstance]) -> Renderer:
        scene = self._scene_of(instances[0].world[0])
        return Renderer(instances, scene, self._size, self._device)
