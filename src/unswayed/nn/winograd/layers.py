"""The forward and the backward pass of one 3x3 convolution.

A block of tiles at a time is transformed, mixed by the filters and transformed back, without
leaving the cache.
"""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

from functools import cache

import warp as wp

from unswayed.nn.winograd import CHANNELS
from unswayed.nn.winograd.memory import (
    CACHE_LINE,
    MIXED,
    TILES,
    Address,
    Size,
    accessors,
    at,
    prefetch,
)
from unswayed.nn.winograd.products import multiplying
from unswayed.nn.winograd.tiles import BLOCK, cutting, joining, plane_size, tile_count
from unswayed.nn.winograd.transforms import Tiling

WIDTHS = (CHANNELS // 2, CHANNELS)
"""The channel counts that fill whole panels, and whose tiles fit the scratch memory."""


@cache
def _mixing(tiling: Tiling, inputs: int, outputs: int):
    """Returns functions that multiply tiles by the filters, and add up the filters' gradient."""
    points, narrow, wide = (tiling.side + 2) ** 2, plane_size(inputs), plane_size(outputs)
    multiply = multiplying(inputs, 1, outputs, False)
    area = tiling.side**2 * outputs
    step = -(-BLOCK * area // (points * CACHE_LINE)) * CACHE_LINE
    add_transposed = multiplying(1, inputs, outputs, True)

    @wp.func(inline=False)
    def mix(
        tiles: Address, filters: Address, count: int, mixed: Address, wanted: Address, size: Size,
        first: int, scratch: Address,
    ):  # fmt: skip
        """Multiplies, and prefetches the part of the `wanted` maps that starts at tile `first`."""
        p, start, end = int(0), first * area, size[0] * size[1] * size[2] * outputs
        while p < points:
            prefetch(wanted, start + p * step, wp.min(start + (p + 1) * step, end), scratch)
            weights = at(filters, p * inputs * outputs)
            multiply(at(tiles, p * narrow), weights, count, inputs, at(mixed, p * wide))
            p += 1

    @wp.func(inline=False)
    def correlate(tiles: Address, others: Address, count: int, sums: Address):
        p = int(0)
        while p < points:
            total = at(sums, p * inputs * outputs)
            add_transposed(at(tiles, p * narrow), at(others, p * wide), inputs, count, total)
            p += 1

    return mix, correlate


@cache
def forward_layer(
    tiling: Tiling, inputs: int, outputs: int, padding: int,
    relu_before: bool = False, relu_after: bool = False, skip: bool = False,
):  # fmt: skip
    """Returns a forward pass. Its `size` is that of `out`. With `skip` it adds `skipped`."""
    side, (mix, _) = tiling.side, _mixing(tiling, inputs, outputs)
    cut = cutting(tiling, inputs, padding, relu_before)
    join = joining(tiling, outputs, True, False, skip, relu_after)

    @wp.func(inline=False)
    def forward(
        maps: Address, size: Size, filters: Address, bias: Address, skipped: Address,
        out: Address, scratch: Address,
    ):  # fmt: skip
        tiles, mixed, total = at(scratch, TILES), at(scratch, MIXED), tile_count(size, side)
        for first in range(0, total, BLOCK):
            count = wp.min(BLOCK, total - first)
            cut(maps, size, first, count, tiles, scratch)
            mix(tiles, filters, count, mixed, out, size, first, scratch)
            join(mixed, size, first, count, bias, skipped, out, scratch)

    return forward


@cache
def backward_layer(
    tiling: Tiling, inputs: int, outputs: int, padding: int, relu_before: bool, skip: bool = False
):
    """Returns a backward pass, which stores the gradient of `maps` in `out`, or adds it if `skip`.

    `size` is that of `maps`.

    The gradient of the turned filters is read off the same tiles, and added to `sums`.
    """
    side, (mix, correlate) = tiling.side, _mixing(tiling, outputs, inputs)
    cut_upstream = cutting(tiling, outputs, 2 - padding, False)
    cut_maps = cutting(tiling, inputs, None, relu_before)
    join = joining(tiling, inputs, False, relu_before, skip, False)

    @wp.func(inline=False)
    def backward(
        upstream: Address, maps: Address, size: Size, turned: Address, sums: Address,
        out: Address, scratch: Address,
    ):  # fmt: skip
        tiles, mixed, total = at(scratch, TILES), at(scratch, MIXED), tile_count(size, side)
        for first in range(0, total, BLOCK):
            count = wp.min(BLOCK, total - first)
            cut_upstream(upstream, size, first, count, tiles, scratch)
            mix(tiles, turned, count, mixed, maps, size, first, scratch)
            join(mixed, size, first, count, maps, out, out, scratch)
            cut_maps(maps, size, first, count, mixed, scratch)
            correlate(tiles, mixed, count, sums)

    return backward


@cache
def bias_gradient(channels: int):
    Pixel = wp.types.vector(channels, wp.float32)
    load_pixel, store_pixel = accessors(Pixel)

    @wp.func(inline=False)
    def add_up(upstream: Address, size: Size, sums: Address):
        total, i = Pixel(), int(0)
        while i < size[0] * size[1] * size[2]:
            total += load_pixel(upstream, i * channels)
            i += 1
        store_pixel(sums, 0, load_pixel(sums, 0) + total)

    return add_up
