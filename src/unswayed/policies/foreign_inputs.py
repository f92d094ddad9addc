"""Fits an env's observations to what another's policy takes, and keeps its frame stacks."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unswayed.envs.own.boundary import NUMERIC, on_host
from unswayed.envs.parts import MASK_ENDING, STATE, leaves
from unswayed.envs.protocol import Envs
from unswayed.errors import UnswayedError
from unswayed.policies.foreign_models import BARE, Input, Model

DEEPEST = 16
"""The most frames that we take an input to hold, unless the policy says."""

Source = tuple[bool, str]
"""Whether a part is of the env's own observation and not of the batch's, and its name."""


@dataclass(frozen=True)
class Layout:
    """How a part becomes an input. Its axes are counted without the batch's."""

    depth: int = 1
    axis: int | None = 0
    """Along which frames are joined, oldest first. None stacks them along a new first axis."""
    channels: tuple[int, int] | None = None
    """From where and to where a frame's channels move first."""

    def shape(self, frame: tuple[int, ...]) -> tuple[int, ...]:
        lengths = list(frame)
        if self.channels:
            lengths.insert(self.channels[1], lengths.pop(self.channels[0]))
        if self.axis is None:
            return self.depth, *lengths
        return tuple(n * self.depth if i == self.axis else n for i, n in enumerate(lengths))

    def pushed(self, stack: Any, frames: np.ndarray, began: np.ndarray, zeros: bool) -> np.ndarray:
        """Returns a batch of stacks with one more frame each."""
        if self.channels:
            frames = np.moveaxis(frames, self.channels[0] + 1, self.channels[1] + 1)
        frames, axis = (frames[:, None], 1) if self.axis is None else (frames, self.axis + 1)
        if self.depth == 1:
            return frames
        if stack is None or began.all():
            stack, began = np.concatenate([frames] * self.depth, axis), np.ones_like(began)
        stack = np.concatenate([np.split(stack, [frames.shape[axis]], axis)[1], frames], axis)
        if began.any():
            first = frames[began]
            filling = [np.zeros_like(first) if zeros else first] * (self.depth - 1)
            stack[began] = np.concatenate([*filling, first], axis)
        return stack


class Feeder:
    """Gives a model its inputs. They never hold the simulator's state or a mask of ours."""

    def __init__(self, model: Model, frame_stack: int) -> None:
        self._model, self._frame_stack = model, frame_stack
        self._fits: dict[str, tuple[Source, Layout]] = {}
        self._stacks: dict[str, np.ndarray] = {}

    @property
    def reads_batch(self) -> bool:
        return any(not is_own for (is_own, _), _ in self._fits.values())

    def fit(self, envs: Envs, own: list[Any] | None, raw: Any) -> None:
        """Finds the part that each input takes, and how. It refuses what does not fit."""
        parts = {n: p for n, p in envs.parts.items() if n != STATE and not n.endswith(MASK_ENDING)}
        self._bare, self._fits = next(iter(parts), BARE), {}
        if self._model.inputs:
            sources = [(True, name) for name in (leaves(own[0], BARE) if own else ())]
            sources += [(False, name) for name in parts]
            found = {each: self._read(each, own and own[:1], raw) for each in sources}
            frames = {each: x[0, ...] for each, x in found.items() if x.dtype.kind in NUMERIC}
            for name in self._model.inputs:
                self._fits[name] = self._find(name, frames)
        elif own is None:
            for name, part in parts.items():
                stack = Layout(self._frame_stack, 0 if part.channels == "first" else None)
                self._fits[name] = (False, name), stack if part.is_camera else Layout()

    def feed(self, own: list[Any] | None, raw: Any, began: np.ndarray) -> Any:
        """Returns copies: a batch for each declared input, or else each env's observation."""
        if own is not None and not self._model.inputs:
            return deepcopy(own)
        fed = {}
        for name, (source, layout) in self._fits.items():
            frames = self._read(source, own, raw)
            wanted = self._model.inputs.get(name, Input((), frames.dtype))
            # VecFrameStack joins frames and begins with zeros. Gymnasium's stacks and those of
            # `unswayed.make` begin with copies of the first frame.
            zeros = own is not None and layout.axis is not None
            zeros = zeros if wanted.zeros is None else wanted.zeros
            stack = layout.pushed(self._stacks.get(name), frames, began, zeros)
            if layout.depth > 1:
                self._stacks[name] = stack
            fed[name] = stack.astype(wanted.dtype, order="C")
            if wanted.unit_range and frames.dtype == np.uint8 and frames.ndim > 2:
                fed[name] /= 255
            if self._model.inputs and wanted.shape == ():
                fed[name] = fed[name].reshape(-1)
        if self._model.inputs:
            return fed
        rows = zip(*fed.values(), strict=True)
        return [dict(zip(fed, row, strict=True)) if len(fed) > 1 else row[0] for row in rows]

    def state(self) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(stack.copy()) for name, stack in self._stacks.items()}

    def restore(self, state: Mapping[str, torch.Tensor]) -> None:
        self._stacks = {name: stack.numpy().copy() for name, stack in state.items()}

    def _read(self, source: Source, own: Any, raw: Any) -> np.ndarray:
        is_own, name = source
        if is_own:
            return np.stack([on_host(leaves(each, BARE)[name]) for each in own])
        return on_host(leaves(raw, self._bare)[name])

    def _find(self, name: str, frames: dict[Source, np.ndarray]) -> tuple[Source, Layout]:
        """Goes by name, and else by shape. The env's own observation comes before our frames."""
        inputs, keys = self._model.inputs, {key for _, key in frames}
        keys_of = {each: _key(each, keys) for each in inputs}
        taken = {*keys_of.values(), *(source[1] for source, _ in self._fits.values())}
        named = [each for each in frames if each[1] == keys_of[name]]
        others = [each for each in frames if each[1] not in taken]
        for group in (named,) if named and len(inputs) > 1 else (named, others):
            fits = [(s, x) for s in group if (x := _layout(frames[s], inputs[name]))]
            ranks = [(not source[0], layout.depth > 1) for source, layout in fits]
            best = [fit for fit, rank in zip(fits, ranks, strict=True) if rank == min(ranks)]
            if len(best) == 1:
                return best[0]
            if best:
                raise UnswayedError(
                    f"the input {name!r} of the policy {self._model.name} may be any of "
                    f"{', '.join(source[1] for source, _ in best)}. Call it by its key, as with "
                    "input_names in torch.onnx.export, or give a function that picks it."
                )
        given = ", ".join(
            dict.fromkeys(
                f"{key!r} ({x.dtype} of shape {x.shape})" for (_, key), x in frames.items()
            )
        )
        raise UnswayedError(
            f"the policy {self._model.name} takes {name!r} ({inputs[name].dtype} of shape "
            f"{inputs[name].shape}), and the env gives {given}. Name the env that it was trained "
            "on, with the same wrappers and --render-size, or give a function that converts one "
            "to the other."
        )


def _key(name: str, keys: set[str]) -> str | None:
    """Returns the key that an input is called by. Exporters put words before it, as in obs_KEY."""
    plain = {key: re.sub(r"[\W_]+", "_", f"_{key}").lower() for key in sorted(keys)}
    endings = [key for key in plain if re.sub(r"[\W_]+", "_", name).lower().endswith(plain[key])]
    return name if name in keys else max(endings, key=len, default=None)


def _layout(frame: np.ndarray, wanted: Input) -> Layout | None:
    """Returns the plainest way in which frames like this one make the input, if there is one."""
    if frame.dtype.kind == "f" and wanted.dtype.kind != "f":
        return None
    if wanted.shape == () and frame.size == 1:
        return Layout()
    for depth in [wanted.depth] if wanted.depth else range(1, DEEPEST + 1):
        for layout in _layouts(frame.shape, depth):
            shape = layout.shape(frame.shape)
            if len(shape) == len(wanted.shape) and all(
                length in (n, None) for n, length in zip(shape, wanted.shape, strict=True)
            ):
                return layout
    return None


def _layouts(frame: tuple[int, ...], depth: int) -> Iterator[Layout]:
    """Yields the ways to stack frames. An image's channels are its shortest side, if at an end."""
    channels = int(np.argmin(frame)) if len(frame) == 3 else 1
    if channels == 1:
        yield from (Layout(depth, len(frame) - 1), Layout(depth, None))
        return
    for target in (channels, 2 - channels):
        move = None if target == channels else (channels, target)
        yield from (Layout(depth, target, move), Layout(depth, None, move))
