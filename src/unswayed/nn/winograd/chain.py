"""Runs a plain chain of unpadded convolutions, as one step of autograd."""

from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unswayed.nn.winograd import CHANNELS
from unswayed.nn.winograd.links import backward_link, forward_link
from unswayed.nn.winograd.transforms import FIVES
from unswayed.nn.winograd.workers import in_parallel, shares, totals

PIXELS_PER_CHUNK = 14_000


def run_chain(layers: nn.Module, pixels: Tensor) -> Tensor:
    """Runs a list of convolutions, each with its ReLU, giving (batch, height, width, channels).

    The first is computed directly, and may have any stride. The others must have stride 1.
    The pixels get no gradient.
    """
    first, parameters = next(layers.children()), list(layers.parameters())
    assert isinstance(first, nn.Conv2d)
    shapes = {parameter.shape for parameter in parameters[1:]}
    if shapes != {(CHANNELS,), (CHANNELS, CHANNELS, 3, 3)}:  # The kernels check no bounds.
        raise ValueError(f"expected two or more 3x3 convolutions of {CHANNELS} channels")
    return _Chain.apply(pixels, first.stride[0], torch.is_grad_enabled(), *parameters)


class _Chain(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(
        context: Any, pixels: Tensor, stride: int, keep: bool, *parameters: Tensor
    ) -> Tensor:
        weights, biases = ([p.detach() for p in parameters[i::2]] for i in (0, 1))
        launch, filters = forward_link(), FIVES.filters(torch.stack(weights[1:]))
        height, width = ((side - 3) // stride + 1 for side in pixels.shape[2:])
        shrink = 2 * len(filters)
        result = pixels.new_empty(len(pixels), height - shrink, width - shrink, CHANNELS)

        def run(span: slice) -> tuple[slice, list[Tensor]]:
            first = F.conv2d(pixels[span], weights[0], biases[0], stride).relu_()
            maps = [first.permute(0, 2, 3, 1).contiguous()]
            for layer, bias in zip(filters, biases[1:], strict=True):
                last = len(maps) == len(filters)
                out = result[span] if last else result.new_empty(maps[-1][:, 2:, 2:].shape)
                launch(maps[-1], out.shape[:3], layer, bias, out)
                maps.append(out)
            return span, maps[:-1] if keep else []

        spans = shares(len(pixels), max(1, PIXELS_PER_CHUNK // (height * width)))
        context.work, context.stride = in_parallel(lambda own: list(map(run, own)), spans), stride
        context.save_for_backward(pixels, result, *parameters[::2])
        return result

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        pixels, result, first_weight, *weights = (t.detach() for t in context.saved_tensors)
        launch, turned = backward_link(), FIVES.turned_filters(torch.stack(weights))

        def run(chunks: list[tuple[slice, list[Tensor]]]) -> list[Tensor]:
            sums, bias_sums = torch.zeros_like(turned), turned.new_zeros(len(turned), CHANNELS)
            first = [torch.zeros_like(first_weight), turned.new_zeros(CHANNELS)]
            for span, inputs in chunks:
                upstream = torch.ops.aten.threshold_backward(gradient[span], result[span], 0)
                for i, maps in reversed(list(enumerate(inputs))):
                    out = torch.empty_like(maps)
                    launch(
                        upstream.contiguous(), maps, maps.shape[:3], turned[i], sums[i],
                        bias_sums[i], out,
                    )  # fmt: skip
                    upstream = out
                _, *found = torch.ops.aten.convolution_backward(
                    upstream.permute(0, 3, 1, 2), pixels[span], first_weight, [CHANNELS],
                    [context.stride] * 2, [0, 0], [1, 1], False, [0, 0], 1, [False, True, True],
                )  # fmt: skip
                first = totals([first, found])
            return [*first, sums, bias_sums]

        *first, sums, bias_sums = totals(in_parallel(run, vars(context).pop("work")))
        others = chain(*zip(FIVES.weight_gradient(sums), bias_sums, strict=True))
        return None, None, None, *first, *others
