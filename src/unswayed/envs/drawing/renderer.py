"""Draws several worlds of one scene at once."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from unswayed.envs.drawing.scene import Scene
from unswayed.envs.drawing.tracing import Fields, RayTracer
from unswayed.envs.drawing.variation import Variation

FAINT = 0.25
"""A background covers a shape that is less opaque than this, if scenery is behind that."""


class Instance(Protocol):
    """One simulator in one episode."""

    variation: Variation

    @property
    def world(self) -> tuple[Any, Any]:
        """Its model and its data."""


class Renderer:
    """Draws worlds that share shapes and terrain. Each has its own poses, sizes and colours."""

    def __init__(self, instances: Sequence[Instance], scene: Scene, size: int, device: str) -> None:
        self._instances, self._scene = instances, scene
        self._looks = looks = [self._look(each) for each in instances]
        self._tracer = RayTracer(
            scene.model,
            [pose | look for pose, look in zip(self._poses(), looks, strict=True)],
            ("geom_size", *looks[0]),
            size,
            device,
            render_depth=scene.blends,
            render_seg=True,
            render_skybox=not scene.composited,
        )

    def refresh(self, changed: Iterable[int]) -> None:
        """Uploads the colours and lights of these worlds, which a reset may have changed."""
        for index in changed:
            self._looks[index] = self._look(self._instances[index])
        self._tracer.upload(self._looks)

    def turn_to(self, instances: Sequence[Instance]) -> None:
        """Draws as many other worlds from now on."""
        self._instances = instances
        self.refresh(range(len(instances)))

    def draw(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Returns RGB pictures (worlds, size, size, 3), and masks of where a background shows."""
        self._tracer.upload(self._poses())
        pictures, shapes = self._blended() if self._scene.blends else self._trace()
        worlds = zip(shapes, self._instances, strict=True)
        return pictures, [self._scene.replaceable(seen, each.variation) for seen, each in worlds]

    def _trace(self) -> tuple[np.ndarray, np.ndarray]:
        return self._tracer.trace()[:, 0], self._tracer.shapes()[:, 0]

    def _blended(self) -> tuple[np.ndarray, np.ndarray]:
        """The tracer takes every shape as opaque, so the translucent ones are traced apart."""
        rgba = np.array([look["geom_rgba"] for look in self._looks])
        translucent = (rgba[..., 3] > 0) & (rgba[..., 3] < 1)
        if not translucent.any():
            return self._trace()
        pictures, shapes = self._trace_only(rgba, translucent)
        hit = np.unravel_index(np.flatnonzero(shapes >= 0), shapes.shape)
        colours, fronts, depths = pictures[hit], shapes[hit], self._tracer.depths()[:, 0][hit]
        pictures, shapes = self._trace_only(rgba, ~translucent)
        shows = (shapes[hit] < 0) | (depths < self._tracer.depths()[:, 0][hit])
        alpha = shows * rgba[hit[0], fronts, 3]
        through = (1 - alpha[:, None]) ** 2  # MuJoCo's OpenGL paints such a shape twice.
        pictures[hit] = (1 - through) * colours + through * pictures[hit]
        shapes[hit] = np.where(alpha >= FAINT, fronts, shapes[hit])
        return pictures, shapes

    def _trace_only(self, rgba: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._tracer.upload([{"geom_rgba": each} for each in rgba * shown[..., None]])
        return self._trace()

    def _look(self, instance: Instance) -> Fields:
        return self._scene.looks(instance.world[0], instance.variation)

    def _poses(self) -> list[Fields]:
        return [self._scene.poses(*each.world, each.variation) for each in self._instances]
