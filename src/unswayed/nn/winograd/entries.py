"""The kernels for the convolution and max-pool that open a `ConvSequence`, on one sample.

`wide` is room for the maps between the two. The height and width are those before pooling.
"""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

from functools import cache
from math import gcd

import torch.nn.functional as F
import warp as wp
from torch import Tensor

from unswayed.nn.winograd.layers import backward_layer, forward_layer
from unswayed.nn.winograd.memory import LANES, Address, Size, accessors, at, load, load_number
from unswayed.nn.winograd.pooling import halved, pooling
from unswayed.nn.winograd.products import COLUMNS, GROUPS, ROWS, Panel, accumulating, store_panel
from unswayed.nn.winograd.transforms import FOURS

_load_byte, _ = accessors(wp.uint8)
Offsets = wp.types.vector(9, wp.int32)


@cache
def tiled_entry(inputs: int, outputs: int):
    """Returns the forward and the backward function, using Winograd's tiles."""
    convolve = forward_layer(FOURS, inputs, outputs, 1)
    convolve_back = backward_layer(FOURS, inputs, outputs, 1, False)
    pool, unpool = pooling(outputs)

    @wp.func(inline=False)
    def forward(
        maps: Address, height: int, width: int, filters: Address, bias: Address, wide: Address,
        winners: Address, out: Address, scratch: Address,
    ):  # fmt: skip
        convolve(maps, Size(1, height, width), filters, bias, Address(0), wide, scratch)
        pool(wide, height, width, winners, out, scratch)

    @wp.func(inline=False)
    def backward(
        upstream: Address, maps: Address, height: int, width: int, turned: Address, sums: Address,
        wide: Address, winners: Address, out: Address, scratch: Address,
    ):  # fmt: skip
        unpool(upstream, height, width, winners, wide, scratch)
        convolve_back(wide, maps, Size(1, height, width), turned, sums, out, scratch)

    return forward, backward


def framed(pixels: Tensor) -> Tensor:
    """Lays pixels out for `direct_entry`: channels last, with zeros for a panel to overhang."""
    return F.pad(pixels.permute(0, 2, 3, 1), (0, 0, 1, ROWS, 1, 1)).contiguous()


@cache
def direct_entry(inputs: int, outputs: int):
    """Returns the forward and the backward function, using direct convolution.

    This is for frames, which have too few channels to repay the transforms, and need no gradient.

    The filters lie as (3, 3, inputs, outputs), and their gradient as (outputs, 3, 3, inputs).
    """
    run, accumulate, (pool, _) = 3 * inputs, accumulating(inputs, 1, outputs), pooling(outputs)
    part = gcd(run, 9)  # Of a row of a patch. Three such parts fit in the registers.
    Part = wp.types.vector(part, wp.float32)
    load_part, store_part = accessors(Part)

    @wp.func(inline=False)
    def forward(
        frame: Address, height: int, width: int, filters: Address, bias: Address, wide: Address,
        winners: Address, out: Address, scratch: Address,
    ):  # fmt: skip
        pitch = (width + 1 + ROWS) * inputs
        for y in range(height):
            x = int(0)
            while x < width:  # What overhangs a row is overwritten by the next.
                for c in range(0, outputs, COLUMNS):
                    panel = Panel()
                    for i in range(ROWS):
                        for g in range(GROUPS):
                            panel[i * GROUPS + g] = load(bias, c + g * LANES)
                    for i in range(3):
                        pixels = at(frame, (y + i) * pitch + x * inputs)
                        panel = accumulate(panel, pixels, at(filters, i * run * outputs + c), run)
                    store_panel(at(wide, (y * width + x) * outputs + c), outputs, panel, False)
                x += ROWS
        pool(wide, height, width, winners, out, scratch)

    @wp.func(inline=False)
    def backward(
        upstream: Address, frame: Address, height: int, width: int, turned: Address, sums: Address,
        wide: Address, winners: Address, out: Address, scratch: Address,
    ):  # fmt: skip
        """Visits only the patches of the pooled maxima, as no other pixel has a gradient."""
        pitch, columns, offsets = (width + 1 + ROWS) * inputs, halved(width), Offsets()
        for place in range(9):
            offsets[place] = (place // 3 - 1) * pitch + (place % 3 - 1) * inputs
        for y in range(halved(height)):
            task = int(0)
            while task < outputs * run:
                c, k = task // run, task % run
                top, middle, bottom, x = Part(), Part(), Part(), int(0)
                while x < columns:
                    index = (y * columns + x) * outputs + c
                    scale = load_number(upstream, index)
                    offset = offsets[int(_load_byte(winners + Address(index), 0))]
                    patch = at(frame, 2 * (y * pitch + x * inputs) + k + offset)
                    top += scale * load_part(patch, 0)
                    middle += scale * load_part(patch, pitch)
                    bottom += scale * load_part(patch, 2 * pitch)
                    x += 1
                total = at(sums, 3 * c * run + k)
                store_part(total, 0, load_part(total, 0) + top)
                store_part(total, run, load_part(total, run) + middle)
                store_part(total, 2 * run, load_part(total, 2 * run) + bottom)
                task += part

    return forward, backward
