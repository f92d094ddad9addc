"""Draws several copies of a MuJoCo task at once."""

from collections.abc import Callable, Iterator, Sequence

import mujoco
import numpy as np

from unswayed.envs.control.scene import Scene
from unswayed.envs.control.simulator import Simulator
from unswayed.envs.tracing import Fields, Tracer


class MujocoCamera:
    def __init__(
        self,
        simulators: Sequence[Simulator],
        scene_of: Callable[[mujoco.MjModel], Scene],
        size: int,
        device: str,
    ) -> None:
        self._simulators, self._scene_of = simulators, scene_of
        self._size, self._device = size, device
        self._renderers: dict[int, Renderer] = {}

    def refresh(self, changed: Sequence[int]) -> None:
        if mujoco.mjtGeom.mjGEOM_HFIELD.value in self._simulators[0].world[0].geom_type:
            # A renderer holds one terrain for good, and each episode has a new one.
            for index in changed:
                self._renderers[index] = self._renderer([self._simulators[index]])
        elif self._renderers:
            self._renderers[0].refresh()
        else:
            self._renderers[0] = self._renderer(self._simulators)

    def draw(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for renderer in self._renderers.values():
            yield from zip(*renderer.draw(), strict=True)

    def _renderer(self, simulators: Sequence[Simulator]) -> "Renderer":
        scene = self._scene_of(simulators[0].world[0])
        return Renderer(simulators, scene, self._size, self._device)


class Renderer:
    """All worlds share one model's shapes and terrain; their poses, sizes and colours are free."""

    def __init__(
        self, simulators: Sequence[Simulator], scene: Scene, size: int, device: str
    ) -> None:
        self._simulators, self._scene = simulators, scene
        looks = self._looks()
        self._tracer = Tracer(
            scene.model,
            [pose | look for pose, look in zip(self._poses(), looks, strict=True)],
            ("geom_size", *looks[0]),
            size,
            device,
            render_depth=False,
            render_seg=True,
            render_skybox=not scene.composited,
        )

    def refresh(self) -> None:
        """Takes up what a reset changed in the models."""
        self._tracer.upload(self._looks())

    def draw(self) -> tuple[np.ndarray, np.ndarray]:
        """RGB pictures (worlds, size, size, 3), and masks of where a background shows."""
        self._tracer.upload(self._poses())
        return self._tracer.trace()[:, 0], self._scene.replaceable(self._tracer.shapes()[:, 0])

    def _looks(self) -> list[Fields]:
        return [self._scene.looks(each.world[0], each.variation) for each in self._simulators]

    def _poses(self) -> list[Fields]:
        return [self._scene.poses(*each.world, each.variation) for each in self._simulators]
