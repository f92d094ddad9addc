"""Draws several copies of a MuJoCo task at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import mujoco
import numpy as np

from unswayed.envs.control.instance import TaskInstance
from unswayed.envs.control.scene import Scene
from unswayed.envs.tracing import Fields, RayTracer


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

    def _renderer(self, instances: Sequence[TaskInstance]) -> "Renderer":
        scene = self._scene_of(instances[0].world[0])
        return Renderer(instances, scene, self._size, self._device)


class Renderer:
    """Draws worlds that share shapes and terrain. Each has its own poses, sizes and colours."""

    def __init__(
        self, instances: Sequence[TaskInstance], scene: Scene, size: int, device: str
    ) -> None:
        self._instances, self._scene = instances, scene
        self._looks = looks = [self._look(each) for each in instances]
        self._tracer = RayTracer(
            scene.model,
            [pose | look for pose, look in zip(self._poses(), looks, strict=True)],
            ("geom_size", *looks[0]),
            size,
            device,
            render_depth=False,
            render_seg=True,
            render_skybox=not scene.composited,
        )

    def refresh(self, changed: Iterable[int]) -> None:
        """Uploads the colours and lights that a reset of these worlds may have changed."""
        for index in changed:
            self._looks[index] = self._look(self._instances[index])
        self._tracer.upload(self._looks)

    def turn_to(self, instances: Sequence[TaskInstance]) -> None:
        """Draws as many other worlds from now on."""
        self._instances = instances
        self.refresh(range(len(instances)))

    def draw(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Returns RGB pictures (worlds, size, size, 3), and masks of where a background shows."""
        self._tracer.upload(self._poses())
        pictures = self._tracer.trace()[:, 0]
        worlds = zip(self._tracer.shapes()[:, 0], self._instances, strict=True)
        return pictures, [
            self._scene.replaceable(shapes, each.variation) for shapes, each in worlds
        ]

    def _look(self, instance: TaskInstance) -> Fields:
        return self._scene.looks(instance.world[0], instance.variation)

    def _poses(self) -> list[Fields]:
        return [self._scene.poses(*each.world, each.variation) for each in self._instances]
