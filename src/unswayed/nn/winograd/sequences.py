"""The kernels for one of IMPALA's `ConvSequence`s: its entry, then two residual blocks.

The blocks take `group` samples at a time. For each group, `inner` holds the inputs of their four
convolutions, and `filters` and `biases` hold those convolutions' in the same order.
"""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

from functools import cache

import warp as wp

from unswayed.nn.winograd.entries import direct_entry, tiled_entry
from unswayed.nn.winograd.launching import launcher
from unswayed.nn.winograd.layers import backward_layer, bias_gradient, forward_layer
from unswayed.nn.winograd.memory import Address, Size, at
from unswayed.nn.winograd.pooling import halved
from unswayed.nn.winograd.transforms import FOURS

POINTS = len(FOURS.taps_to_points)


@cache
def forward_sequence(inputs: int, channels: int, direct: bool):
    """Returns the forward kernel. Unless `keep` is set, each group reuses the same inner maps."""
    enter, _ = (direct_entry if direct else tiled_entry)(inputs, channels)
    opening = forward_layer(FOURS, channels, channels, 1, relu_before=True)
    closing = forward_layer(FOURS, channels, channels, 1, relu_before=True, skip=True)
    layer = POINTS * channels * channels

    def forward(
        maps: Address, pitch: int, size: Size, group: int, keep: int, entry_filters: Address,
        filters: Address, biases: Address, wide: Address, winners: Address, inner: Address,
        out: Address, scratch: Address,
    ):  # fmt: skip
        height, width = halved(size[1]), halved(size[2])
        sample = height * width * channels
        for first in range(0, size[0], group):
            count, kept = wp.min(group, size[0] - first), at(inner, keep * 4 * first * sample)
            for s in range(count):
                enter(
                    at(maps, (first + s) * pitch), size[1], size[2], entry_filters,
                    at(biases, 4 * channels), wide, winners + Address((first + s) * sample),
                    at(kept, s * sample), scratch,
                )  # fmt: skip
            pooled, step = Size(count, height, width), count * sample
            for k in range(0, 4, 2):
                start, middle = at(kept, k * step), at(kept, (k + 1) * step)
                end = wp.where(k == 0, at(kept, 2 * step), at(out, first * sample))
                weights, bias = at(filters, k * layer), at(biases, k * channels)
                opening(start, pooled, weights, bias, start, middle, scratch)
                closing(middle, pooled, at(weights, layer), at(bias, channels), start, end, scratch)

    return launcher(forward)


@cache
def backward_sequence(inputs: int, channels: int, direct: bool):
    """Returns the backward kernel, which overwrites `upstream` and adds to the three sums."""
    _, enter = (direct_entry if direct else tiled_entry)(inputs, channels)
    opening = backward_layer(FOURS, channels, channels, 1, relu_before=True, skip=True)
    closing = backward_layer(FOURS, channels, channels, 1, relu_before=True)
    layer, add_up = POINTS * channels * channels, bias_gradient(channels)

    def backward(
        upstream: Address, maps: Address, pitch: int, size: Size, group: int,
        entry_turned: Address, turned: Address, entry_sums: Address, sums: Address,
        bias_sums: Address, wide: Address, winners: Address, inner: Address, out: Address,
        scratch: Address,
    ):  # fmt: skip
        height, width = halved(size[1]), halved(size[2])
        sample = height * width * channels
        for first in range(0, size[0], group):
            count, kept = wp.min(group, size[0] - first), at(inner, 4 * first * sample)
            pooled, step = Size(count, height, width), count * sample
            flow = at(upstream, first * sample)
            for k in range(2, -1, -2):
                start, middle = at(kept, k * step), at(kept, (k + 1) * step)
                weights, total = at(turned, k * layer), at(sums, k * layer)
                add_up(flow, pooled, at(bias_sums, (k + 1) * channels))
                closing(flow, middle, pooled, at(weights, layer), at(total, layer), wide, scratch)
                add_up(wide, pooled, at(bias_sums, k * channels))
                opening(wide, start, pooled, weights, total, flow, scratch)
            add_up(flow, pooled, at(bias_sums, 4 * channels))
            for s in range(first, first + count):
                enter(
                    at(upstream, s * sample), at(maps, s * pitch), size[1], size[2], entry_turned,
                    entry_sums, wide, winners + Address(s * sample), at(out, s * pitch), scratch,
                )  # fmt: skip

    return launcher(backward)
