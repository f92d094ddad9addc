"""What an agent sees and does, and the conversions to and from an env's own form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from gymnasium import Space, spaces
from torch import Tensor

from unswayed.errors import UnswayedError

Observation = dict[str, Tensor]
"""Cameras (batch, 3 x frames, height, width) and vectors (batch, length), by name."""

ONLY_CAMERA = "pixels"
"""The name given to an observation that is not a dict."""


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

    @classmethod
    def of(
        cls, observations: Space[Any], actions: Space[Any], frame_stack: int, height: int | None
    ) -> "Spec":
        """Frames taller than `height` are scaled down to it."""
        if isinstance(actions, spaces.Discrete):
            low, high = [float(actions.start)], [float(actions.start + actions.n - 1)]
        elif isinstance(actions, spaces.Box) and actions.is_bounded() and len(actions.shape) == 1:
            low, high = actions.low.tolist(), actions.high.tolist()
        else:
            raise UnswayedError(f"actions must be Discrete or a bounded, flat Box, got {actions}")
        cameras, vectors = {}, {}
        for name, space in _named(observations).items():
            shape = space.shape if isinstance(space, spaces.Box) else ()
            if len(shape) == 1:
                vectors[name] = shape[0]
            elif len(shape) == 3 and space.dtype == np.uint8 and 3 in (shape[0], shape[2]):
                size = shape[1:] if shape[0] == 3 else shape[:2]
                scale = min(1, (height or size[0]) / size[0])
                cameras[name] = [round(side * scale) for side in size]
            else:
                raise UnswayedError(
                    f"observation {name!r} must be an RGB frame of bytes or a vector, got {space}"
                )
        if not cameras:
            raise UnswayedError(f"the observations hold no camera: {observations}")
        return cls(cameras, vectors, frame_stack, low, high, isinstance(actions, spaces.Discrete))

    @property
    def action_size(self) -> int:
        if self.discrete:
            return round(self.action_high[0] - self.action_low[0]) + 1
        return len(self.action_low)

    def read(self, raw: Any, frames: int = 1) -> Observation:
        """Copies a batch of an env's observations, each camera holding `frames` frames."""
        raw = _named(raw)
        if missing := [name for name in (*self.cameras, *self.vectors) if name not in raw]:
            raise UnswayedError(f"the observation lacks {', '.join(missing)}")
        observation = {
            name: _read_camera(name, np.asarray(raw[name]), frames, size)
            for name, size in self.cameras.items()
        }
        for name, length in self.vectors.items():
            vector = np.array(raw[name], np.float32)
            if vector.shape[1:] != (length,):
                raise UnswayedError(f"observation {name!r} must hold {length} numbers")
            if not np.isfinite(vector).all():
                raise UnswayedError(f"observation {name!r} holds NaN or infinity")
            observation[name] = torch.from_numpy(vector)
        return observation

    def is_single(self, raw: Any) -> bool:
        """Whether `raw` is one stacked observation, as opposed to a batch of them."""
        shape = np.shape(_named(raw).get(next(iter(self.cameras)), ()))
        return len(shape) < 4 or (len(shape) == 4 and shape[3] == 3)

    def picture(self, raw: Any, index: int) -> np.ndarray:
        """One env's first camera as the env drew it, (height, width, 3)."""
        frame = np.array(_named(raw)[next(iter(self.cameras))][index])
        return frame.transpose(1, 2, 0) if len(frame) == 3 else frame

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """From the policy's [-1, 1] to the env's bounds, or from one-hot vectors to numbers."""
        if self.discrete:
            return actions.argmax(-1) + round(self.action_low[0])
        low, high = np.array(self.action_low), np.array(self.action_high)
        return np.clip((high + low) / 2 + actions * (high - low) / 2, low, high).astype(np.float32)


def _named(parts: Any) -> Mapping[str, Any]:
    return parts if isinstance(parts, Mapping) else {ONLY_CAMERA: parts}


def _read_camera(name: str, raw: np.ndarray, frames: int, size: list[int]) -> Tensor:
    """The newest `frames` frames of each sample, channels first, at `size`."""
    pixels = raw[:, None] if raw.ndim == 4 and raw.shape[3] == 3 else raw
    if pixels.ndim == 5 and pixels.shape[4] == 3:
        pixels = np.moveaxis(pixels, 4, 2)
    if pixels.ndim == 5 and pixels.shape[2] == 3:
        pixels = pixels.reshape(len(raw), -1, *pixels.shape[3:])
    given, spare = divmod(pixels.shape[1], 3) if pixels.ndim == 4 else (0, 0)
    if raw.dtype != np.uint8 or given < frames or spare:
        raise UnswayedError(
            f"observation {name!r} must be bytes of shape ({3 * frames}, height, width) or "
            f"({frames}, height, width, 3), got {raw.dtype} of shape {raw.shape[1:]}"
        )
    stack = torch.from_numpy(pixels[:, -3 * frames :].copy())
    if list(stack.shape[2:]) == size:
        return stack
    return F.adaptive_avg_pool2d(stack.float(), (size[0], size[1])).round().byte()
