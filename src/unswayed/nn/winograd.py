"""The encoder's convolutions by Winograd's F(5x5, 3x3) (Lavin and Gray, 2016), for the CPU.

Without bfloat16, a direct convolution already runs near the peak rate, so the only gain left is to
multiply less. A 5x5 tile of outputs takes 49 products here, against 225. Each thread takes a few
samples at a time through all the layers, so that their maps stay in its cache.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unswayed.nn import tiles

PIXELS_PER_CHUNK = 14_000
# Lavin and Gray's G, for the points that `tiles` interpolates at.
FILTER_TRANSFORM = torch.tensor(
    [[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [4, 2, 1], [0, 0, 1]]
) / torch.tensor([[-4], [-6], [18], [72], [-120], [90], [2]])
TAPS_TO_POINTS = torch.kron(FILTER_TRANSFORM, FILTER_TRANSFORM)

T = TypeVar("T")


def convolve(layers: Iterable[nn.Module], stride: int, pixels: Tensor) -> Tensor:
    """Runs layers of 32 channels, each with its ReLU, giving (batch, height, width, channels).

    The first is computed directly, and has the `stride`. The others must have stride 1.
    The pixels get no gradient.
    """
    tiles.load_kernels()
    parameters = [parameter for layer in layers for parameter in layer.parameters()]
    return _Convolutions.apply(pixels, stride, torch.is_grad_enabled(), *parameters)


class _Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, pixels: Tensor, stride: int, keep: bool, *parameters: Tensor
    ) -> Tensor:
        weights, biases = ([p.detach() for p in parameters[i::2]] for i in (0, 1))
        filters = _in_parallel(_to_filters, weights[1:])
        height, width = ((side - 3) // stride + 1 for side in pixels.shape[2:])
        shrink = 2 * len(filters)
        result = pixels.new_empty(len(pixels), height - shrink, width - shrink, tiles.CHANNELS)
        chunk = max(1, PIXELS_PER_CHUNK // (height * width))

        def run(start: int) -> tuple[slice, list[Tensor]]:
            span = slice(start, start + chunk)
            first = F.conv2d(pixels[span], weights[0], biases[0], stride).relu_()
            maps = [first.permute(0, 2, 3, 1).contiguous()]
            for layer, bias in zip(filters, biases[1:], strict=True):
                last = len(maps) == len(filters)
                maps.append(result[span] if last else result.new_empty(maps[-1][:, 2:, 2:].shape))
                tiles.forward(maps[-2], layer, bias, out=maps[-1])
            return span, maps[:-1] if keep else []

        context.chunks, context.stride = _in_parallel(run, range(0, len(pixels), chunk)), stride
        context.save_for_backward(pixels, result, *parameters[::2])
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        pixels, result, first_weight, *weights = (t.detach() for t in context.saved_tensors)
        # A layer's input gradient is a convolution too, with the filters turned over. The weights'
        # gradient is read off the same tiles.
        turned = _in_parallel(lambda weight: _to_filters(_turn(weight)), weights)

        def run(span: slice, inputs: list[Tensor]) -> list[Tensor]:
            upstream = torch.ops.aten.threshold_backward(
                gradient[span], result[span], 0
            ).contiguous()
            found: list[Tensor] = []
            for layer, maps in zip(turned[::-1], inputs[::-1], strict=True):
                for_bias = upstream.sum((0, 1, 2))
                upstream, for_filters = tiles.backward(upstream, maps, layer)
                found[:0] = _turn(_from_filters(for_filters)), for_bias
            _, *first = torch.ops.aten.convolution_backward(
                upstream.permute(0, 3, 1, 2), pixels[span], first_weight, [len(first_weight)],
                [context.stride] * 2, [0, 0], [1, 1], False, [0, 0], 1, [False, True, True],
            )  # fmt: skip
            return first + found

        gradients = _in_parallel(lambda chunk: run(*chunk), vars(context).pop("chunks"))
        return (
            None,
            None,
            None,
            *(sum(parts[1:], parts[0]) for parts in zip(*gradients, strict=True)),
        )


def _turn(weight: Tensor) -> Tensor:
    return weight.flip(2, 3).transpose(0, 1)


def _to_filters(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) to (49, inputs, outputs)."""
    return (TAPS_TO_POINTS @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(
        49, *weight.shape[1::-1]
    )


def _from_filters(gradient: Tensor) -> Tensor:
    """The transpose of `_to_filters`."""
    taps = TAPS_TO_POINTS.T @ gradient.flatten(1)
    return taps.view(3, 3, *gradient.shape[1:]).permute(3, 2, 0, 1)


def _in_parallel(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    return list(_workers(torch.get_num_threads(), os.getpid()).map(function, items))


@cache
def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """Threads in which torch starts no threads of its own. A forked process needs new ones."""
    all_started = threading.Barrier(count)

    def go_single(_: int) -> None:
        torch.get_num_threads()  # Torch's set-up for a new thread would undo the next line.
        torch.set_num_threads(1)
        all_started.wait()

    pool = ThreadPoolExecutor(count)
    list(pool.map(go_single, range(count)))
    torch.set_num_threads(count)  # The workers also changed the default for threads to come.
    return pool
