"""Draws the instances of one batch, and keeps what each of them last showed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from unswayed.envs.drawing.renderer import Renderer
from unswayed.envs.drawing.variation import Chances, Variation
from unswayed.envs.drawing.viewpoints import Viewpoint
from unswayed.envs.own.drawn.scene import OwnScene, check_drawable, signature
from unswayed.envs.own.failures import blaming
from unswayed.envs.own.masks import Compositor
from unswayed.envs.own.simulators import World, world_of
from unswayed.envs.parts import Part
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background
from unswayed.scenery.footage import notify


class Episode:
    """One instance's simulator in one episode."""

    world: World
    signature = b""

    def __init__(self, env: Any, variation: Variation) -> None:
        self._env, self.variation = env, variation
        self._model = None
        # In this, Gymnasium-Robotics moves the marker of its goal before it draws.
        self._prepare = getattr(env.unwrapped, "_render_callback", None)

    def catch_up(self) -> None:
        """Finds the world as it is to be drawn now."""
        if self._prepare:
            self._prepare()
        if (world := world_of(self._env)) is None:
            raise UnswayedError("the env no longer has its MuJoCo model and data")
        self.world = world
        if world[0] is not self._model:
            self._model, self.signature = world[0], signature(world[0])


class Pictures:
    """The cameras and masks that we draw, in front of a background, for `count` instances."""

    def __init__(
        self,
        name: str,
        viewpoints: Mapping[str, Viewpoint],
        parts: Mapping[str, Part],
        count: int,
        background: Background,
        chances: Chances,
        device: str,
    ) -> None:
        """`parts` holds a camera for each viewpoint, and any masks that are wanted."""
        self._name, self._viewpoints, self._device = name, viewpoints, device
        self._background, self._chances = background, chances
        self._composited = background.source != "none"
        self._shown = {n: np.zeros((count, *part.shape), part.dtype) for n, part in parts.items()}
        self._compositors = [Compositor(background.plain, parts) for _ in range(count)]
        self._streams = [np.random.default_rng() for _ in range(count)]
        self._episodes: dict[int, Episode] = {}
        self._renderers: dict[tuple[bytes, int, str], Renderer] = {}
        self._has_drawn = False

    def begin(self, index: int, env: Any, seed: int | None) -> None:
        """Draws the scenery and the changes of an instance that has been reset."""
        if seed is not None:
            self._streams[index] = np.random.default_rng([2, seed])  # No other stream's.
        seeds = np.random.SeedSequence(self._streams[index].integers(2**63)).spawn(2)
        changes = [*self._background.changes, *self._chances.draw(seeds[0])]
        self._episodes[index] = Episode(env, Variation(changes, seeds[1]))
        self._compositors[index].begin(seed)

    def show(self, moved: Iterable[int]) -> dict[str, np.ndarray]:
        """Draws the instances that have `moved`, and returns a copy of every instance's parts."""
        alike: dict[bytes, list[int]] = {}
        with blaming(self._name, "draw"):
            for index in moved:
                self._episodes[index].catch_up()
                alike.setdefault(self._episodes[index].signature, []).append(index)
        for group in alike.values():
            # A renderer draws a fixed number of worlds: all of them, or one.
            for together in [group] if len(group) == len(self._streams) else zip(group):
                self._draw(together)
        return {name: values.copy() for name, values in self._shown.items()}

    def _draw(self, indices: Sequence[int]) -> None:
        episodes, masks = [self._episodes[index] for index in indices], {}
        for camera in self._viewpoints:
            pictures, masks[camera] = self._renderer(camera, episodes).draw()
            for index, picture in zip(indices, pictures, strict=True):
                self._shown[camera][index] = picture
        for place, (index, episode) in enumerate(zip(indices, episodes, strict=True)):
            parts = {name: values[index] for name, values in self._shown.items()}
            behind = {camera: each[place] for camera, each in masks.items()}
            self._compositors[index].paint(parts, behind)
            if not self._composited and "floor" in episode.variation.changes:
                for camera, mask in behind.items():
                    parts[camera][mask] = 0  # With no picture to show, the task is left on black.
        if self._composited and not self._has_drawn and not np.any([*masks.values()]):
            notify(
                f"The view of {self._name} has no sky, so no background shows in it. Add +floor "
                "to the background's name, or choose another view with --cameras."
            )
        self._has_drawn = True

    def _renderer(self, camera: str, episodes: list[Episode]) -> Renderer:
        key, model = (episodes[0].signature, len(episodes), camera), episodes[0].world[0]
        if key in self._renderers:
            self._renderers[key].turn_to(episodes)  # An env may change its colours at any step.
            return self._renderers[key]
        in_use = {episode.signature for episode in self._episodes.values()}
        self._renderers = {k: kept for k, kept in self._renderers.items() if k[0] in in_use}
        check_drawable(self._name, model, self._viewpoints.values())
        size = self._shown[camera].shape[1]
        scene = OwnScene(model, self._viewpoints[camera], size, self._composited)
        self._renderers[key] = Renderer(episodes, scene, size, self._device)
        return self._renderers[key]
