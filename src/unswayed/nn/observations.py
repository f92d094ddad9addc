"""What an agent sees and does, and the conversions to and from an env's own form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unswayed.envs.own.inputs import ONLY_CAMERA, Input, leaves
from unswayed.errors import UnswayedError
from unswayed.nn.frames import to_bytes

__all__ = ["ONLY_CAMERA", "Input", "Observation", "Spec"]

Observation = dict[str, Tensor]
"""Cameras (batch, 3 x frames, height, width) and vectors (batch, length), by name."""


@dataclass(frozen=True)
class Spec:
    cameras: dict[str, list[int]]
    """Height and width of each camera's frames, as the networks get them."""
    vectors: dict[str, int]
    frame_stack: int
    action_low: list[float]
    action_high: list[float]
    discrete: bool = False
    """Actions are the whole numbers from low to high, which a policy gives as one-hot vectors."""
    inputs: dict[str, Input] = field(default_factory=dict)
    """Each camera and vector as the env gives it. Empty in checkpoints of earlier versions."""
    action_shape: list[int] | None = None
    """Of one action, as the env takes it. None in checkpoints of earlier versions."""
    action_dtype: str = "float32"
    """Of continuous actions."""
    action_table: list[Any] | None = None
    """For several discrete choices at once: the env's action for each number from 0."""

    def __post_init__(self) -> None:
        for name, saved in self.inputs.items():
            if isinstance(saved, Mapping):
                self.inputs[name] = Input(**saved)

    @property
    def action_size(self) -> int:
        if self.discrete:
            return round(self.action_high[0] - self.action_low[0]) + 1
        return len(self.action_low)

    def input(self, name: str) -> Input:
        """With no record, a camera is RGB bytes of any size, channels first."""
        if name in self.inputs:
            return self.inputs[name]
        if name in self.cameras:
            return Input("image", [3, *self.cameras[name]], "uint8", "first")
        return Input("vector", [self.vectors[name]], "float32")

    def prepare(self, raw: dict[str, Tensor]) -> Observation:
        """What the networks read, by torch operations that trace to ONNX.

        A camera comes as (batch, frames, *shape), oldest first, and any other input as
        (batch, *shape), with the shape and dtype that `input` gives.
        """
        observation = {
            name: to_bytes(raw[name], self.input(name), size) for name, size in self.cameras.items()
        }
        for name, length in self.vectors.items():
            values, form = raw[name], self.input(name)
            if form.kind == "category":
                choices = torch.arange(round(form.low), round(form.high) + 1)
                values = values.long().unsqueeze(-1) == choices
            observation[name] = values.float().reshape(-1, length)
        return observation

    def read(self, raw: Any, frames: int = 1) -> Observation:
        """Copies a batch of an env's observations, each camera holding `frames` frames."""
        parts = self.parts(raw)
        arrays = {name: self._frames(name, parts[name], frames) for name in self.cameras}
        arrays |= {name: self._readings(name, parts[name]) for name in self.vectors}
        return self.prepare({name: torch.from_numpy(a.copy()) for name, a in arrays.items()})

    def parts(self, raw: Any) -> dict[str, np.ndarray]:
        """The inputs in `raw` by name. An agent with one input also takes it bare."""
        names = [*self.cameras, *self.vectors]
        bare = not isinstance(raw, Mapping) and names == [ONLY_CAMERA]
        found = {ONLY_CAMERA: raw} if bare else leaves(raw, bare=names[0])
        if len(names) == len(found) == 1 and not isinstance(raw, Mapping):
            found = dict(zip(names, found.values(), strict=True))
        if missing := [name for name in names if name not in found]:
            raise UnswayedError(f"the observation lacks {', '.join(missing)}")
        return {name: np.asarray(found[name]) for name in names}

    def is_single(self, raw: Any) -> bool:
        """Whether `raw` is one stacked observation, as opposed to a batch of them."""
        name = next(iter(self.cameras))
        shape, camera = self.parts(raw)[name].shape, self.input(name)
        if camera.is_rgb and len(shape) == 4:
            return shape[3] == 3 or (shape[1] == 3 and self.frame_stack > 1)
        return len(shape) <= len(camera.shape) + 1

    def picture(self, raw: Any, index: int, most_height: int | None = None) -> np.ndarray:
        """One env's first camera as the env drew it, (height, width, 3)."""
        name = next(iter(self.cameras))
        frame = self._frames(name, self.parts(raw)[name][index : index + 1], 1)
        camera = self.input(name)
        size = frame.shape[3:] if camera.channels == "first" else frame.shape[2:4]
        scale = min(1, (most_height or size[0]) / size[0])
        shown = [max(1, round(side * scale)) for side in size]
        pixels = to_bytes(torch.from_numpy(frame.copy()), camera, shown)[0].permute(1, 2, 0)
        return (pixels[..., [0, 0, 0]] if camera.kind == "depth" else pixels).numpy()

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """From the policy's [-1, 1] to the env's bounds, or from one-hot vectors to numbers."""
        if self.discrete:
            numbers = actions.argmax(-1) + round(self.action_low[0])
            return np.array(self.action_table)[numbers] if self.action_table else numbers
        low, high = np.array(self.action_low), np.array(self.action_high)
        flat = np.clip((high + low) / 2 + actions * (high - low) / 2, low, high)
        shape = low.shape if self.action_shape is None else self.action_shape
        return flat.astype(self.action_dtype).reshape((*actions.shape[:-1], *shape))

    def _frames(self, name: str, raw: np.ndarray, frames: int) -> np.ndarray:
        """The newest `frames` frames of each sample, as `prepare` takes them."""
        camera = self.input(name)
        if camera.is_rgb:
            stacks = _rgb_frames(name, raw, frames)
            return np.moveaxis(stacks, 2, 4) if camera.channels == "last" else stacks
        stacks = raw[:, None] if raw.ndim == len(camera.shape) + 1 else raw
        # Bytes in place of floats, or the reverse, are surely on another scale.
        same_scale = (raw.dtype == np.uint8) == (camera.dtype == "uint8")
        if list(stacks.shape[2:]) != camera.shape or stacks.shape[1] < frames or not same_scale:
            raise UnswayedError(
                f"observation {name!r} must be {camera.dtype} of shape "
                f"{(frames, *camera.shape)}, got {raw.dtype} of shape {raw.shape[1:]}"
            )
        if camera.kind == "image" and not np.isfinite(stacks).all():
            raise UnswayedError(f"observation {name!r} holds NaN or infinity")
        return stacks[:, -frames:]

    def _readings(self, name: str, raw: np.ndarray) -> np.ndarray:
        form = self.input(name)
        if raw.ndim == len(form.shape) + 2 and raw.shape[1] == self.frame_stack:
            raw = raw[:, -1]  # They were stacked along with the frames.
        if raw.ndim == 0 or list(raw.shape[1:]) != form.shape:
            raise UnswayedError(
                f"observation {name!r} must hold numbers of shape {tuple(form.shape)}, "
                f"got {raw.shape[1:]}"
            )
        values = raw.astype(np.float32)
        if not np.isfinite(values).all():
            raise UnswayedError(f"observation {name!r} holds NaN or infinity")
        if form.kind == "category" and not ((form.low <= raw) & (raw <= form.high)).all():
            raise UnswayedError(f"observation {name!r} must be from {form.low} to {form.high}")
        return values


def _rgb_frames(name: str, raw: np.ndarray, frames: int) -> np.ndarray:
    """(batch, frames, 3, height, width)"""
    pixels = raw[:, None] if raw.ndim == 4 and raw.shape[3] == 3 else raw
    if pixels.ndim == 5 and pixels.shape[4] == 3:
        pixels = np.moveaxis(pixels, 4, 2)
    if pixels.ndim == 4 and pixels.shape[1] % 3 == 0:
        pixels = pixels.reshape(len(raw), -1, 3, *pixels.shape[2:])
    if (
        raw.dtype != np.uint8
        or pixels.ndim != 5
        or pixels.shape[1] < frames
        or pixels.shape[2] != 3
    ):
        raise UnswayedError(
            f"observation {name!r} must be bytes of shape ({3 * frames}, height, width) or "
            f"({frames}, height, width, 3), got {raw.dtype} of shape {raw.shape[1:]}"
        )
    return pixels[:, -frames:]
