"""What an agent sees and does, and the conversions to and from an env's own form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unswayed.envs.parts import MASK_ENDING, ONLY_CAMERA, STATE, Part, leaves
from unswayed.errors import UnswayedError
from unswayed.nn.frames import cut_out, to_bytes

POLICY, CRITIC, TEACHER = "policy", "critic", "teacher"

Observation = dict[str, Tensor]
"""Cameras (batch, 3 x frames, height, width) and vectors (batch, length), by name.

A camera that has a mask also has a cutout, (batch, 4 x frames, height, width), named as the mask.
"""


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
    inputs: dict[str, Part] = field(default_factory=dict)
    """Each camera and vector as the env gives it. By default as the networks get it."""
    groups: dict[str, list[str]] = field(default_factory=dict)
    """The names of the parts that the policy and the critic may each see, by default all. A
    student also has a group of the parts that only its teacher may act on."""
    action_shape: list[int] | None = None
    """Of one action, as the env takes it. By default it is flat."""
    action_dtype: str = "float32"
    """Of continuous actions."""
    action_table: list[Any] | None = None
    """For several discrete choices at once: the env's action for each number from 0."""

    def __post_init__(self) -> None:
        plain = {n: Part("image", [3, *size], "uint8", "first") for n, size in self.cameras.items()}
        plain |= {n: Part("vector", [length], "float32") for n, length in self.vectors.items()}
        for name in {**self.inputs, **plain}:
            given: Any = self.inputs.get(name) or plain[name]
            self.inputs[name] = Part(**given) if isinstance(given, Mapping) else given
        for group in (POLICY, CRITIC):
            self.groups.setdefault(group, list(plain))
        if self.action_shape is None:
            object.__setattr__(self, "action_shape", [] if self.discrete else [self.action_size])

    @property
    def action_size(self) -> int:
        if self.discrete:
            return round(self.action_high[0] - self.action_low[0]) + 1
        return len(self.action_low)

    @property
    def has_true_state(self) -> bool:
        """Whether it has the simulator's state, or readings that the policy may not see."""
        return STATE in self.vectors or any(n not in self.groups[POLICY] for n in self.vectors)

    @cached_property
    def cutouts(self) -> dict[str, str]:
        """By the name of each mask, its camera."""
        names = {name + MASK_ENDING: name for name in self.cameras}
        return {mask: camera for mask, camera in names.items() if mask in self.inputs}

    def readings_in(self, group: str) -> int:
        """Returns how many numbers a group sees beside its cameras."""
        return sum(self.of_group(group).vectors.values())

    def of_group(self, group: str) -> "Spec":
        """Returns the spec of just the parts that a group may see."""

        def within(parts: dict[str, Any]) -> dict[str, Any]:
            return {
                name: part for name, part in parts.items() if name in self.groups.get(group, ())
            }

        cameras, vectors, inputs = within(self.cameras), within(self.vectors), within(self.inputs)
        return replace(self, cameras=cameras, vectors=vectors, inputs=inputs, groups={})

    def prepare(self, raw: dict[str, Tensor]) -> Observation:
        """Returns what the networks read, by torch operations that trace to ONNX.

        A camera comes as (batch, frames, *shape), oldest first, and any other input as
        (batch, *shape), with the shape and dtype that `inputs` gives.
        """
        observation = {
            name: to_bytes(raw[name], self.inputs[name], size)
            for name, size in self.cameras.items()
        }
        for name, length in self.vectors.items():
            values, form = raw[name], self.inputs[name]
            if form.kind == "category":
                choices = torch.arange(round(form.low), round(form.high) + 1, device=values.device)
                values = values.long().unsqueeze(-1) == choices
            observation[name] = values.float().reshape(-1, length)
        return observation

    def read(self, raw: Any, frames: int = 1) -> Observation:
        """Copies a batch of an env's observations, each camera holding `frames` frames.

        Tensors stay on their device.
        """
        parts = self.split(raw)
        checked = {name: self._frames(name, parts[name], frames) for name in self.cameras}
        checked |= {name: self._readings(name, parts[name]) for name in self.vectors}
        observation = self.prepare(checked)
        for mask, name in self.cutouts.items():
            form, size = self.inputs[name], self.cameras[name]
            observation[mask] = cut_out(checked[name], parts[mask], form, size)
        return observation

    def split(self, raw: Any, rows: slice | None = None) -> dict[str, Tensor]:
        """Returns copies of the inputs in `raw` by name. An agent with one also takes it bare."""
        names = [*self.cameras, *self.vectors, *self.cutouts]
        bare = not isinstance(raw, Mapping) and names == [ONLY_CAMERA]
        found = {ONLY_CAMERA: raw} if bare else leaves(raw, bare=names[0])
        if len(names) == len(found) == 1 and not isinstance(raw, Mapping):
            found = dict(zip(names, found.values(), strict=True))
        if missing := [name for name in names if name not in found]:
            raise UnswayedError(f"the observation lacks {', '.join(missing)}")
        return {n: _copied(n, found[n][rows] if rows else found[n]) for n in names}

    def is_single(self, raw: Any) -> bool:
        """Whether `raw` is one stacked observation, as opposed to a batch of them."""
        name = next(iter(self.cameras or self.vectors))
        shape, camera = self.split(raw)[name].shape, self.inputs[name]
        if not self.cameras:
            return len(shape) == len(camera.shape)
        if camera.is_rgb and len(shape) == 4:
            return shape[3] == 3 or (shape[1] == 3 and self.frame_stack > 1)
        return len(shape) <= len(camera.shape) + 1

    def picture(
        self, raw: Any, index: int, most_height: int | None = None, name: str | None = None
    ) -> np.ndarray:
        """Returns a camera, by default the first, as one env drew it, (height, width, 3)."""
        name = name or next(iter(self.cameras))
        frame = self._frames(name, self.split(raw, slice(index, index + 1))[name], 1)
        camera = self.inputs[name]
        size = frame.shape[3:] if camera.channels == "first" else frame.shape[2:4]
        scale = min(1, (most_height or size[0]) / size[0])
        shown = [max(1, round(side * scale)) for side in size]
        pixels = to_bytes(frame, camera, shown)[0].permute(1, 2, 0)
        return (pixels[..., [0, 0, 0]] if camera.kind == "depth" else pixels).cpu().numpy()

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """From the policy's [-1, 1] to the env's bounds, or from one-hot vectors to numbers."""
        scaled = self.unscale(actions, np.array)
        return scaled if self.discrete else scaled.astype(self.action_dtype)

    def unscale(self, actions: Any, array: Callable[[Any], Any]) -> Any:
        """The arithmetic of `to_env`, in NumPy or in torch. `array` makes that library's arrays."""
        if self.discrete:
            numbers = actions.argmax(-1) + round(self.action_low[0])
            return array(self.action_table)[numbers] if self.action_table else numbers
        low, high = array(self.action_low), array(self.action_high)
        flat = ((high + low) / 2 + actions * (high - low) / 2).clip(low, high)
        return flat.reshape((*actions.shape[:-1], *(self.action_shape or ())))

    def from_env(self, action: np.ndarray) -> np.ndarray:
        """The reverse of `to_env`, for one action."""
        if self.discrete:
            choices = self.to_env(np.eye(self.action_size))
            matches = (choices == action).reshape(self.action_size, -1).all(1)
            if not matches.any():
                raise UnswayedError(
                    f"the env reports the action {action}, which is not in its space"
                )
            return matches.astype(np.float32)
        low, high = np.array(self.action_low), np.array(self.action_high)
        return np.clip((2 * action.ravel() - high - low) / np.maximum(high - low, 1e-30), -1, 1)

    def _frames(self, name: str, raw: Tensor, frames: int) -> Tensor:
        """Returns the newest `frames` frames of each sample, as `prepare` takes them."""
        camera = self.inputs[name]
        if camera.is_rgb:
            stacks = _rgb_frames(name, raw, frames)
            return stacks.movedim(2, 4) if camera.channels == "last" else stacks
        stacks = raw[:, None] if raw.ndim == len(camera.shape) + 1 else raw
        # Bytes in place of floats, or the reverse, are surely on another scale.
        same_scale = (raw.dtype == torch.uint8) == (camera.dtype == "uint8")
        if list(stacks.shape[2:]) != camera.shape or stacks.shape[1] < frames or not same_scale:
            raise UnswayedError(
                f"observation {name!r} must be {camera.dtype} of shape "
                f"{(frames, *camera.shape)}, got {_in_words(raw)}"
            )
        if camera.kind == "image" and raw.is_floating_point() and not stacks.isfinite().all():
            raise UnswayedError(f"observation {name!r} holds NaN or infinity")
        return stacks[:, -frames:]

    def _readings(self, name: str, raw: Tensor) -> Tensor:
        form = self.inputs[name]
        if raw.ndim == len(form.shape) + 2 and raw.shape[1] == self.frame_stack:
            raw = raw[:, -1]  # They were stacked along with the frames.
        if raw.ndim == 0 or list(raw.shape[1:]) != form.shape:
            raise UnswayedError(
                f"observation {name!r} must hold numbers of shape {tuple(form.shape)}, "
                f"got {tuple(raw.shape[1:])}"
            )
        values = raw.float()
        if not values.isfinite().all():
            raise UnswayedError(f"observation {name!r} holds NaN or infinity")
        if form.kind == "category" and not ((form.low <= values) & (values <= form.high)).all():
            raise UnswayedError(f"observation {name!r} must be from {form.low} to {form.high}")
        return values


def _copied(name: str, values: Any) -> Tensor:
    try:
        if isinstance(values, Tensor):
            return values.detach().clone()
        return torch.from_numpy(np.array(values, order="C"))
    except (TypeError, ValueError):
        raise UnswayedError(f"observation {name!r} must be an array of numbers") from None


def _rgb_frames(name: str, raw: Tensor, frames: int) -> Tensor:
    """Returns (batch, frames, 3, height, width), from either layout."""
    pixels = raw[:, None] if raw.ndim == 4 and raw.shape[3] == 3 else raw
    if pixels.ndim == 5 and pixels.shape[4] == 3:
        pixels = pixels.movedim(4, 2)
    if pixels.ndim == 4 and pixels.shape[1] % 3 == 0:
        pixels = pixels.unflatten(1, (pixels.shape[1] // 3, 3))
    if raw.dtype != torch.uint8 or pixels.shape[2:-2] != (3,) or pixels.shape[1] < frames:
        raise UnswayedError(
            f"observation {name!r} must be bytes of shape ({3 * frames}, height, width) or "
            f"({frames}, height, width, 3), got {_in_words(raw)}"
        )
    return pixels[:, -frames:]


def _in_words(batch: Tensor) -> str:
    return f"{str(batch.dtype).removeprefix('torch.')} of shape {tuple(batch.shape[1:])}"
