"""Puts a background where an env's `info["background_mask"]` is true."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unswayed.envs.own import boundary
from unswayed.envs.parts import Part
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background, EpisodeBackground

MASK = "background_mask"
TALLEST = 168
"""Backgrounds are made at no more than this height, as the agent's frames are smaller still."""


class Compositor:
    """One env's background. Each camera gets scenery of its own, and depth is left as it is."""

    def __init__(self, background: Background, parts: Mapping[str, Part]) -> None:
        self.shows = str(background) != "none"
        """Whether there is a background to paint."""
        self._cameras = {
            n: part for n, part in parts.items() if self.shows and part.kind == "image"
        }
        if self.shows and not self._cameras:
            raise UnswayedError("a background needs a colour or grey camera, and this env has none")
        self._draws = {name: background.open(_size(c)) for name, c in self._cameras.items()}
        self._rng, self._step = np.random.default_rng(), 0
        self._scenery: dict[str, EpisodeBackground] = {}

    def begin(self, seed: int | None) -> None:
        """Draws the scenery of a new episode."""
        if seed is not None and self.shows:
            self._rng = np.random.default_rng([1, seed])  # Not the stream of the env itself.
        self._scenery = {name: draw(self._rng) for name, draw in self._draws.items() if draw}
        self._step = 0

    def paint(self, parts: dict[str, np.ndarray], masks: Any) -> None:
        """Changes the cameras among `parts` in place, and moves on to the next picture."""
        for name, mask in self._by_camera(masks).items() if self.shows else ():
            camera, frame = self._cameras[name], parts[name]
            behind = boundary.values_of(f"the {MASK} of {name!r}", mask, camera.mask)[..., None]
            channels = np.moveaxis(frame, 0, 2) if camera.channels == "first" else frame
            picture = _in_form_of(camera, self._scenery[name](self._step))
            np.copyto(np.atleast_3d(channels)[..., :3], picture, "unsafe", behind)
        self._step += 1

    def _by_camera(self, masks: Any) -> Mapping[str, Any]:
        names = ", ".join(self._cameras)
        if masks is None:
            raise UnswayedError(
                f"a background needs a mask, and this env gives no info[{MASK!r}]. Return one "
                "from reset and step, true where the background shows. Or use --background none, "
                "and test on other envs with --test-env."
            )
        if not isinstance(masks, Mapping):
            if len(self._cameras) > 1:
                raise UnswayedError(f"info[{MASK!r}] must be a dict by camera: {names}")
            return dict.fromkeys(self._cameras, masks)
        if not (ours := {name: masks[name] for name in self._cameras if name in masks}):
            raise UnswayedError(f"info[{MASK!r}] has a mask for none of the cameras: {names}")
        return ours


def _size(camera: Part) -> tuple[int, int]:
    height, width = (max(1, round(side * min(1, TALLEST / camera.size[0]))) for side in camera.size)
    return height, width


def _in_form_of(camera: Part, picture: np.ndarray) -> np.ndarray:
    """Returns (height, width, channels), at the camera's size and on its scale."""
    pixels = picture.transpose(1, 2, 0)
    if camera.channel_count == 1:
        pixels = pixels.mean(2, keepdims=True)
    if not camera.is_bytes:
        pixels = camera.low + pixels * np.float32((camera.high - camera.low) / 255)
    for axis, side in enumerate(camera.size):
        pixels = pixels.take(np.arange(side) * pixels.shape[axis] // side, axis)
    return pixels
