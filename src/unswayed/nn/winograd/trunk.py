"""Runs the stages of IMPALA on their kernels, as one step of autograd."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from unswayed.nn.winograd.entries import framed
from unswayed.nn.winograd.layers import WIDTHS
from unswayed.nn.winograd.products import ROWS
from unswayed.nn.winograd.stages import backward_stage, forward_stage
from unswayed.nn.winograd.transforms import FOURS
from unswayed.nn.winograd.workers import in_parallel, shares, totals

PIXELS_PER_CHUNK = 2**17
"""Of frames, between returns to Python. It keeps each buffer small enough for malloc to reuse."""
PIXELS_PER_GROUP = 2**10
"""Of pooled maps, which go through a stage's blocks together."""
PARAMETERS_PER_STAGE = 10


def run_stages(stages: nn.Module, pixels: Tensor) -> Tensor:
    """Gives (batch, height, width, channels), before the last ReLU. The pixels get no gradient."""
    parameters = list(stages.parameters())
    # The kernels check no bounds.
    if pixels.dim() != 4 or pixels.shape[1] != parameters[0].shape[1]:
        raise ValueError(f"expected {parameters[0].shape[1]} channels, got {list(pixels.shape)}")
    if any(len(parameter) not in WIDTHS for parameter in parameters):
        raise ValueError(f"Winograd's kernels take layers of {WIDTHS} channels")
    return _Trunk.apply(pixels.detach().float(), torch.is_grad_enabled(), *parameters)


class _Stage:
    """Its parameters are the weight and bias of the entry, then of the blocks' four layers."""

    def __init__(self, parameters: Sequence[Tensor], size: Sequence[int], direct: bool) -> None:
        self.entry, *weights = parameters[::2]
        self.weights = torch.stack(weights)
        self.biases = torch.stack([*parameters[3::2], parameters[1]])
        self.channels, self.inputs = self.entry.shape[:2]
        self.size, self.direct = size, direct
        height, width = ((side + 1) // 2 for side in size)
        self.pooled = (height, width, self.channels)
        self.group = max(1, PIXELS_PER_GROUP // (height * width))

    def new_wide(self) -> Tensor:
        """Room for one sample before pooling, or for a group after it."""
        pixels = max(self.size[0] * self.size[1] + ROWS, PIXELS_PER_GROUP)
        return self.entry.new_empty(pixels, self.channels)

    def layout(self, maps: Tensor) -> tuple[int, tuple[int, ...], int]:
        return maps.shape[1:].numel(), (len(maps), *self.size), self.group


class _Forward(_Stage):
    def __init__(self, parameters: Sequence[Tensor], size: Sequence[int], direct: bool) -> None:
        super().__init__(parameters, size, direct)
        self.launch = forward_stage(self.inputs, self.channels, direct)
        entry = self.entry.permute(2, 3, 1, 0).contiguous() if direct else FOURS.filters(self.entry)
        self.filters = entry, FOURS.filters(self.weights), self.biases

    def __call__(self, maps: Tensor, keep: bool) -> tuple[Tensor, Tensor, Tensor]:
        out = maps.new_empty(len(maps), *self.pooled)
        winners = torch.empty_like(out, dtype=torch.uint8)
        inner = maps.new_empty(4 * (len(maps) if keep else self.group), *self.pooled)
        self.launch(
            maps, *self.layout(maps), int(keep), *self.filters, self.new_wide(), winners, inner, out
        )
        return winners, inner, out


class _Backward(_Stage):
    def __init__(self, parameters: Sequence[Tensor], size: Sequence[int], direct: bool) -> None:
        super().__init__(parameters, size, direct)
        self.launch = backward_stage(self.inputs, self.channels, direct)
        entry = self.entry.permute(0, 2, 3, 1) if direct else FOURS.turned_filters(self.entry)
        self.turned = entry.contiguous(), FOURS.turned_filters(self.weights)

    def new_sums(self) -> list[Tensor]:
        return [like.new_zeros(like.shape) for like in (*self.turned, self.biases)]

    def __call__(
        self, upstream: Tensor, maps: Tensor, winners: Tensor, inner: Tensor, sums: list[Tensor]
    ) -> Tensor:
        out = maps.new_empty(0 if self.direct else maps.shape)
        self.launch(
            upstream, maps, *self.layout(maps), *self.turned, *sums, self.new_wide(), winners,
            inner, out,
        )  # fmt: skip
        return out

    def gradients(self, entry: Tensor, blocks: Tensor, biases: Tensor) -> Iterator[Tensor]:
        entry = entry.permute(0, 3, 1, 2) if self.direct else FOURS.weight_gradient(entry)
        weights = entry, *FOURS.weight_gradient(blocks)
        return chain.from_iterable(zip(weights, biases.roll(1, 0), strict=True))


def _stages(kind: type[_Stage], parameters: Sequence[Tensor], pixels: Tensor) -> list[Any]:
    stages: list[_Stage] = []
    for first in range(0, len(parameters), PARAMETERS_PER_STAGE):
        own = [parameter.detach() for parameter in parameters[first : first + PARAMETERS_PER_STAGE]]
        size = stages[-1].pooled[:2] if stages else pixels.shape[2:]
        stages.append(kind(own, size, direct=not stages))
    return stages


class _Trunk(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(context: Any, pixels: Tensor, keep: bool, *parameters: Tensor) -> Tensor:
        stages = _stages(_Forward, parameters, pixels)
        outputs = pixels.new_empty(len(pixels), *stages[-1].pooled)
        result = outputs.numpy()  # Workers may not write to a tensor of inference mode.

        def run(spans: list[slice]) -> list[Tensor]:
            kept = []
            for span in spans:
                maps = framed(pixels[span])
                for stage in stages:
                    winners, inner, maps = stage(maps, keep)
                    kept += [winners, inner, maps] if keep else []
                result[span] = maps.numpy()
            return kept

        chunk = max(1, PIXELS_PER_CHUNK // pixels.shape[2:].numel())
        context.shares, context.parameter_count = shares(len(pixels), chunk), len(parameters)
        context.save_for_backward(pixels, *parameters, *chain(*in_parallel(run, context.shares)))
        return outputs

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved = iter(context.saved_tensors)
        pixels, *parameters = (next(saved) for _ in range(1 + context.parameter_count))
        stages = _stages(_Backward, parameters, pixels)
        work = [
            [(span, [[next(saved) for _ in range(3)] for _ in stages]) for span in spans]
            for spans in context.shares
        ]

        def run(chunks: list[tuple[slice, list[list[Tensor]]]]) -> list[list[Tensor]]:
            sums = [stage.new_sums() for stage in stages]
            for span, kept in reversed(chunks):  # The last may still be in the cache.
                upstream = gradient[span].detach().clone(memory_format=torch.contiguous_format)
                for i in reversed(range(len(stages))):
                    maps = kept[i - 1][2] if i else framed(pixels[span])
                    upstream = stages[i](upstream, maps, *kept[i][:2], sums[i])
            return sums

        by_stage = zip(stages, zip(*in_parallel(run, work), strict=True), strict=True)
        return None, None, *chain(*(stage.gradients(*totals(sums)) for stage, sums in by_stage))
