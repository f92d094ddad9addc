"""Runs IMPALA's trunk on its kernels, as one step of autograd."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from unswayed.nn.winograd.entries import framed
from unswayed.nn.winograd.layers import WIDTHS
from unswayed.nn.winograd.products import ROWS
from unswayed.nn.winograd.sequences import backward_sequence, forward_sequence
from unswayed.nn.winograd.transforms import FOURS
from unswayed.nn.winograd.workers import in_parallel, shares, totals

PIXELS_PER_CHUNK = 2**17
"""The input pixels in one kernel call. It keeps each buffer small enough for malloc to reuse."""
PIXELS_PER_GROUP = 2**10
"""The pooled pixels that go through the residual blocks together."""
PARAMETERS_PER_SEQUENCE = 10


def run_impala(sequences: nn.Module, pixels: Tensor) -> Tensor:
    """Returns (batch, height, width, channels) before the last ReLU. Pixels get no gradient."""
    parameters = list(sequences.parameters())
    # The kernels check no bounds.
    if pixels.dim() != 4 or pixels.shape[1] != parameters[0].shape[1]:
        raise ValueError(f"expected {parameters[0].shape[1]} channels, got {list(pixels.shape)}")
    if any(len(parameter) not in WIDTHS for parameter in parameters):
        raise ValueError(f"Winograd's kernels take layers of {WIDTHS} channels")
    return _Trunk.apply(pixels.detach().float(), torch.is_grad_enabled(), *parameters)


class _ConvSequence:
    """One `ConvSequence`, from the weight and bias of its entry and then of its four layers."""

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
        """Allocates room for one sample before pooling, or for a group after it."""
        pixels = max(self.size[0] * self.size[1] + ROWS, PIXELS_PER_GROUP)
        return self.entry.new_empty(pixels, self.channels)

    def layout(self, maps: Tensor) -> tuple[int, tuple[int, ...], int]:
        return maps.shape[1:].numel(), (len(maps), *self.size), self.group


class _Forward(_ConvSequence):
    def __init__(self, parameters: Sequence[Tensor], size: Sequence[int], direct: bool) -> None:
        super().__init__(parameters, size, direct)
        self.launch = forward_sequence(self.inputs, self.channels, direct)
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


class _Backward(_ConvSequence):
    def __init__(self, parameters: Sequence[Tensor], size: Sequence[int], direct: bool) -> None:
        super().__init__(parameters, size, direct)
        self.launch = backward_sequence(self.inputs, self.channels, direct)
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


def _sequences(
    kind: type[_ConvSequence], parameters: Sequence[Tensor], pixels: Tensor
) -> list[Any]:
    sequences: list[_ConvSequence] = []
    for first in range(0, len(parameters), PARAMETERS_PER_SEQUENCE):
        own = [each.detach() for each in parameters[first : first + PARAMETERS_PER_SEQUENCE]]
        size = sequences[-1].pooled[:2] if sequences else pixels.shape[2:]
        sequences.append(kind(own, size, direct=not sequences))
    return sequences


class _Trunk(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(context: Any, pixels: Tensor, keep: bool, *parameters: Tensor) -> Tensor:
        sequences = _sequences(_Forward, parameters, pixels)
        outputs = pixels.new_empty(len(pixels), *sequences[-1].pooled)
        result = outputs.numpy()  # Workers may not write to a tensor of inference mode.

        def run(spans: list[slice]) -> list[Tensor]:
            kept = []
            for span in spans:
                maps = framed(pixels[span])
                for sequence in sequences:
                    winners, inner, maps = sequence(maps, keep)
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
        sequences = _sequences(_Backward, parameters, pixels)
        work = [
            [(span, [[next(saved) for _ in range(3)] for _ in sequences]) for span in spans]
            for spans in context.shares
        ]

        def run(chunks: list[tuple[slice, list[list[Tensor]]]]) -> list[list[Tensor]]:
            sums = [sequence.new_sums() for sequence in sequences]
            for span, kept in reversed(chunks):  # The last may still be in the cache.
                upstream = gradient[span].detach().clone(memory_format=torch.contiguous_format)
                for i in reversed(range(len(sequences))):
                    maps = kept[i - 1][2] if i else framed(pixels[span])
                    upstream = sequences[i](upstream, maps, *kept[i][:2], sums[i])
            return sums

        by_sequence = zip(sequences, zip(*in_parallel(run, work), strict=True), strict=True)
        gradients = (sequence.gradients(*totals(sums)) for sequence, sums in by_sequence)
        return None, None, *chain(*gradients)
