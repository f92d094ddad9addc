"""Cuts maps into transformed tiles, and puts them together again.

A block of tiles lies as (point, tile, channel).
"""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

from functools import cache

import warp as wp

from unswayed.nn.winograd.memory import (
    CACHE_LINE,
    HALF_DONE,
    LANES,
    ZEROS,
    Address,
    Size,
    V,
    at,
    larger,
    load,
    store,
    where_above,
)
from unswayed.nn.winograd.transforms import Line, Tiling

BLOCK = 16
Rows = wp.types.vector(7, Address)


def plane_size(channels: int) -> int:
    """Returns the floats per point. A spare cache line keeps points off the same cache sets."""
    return BLOCK * channels + CACHE_LINE


@wp.func(inline=True)
def tile_count(size: Size, side: int):
    return size[0] * ((size[1] + side - 1) // side) * ((size[2] + side - 1) // side)


@wp.func(inline=True)
def _corner(tile: int, size: Size, side: int):
    """Returns the sample, top and left of a tile."""
    rows, columns = (size[1] + side - 1) // side, (size[2] + side - 1) // side
    return Size(tile // (rows * columns), side * (tile // columns % rows), side * (tile % columns))


@wp.func(inline=True)
def _next_corner(corner: Size, size: Size, side: int):
    if corner[2] + side < size[2]:
        return Size(corner[0], corner[1], corner[2] + side)
    if corner[1] + side < size[1]:
        return Size(corner[0], corner[1] + side, 0)
    return Size(corner[0] + 1, 0, 0)


@cache
def _lines(length: int):
    @wp.func(inline=True)
    def load_line(address: Address, step: int):
        line = Line()
        for i in range(length):
            line[i] = load(address, i * step)
        return line

    @wp.func(inline=True)
    def store_line(address: Address, step: int, line: Line):
        for i in range(length):
            store(address, i * step, line[i])

    return load_line, store_line


@cache
def cutting(tiling: Tiling, channels: int, padding: int | None, rectify: bool):
    """Returns a function that cuts maps into tiles and transforms them.

    The maps are a convolution's inputs or, with no `padding` given, have the size of its outputs.
    The `size` is always that of the outputs.
    """
    side, points, plane = tiling.side, tiling.side + 2, plane_size(channels)
    spread = tiling.spread_outputs if padding is None else tiling.spread_inputs
    reach, margin = (side, 0) if padding is None else (points, padding)
    excess = reach - side - 2 * margin
    (load_line, _), (_, store_line) = _lines(reach), _lines(points)

    @wp.func(inline=False)
    def cut(maps: Address, size: Size, first: int, count: int, out: Address, scratch: Address):
        height, width, half = size[1] + excess, size[2] + excess, at(scratch, HALF_DONE)
        corner, t = _corner(first, size, side), int(0)
        while t < count:
            top, left, rows = corner[1] - margin, corner[2] - margin, Rows()
            for i in range(reach):
                row = at(maps, ((corner[0] * height + top + i) * width + left) * channels)
                rows[i] = wp.where(_within(top + i, height), row, at(scratch, ZEROS))
            j = int(0)
            while j < reach:
                if _within(left + j, width):
                    c = int(0)
                    while c < channels:
                        line = Line()
                        for i in range(reach):
                            value = load(rows[i], j * channels + c)
                            if rectify:
                                value = larger(V(), value)
                            line[i] = value
                        column = at(half, j * channels + c)
                        store_line(column, points * channels, spread(line))
                        c += LANES
                else:
                    c = int(0)
                    while c < channels:
                        store_line(at(half, j * channels + c), points * channels, Line())
                        c += LANES
                j += 1
            p = int(0)
            while p < points:
                source, target = at(half, p * points * channels), at(out, p * points * plane)
                c = int(0)
                while c < channels:
                    across = spread(load_line(at(source, c), channels))
                    store_line(at(target, t * channels + c), plane, across)
                    c += LANES
                p += 1
            corner = _next_corner(corner, size, side)
            t += 1

    return cut


@wp.func(inline=True)
def _within(index: int, length: int):
    return wp.uint32(index) < wp.uint32(length)


@cache
def joining(tiling: Tiling, channels: int, biased: bool, gated: bool, skip: bool, rectify: bool):
    """Returns a function that transforms tiles back and joins them into maps.

    Its `extra` is the bias, or else the maps whose signs gate a gradient.
    """
    side, points, plane = tiling.side, tiling.side + 2, plane_size(channels)
    gather = tiling.gather_outputs
    (load_line, _), (_, store_line) = _lines(points), _lines(side)

    @wp.func(inline=True)
    def finish(value: V, channel: int, offset: int, extra: Address, skipped: Address):
        result = value
        if biased:
            result += load(extra, channel)
        if gated:
            result = where_above(load(extra, offset), V(), result, V())
        if skip:
            result += load(skipped, offset)
        if rectify:
            result = larger(V(), result)
        return result

    @wp.func(inline=False)
    def join(
        tiles: Address, size: Size, first: int, count: int, extra: Address, skipped: Address,
        out: Address, scratch: Address,
    ):  # fmt: skip
        half, corner, t = at(scratch, HALF_DONE), _corner(first, size, side), int(0)
        while t < count:
            p = int(0)
            while p < points:
                source, target = at(tiles, p * plane + t * channels), at(half, p * channels)
                c = int(0)
                while c < channels:
                    down = gather(load_line(at(source, c), points * plane))
                    store_line(at(target, c), points * channels, down)
                    c += LANES
                p += 1
            rows, columns = wp.min(side, size[1] - corner[1]), size[2] - corner[2]
            i = int(0)
            while i < rows:
                start = ((corner[0] * size[1] + corner[1] + i) * size[2] + corner[2]) * channels
                row = at(half, i * points * channels)
                if columns >= side:
                    c = int(0)
                    while c < channels:
                        line = gather(load_line(at(row, c), channels))
                        for j in range(side):
                            offset = start + (j * channels + c)
                            line[j] = finish(line[j], c, offset, extra, skipped)
                        store_line(at(out, start + c), channels, line)
                        c += LANES
                else:
                    c = int(0)
                    while c < channels:
                        store_line(at(row, c), channels, gather(load_line(at(row, c), channels)))
                        k = c
                        while k < columns * channels:
                            store(
                                out, start + k, finish(load(row, k), c, start + k, extra, skipped)
                            )
                            k += channels
                        c += LANES
                i += 1
            corner = _next_corner(corner, size, side)
            t += 1

    return join
