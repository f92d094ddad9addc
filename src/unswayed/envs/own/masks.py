"""Puts a background where an env's `info["background_mask"]` is true."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unswayed.envs.own.inputs import Input
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background, EpisodeBackground

MASK = "background_mask"
TALLEST = 168
"""Backgrounds are made at no more than this height, as the agent's frames are smaller still."""


class Backdrop:
    """One env's background. Each camera gets scenery of its own, and depth is left as it is."""

    def __init__(self, background: Background, inputs: Mapping[str, Input]) -> None:
        self._cameras = {name: form for name, form in inputs.items() if form.kind == "image"}
        if not self._cameras:
            raise UnswayedError("a background needs a colour or grey camera, and this env has none")
        self._draws = {name: background.open(_size(c)) for name, c in self._cameras.items()}
        self._rng, self._step = np.random.default_rng(), 0
        self._scenery: dict[str, EpisodeBackground] = {}

    def begin(self, seed: int | None) -> None:
        if seed is not None:
            self._rng = np.random.default_rng([1, seed])  # Not the stream of the env itself.
        self._scenery = {name: draw(self._rng) for name, draw in self._draws.items() if draw}
        self._step = 0

    def paint(self, parts: dict[str, Any], masks: Any) -> dict[str, Any]:
        painted = dict(parts)
        for name, mask in self._by_camera(masks).items():
            camera = self._cameras[name]
            if list(np.shape(mask)) != camera.size:
                raise UnswayedError(
                    f"the {MASK} of {name!r} must have its height and width, "
                    f"{tuple(camera.size)}, got {np.shape(mask)}"
                )
            painted[name] = frame = np.array(parts[name], camera.dtype)
            channels = np.moveaxis(frame, 0, 2) if camera.channels == "first" else frame
            picture = _in_form_of(camera, self._scenery[name](self._step))
            behind = np.asarray(mask)[..., None] > 0.5
            np.copyto(np.atleast_3d(channels)[..., :3], picture, "unsafe", behind)
        self._step += 1
        return painted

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


def _size(camera: Input) -> tuple[int, int]:
    height, width = (max(1, round(side * min(1, TALLEST / camera.size[0]))) for side in camera.size)
    return height, width


def _in_form_of(camera: Input, picture: np.ndarray) -> np.ndarray:
    """(height, width, channels), at the camera's size and on its scale."""
    pixels = picture.transpose(1, 2, 0)
    if camera.channel_count == 1:
        pixels = pixels.mean(2, keepdims=True)
    if not camera.is_bytes:
        pixels = camera.low + pixels * np.float32((camera.high - camera.low) / 255)
    for axis, side in enumerate(camera.size):
        pixels = pixels.take(np.arange(side) * pixels.shape[axis] // side, axis)
    return pixels
