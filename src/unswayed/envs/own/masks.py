"""Puts a background where an env's `info["background_mask"]` is true."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from unswayed.envs.own import boundary
from unswayed.envs.parts import MASK_ENDING, Part
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background, EpisodeBackground

MASK = "background_mask"
TALLEST = 168
"""Backgrounds are made at no more than this height, as the agent's frames are smaller still."""


class Compositor:
    """One env's background. Each camera gets scenery of its own, and depth is left as it is."""

    def __init__(
        self, background: Background, parts: Mapping[str, Part], needs_mask: bool = True
    ) -> None:
        """Unless it `needs_mask`, the background also shows in cameras that are not among these."""
        self._shows, self._cameras = str(background) != "none", colour_cameras(parts)
        self._kept = [name for name in self._cameras if name + MASK_ENDING in parts]
        self._needs_mask = needs_mask and self._shows
        self.paints = bool(self._shows and self._cameras) or bool(self._kept)
        """Whether there is a background to paint, or a mask to fill in."""
        if self._needs_mask and not self._cameras:
            raise UnswayedError("a background needs a colour or grey camera, and this env has none")
        self._draws = {
            n: background.open(_size(c)) for n, c in self._cameras.items() if self._shows
        }
        self._rng, self._step = np.random.default_rng(), 0
        self._scenery: dict[str, EpisodeBackground] = {}

    def begin(self, seed: int | None) -> None:
        """Draws the scenery of a new episode."""
        if seed is not None and self._shows:
            self._rng = np.random.default_rng([1, seed])  # Not the stream of the env itself.
        self._scenery = {name: draw(self._rng) for name, draw in self._draws.items() if draw}
        self._step = 0

    def paint(self, parts: dict[str, np.ndarray], masks: Any) -> None:
        """Changes the cameras and masks among `parts` in place, and moves to the next picture."""
        for name, mask in self._checked(masks).items() if self.paints else ():
            camera, frame = self._cameras[name], parts[name]
            behind = boundary.values_of(f"the {MASK} of {name!r}", mask, camera.mask)
            if name in self._kept:
                parts[name + MASK_ENDING][:] = behind
            if name in self._scenery:
                channels = np.moveaxis(frame, 0, 2) if camera.channels == "first" else frame
                picture = _in_form_of(camera, self._scenery[name](self._step))
                np.copyto(np.atleast_3d(channels)[..., :3], picture, "unsafe", behind[..., None])
        self._step += 1

    def _checked(self, masks: Any) -> Mapping[str, Any]:
        found = by_camera(masks, self._cameras)
        if self._needs_mask and masks is None:
            raise UnswayedError(
                f"a background needs a mask, and this env gives no info[{MASK!r}]. Return one "
                "from reset and step, true where the background shows. Or use --background none, "
                "and test on other envs with --test-env."
            )
        if self._needs_mask and not found:
            names = ", ".join(self._cameras)
            raise UnswayedError(f"info[{MASK!r}] has a mask for none of the cameras: {names}")
        if lost := [name for name in self._kept if name not in found]:
            raise UnswayedError(
                f"info[{MASK!r}] had a mask for {lost[0]!r} at first, and now has none. Return "
                "one from every reset and step."
            )
        return found


def colour_cameras(parts: Mapping[str, Part]) -> dict[str, Part]:
    """Returns the parts that can show a background, which are in colour or grey."""
    return {name: part for name, part in parts.items() if part.kind == "image"}


def by_camera(masks: Any, cameras: Collection[str]) -> dict[str, Any]:
    """Returns those masks of an env's info that belong to these cameras."""
    if masks is None:
        return {}
    if isinstance(masks, Mapping):
        return {name: masks[name] for name in cameras if name in masks}
    if len(cameras) > 1:
        raise UnswayedError(f"info[{MASK!r}] must be a dict by camera: {', '.join(cameras)}")
    return dict.fromkeys(cameras, masks)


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
        if side != pixels.shape[axis]:
            pixels = pixels.take(np.arange(side) * pixels.shape[axis] // side, axis)
    return pixels
