"""One 32-channel layer of Winograd's F(5x5, 3x3), both ways, as Warp kernels for the CPU.

Maps are contiguous float32, (batch, height, width, 32). A block of tiles at a time is transformed,
mixed by the filters and transformed back, without leaving the cache. The transforms are spelt out
and inlined: written as loops over matrices, they take minutes to compile and run slower.

In the kernels, V is eight channels, s a sample, t a tile and c a group of eight channels.
"""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

import threading
from functools import cache

import torch
import warp as wp
from torch import Tensor

from unswayed.warp_runtime import start_warp

CHANNELS, GROUPS, LANES = 32, 4, 8
BLOCK = 18
SUM_ROWS = 33
"""Products take rows in threes, so the filters' gradient has a spare row that is never read."""

V, Row = wp.types.vector(LANES, wp.float32), wp.types.matrix((GROUPS, LANES), wp.float32)
Line, Maps, Rows = wp.array[V], wp.array4d[V], wp.array2d[Row]

wp.set_module_options(
    {
        "enable_backward": False,
        "optimization_level": 3,
        "cpu_compiler_flags": "-march=native -ffp-contract=fast",
    }
)


@wp.struct
class Tiles:
    """A block of tiles, each of 7x7 points: one piece of memory, indexed in four ways."""

    patches: wp.array4d[V]  # Tile, group, column, row.
    rows: Rows  # Point, tile.
    numbers: wp.array3d[float]  # Point, tile, channel.
    transposed: wp.array3d[float]  # Point, channel, tile.


# The transforms interpolate at 0, 1, -1, 2, -2, 1/2 and infinity.


@wp.func(inline=True)
def _spread_inputs(out: Line, d0: V, d1: V, d2: V, d3: V, d4: V, d5: V, d6: V):
    """Lavin and Gray's B^T."""
    e0, e1, e2 = 2.0 * d1 - d0, 2.0 * d2 - d1, 2.0 * d3 - d2
    e3, e4, e5 = 2.0 * d4 - d3, 2.0 * d5 - d4, 2.0 * d6 - d5
    a, b, c, d = e4 - 4.0 * e2, e3 - 4.0 * e1, e4 - e2, 2.0 * (e3 - e1)
    out[0] = 4.0 * e0 - 5.0 * e2 + e4
    out[1] = a + b
    out[2] = a - b
    out[3] = c + d
    out[4] = c - d
    out[5] = 4.0 * d1 - 5.0 * d3 + d5
    out[6] = 4.0 * e1 - 5.0 * e3 + e5


@wp.func(inline=True)
def _gather_outputs(m0: V, m1: V, m2: V, m3: V, m4: V, m5: V, m6: V):
    """Their A^T."""
    a, b, c, d = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    y0, y1, y2 = m0 + a + c + 16.0 * m5, b + 2.0 * d + 8.0 * m5, a + 4.0 * (c + m5)
    return y0, y1, y2, b + 8.0 * d + 2.0 * m5, a + 16.0 * c + m5 + m6


@wp.func(inline=True)
def _spread_outputs(out: Line, y0: V, y1: V, y2: V, y3: V, y4: V, unused5: V, unused6: V):
    """Their A."""
    a, b, c, d = y0 + y2 + y4, y1 + y3, y0 + 4.0 * y2 + 16.0 * y4, 2.0 * y1 + 8.0 * y3
    out[0] = y0
    out[1] = a + b
    out[2] = a - b
    out[3] = c + d
    out[4] = c - d
    out[5] = 16.0 * y0 + 8.0 * y1 + 4.0 * y2 + 2.0 * y3 + y4
    out[6] = y4


@wp.func(inline=True)
def _pixel(maps: Maps, sample: int, y: int, x: int, lane: int):
    """Zero outside the map, with no branch."""
    row, column = wp.clamp(y, 0, maps.shape[1] - 1), wp.clamp(x, 0, maps.shape[2] - 1)
    return float(int(row == y) * int(column == x)) * maps[sample, row, column, lane]


@wp.func(inline=True)
def _store_activation(maps: Maps, bias: Maps, sample: int, y: int, x: int, lane: int, value: V):
    if y < maps.shape[1] and x < maps.shape[2]:
        maps[sample, y, x, lane] = wp.max(value + bias[0, 0, 0, lane], V())


@wp.func(inline=True)
def _store_gradient(maps: Maps, gates: Maps, sample: int, y: int, x: int, lane: int, value: V):
    if y < maps.shape[1] and x < maps.shape[2]:
        gate, gated = gates[sample, y, x, lane], V()
        for i in range(LANES):
            gated[i] = wp.where(gate[i] > 0.0, value[i], 0.0)
        maps[sample, y, x, lane] = gated


@wp.func(inline=True)
def _tile_count(maps: Maps):
    return maps.shape[0] * ((maps.shape[1] + 4) // 5) * ((maps.shape[2] + 4) // 5)


@wp.func(inline=True)
def _corner(tile: int, maps: Maps):
    """The sample, top and left of a tile, among those that cover `maps`."""
    rows, columns = (maps.shape[1] + 4) // 5, (maps.shape[2] + 4) // 5
    return tile // (rows * columns), 5 * (tile // columns % rows), 5 * (tile % columns)


def _transforming(spread, side):
    @wp.func(inline=True)
    def to_tiles(m: Maps, margin: int, covering: Maps, first: int, count: int, out: Maps):
        half = wp.zeros(shape=(7, 7), dtype=V)
        for t in range(count):
            s, top, left = _corner(first + t, covering)
            x = left - margin
            for c in range(m.shape[3]):
                for i in range(side):
                    y = top - margin + i
                    spread(
                        half[i], _pixel(m, s, y, x, c), _pixel(m, s, y, x + 1, c),
                        _pixel(m, s, y, x + 2, c), _pixel(m, s, y, x + 3, c),
                        _pixel(m, s, y, x + 4, c), _pixel(m, s, y, x + 5, c),
                        _pixel(m, s, y, x + 6, c),
                    )  # fmt: skip
                for j in range(7):
                    spread(
                        out[t, c, j], half[0, j], half[1, j], half[2, j], half[3, j], half[4, j],
                        half[5, j], half[6, j],
                    )  # fmt: skip

    return to_tiles


def _transforming_back(store):
    @wp.func(inline=True)
    def to_maps(tiles: Maps, first: int, count: int, extra: Maps, out: Maps):
        half = wp.zeros(shape=(5, 7), dtype=V)
        for t in range(count):
            s, top, left = _corner(first + t, out)
            for c in range(out.shape[3]):
                for j in range(7):
                    m = tiles[t, c, j]
                    v0, v1, v2, v3, v4 = _gather_outputs(m[0], m[1], m[2], m[3], m[4], m[5], m[6])
                    half[0, j] = v0
                    half[1, j] = v1
                    half[2, j] = v2
                    half[3, j] = v3
                    half[4, j] = v4
                for i in range(5):
                    h = half[i]
                    v0, v1, v2, v3, v4 = _gather_outputs(h[0], h[1], h[2], h[3], h[4], h[5], h[6])
                    store(out, extra, s, top + i, left, c, v0)
                    store(out, extra, s, top + i, left + 1, c, v1)
                    store(out, extra, s, top + i, left + 2, c, v2)
                    store(out, extra, s, top + i, left + 3, c, v3)
                    store(out, extra, s, top + i, left + 4, c, v4)

    return to_maps


_input_tiles, _output_tiles = _transforming(_spread_inputs, 7), _transforming(_spread_outputs, 5)
_activations, _gradients = (
    _transforming_back(_store_activation),
    _transforming_back(_store_gradient),
)


@wp.func(inline=True)
def _plus_scaled(total: Row, scale: float, row: Row):
    result = Row()
    for c in range(GROUPS):
        result[c] = total[c] + scale * row[c]
    return result


@wp.func(inline=True)
def _multiply(a: wp.array3d[float], b: Rows, depth: int, add: bool, out: Rows):
    """`out = a @ b` at each of the 49 points. Three rows at a time fill twelve registers."""
    for p in range(a.shape[0]):
        for i in range(0, a.shape[1], 3):
            first, second, third = Row(), Row(), Row()
            if add:
                first = _plus_scaled(first, 1.0, out[p, i])
                second = _plus_scaled(second, 1.0, out[p, i + 1])
                third = _plus_scaled(third, 1.0, out[p, i + 2])
            k = int(0)
            while k < depth:  # Warp's `range` would cost as much as the arithmetic.
                row = b[p, k]
                first = _plus_scaled(first, a[p, i, k], row)
                second = _plus_scaled(second, a[p, i + 1, k], row)
                third = _plus_scaled(third, a[p, i + 2, k], row)
                k += 1
            out[p, i] = first
            out[p, i + 1] = second
            out[p, i + 2] = third


@wp.kernel
def _forward(maps: Maps, bias: Maps, out: Maps, filters: Rows, a: Tiles, b: Tiles):
    for first in range(0, _tile_count(out), BLOCK):
        count = wp.min(BLOCK, _tile_count(out) - first)
        _input_tiles(maps, 0, out, first, count, a.patches)
        _multiply(a.numbers, filters, filters.shape[1], False, b.rows)
        _activations(b.patches, first, count, bias, out)


@wp.kernel
def _backward(upstream: Maps, maps: Maps, out: Maps, turned: Rows, sums: Rows, a: Tiles, b: Tiles):
    for first in range(0, _tile_count(out), BLOCK):
        count = wp.min(BLOCK, _tile_count(out) - first)
        _input_tiles(upstream, 2, out, first, count, a.patches)
        _multiply(a.numbers, turned, turned.shape[1], False, b.rows)
        _gradients(b.patches, first, count, maps, out)
        _output_tiles(maps, 0, out, first, count, b.patches)
        _multiply(a.transposed, b.rows, count, True, sums)


@cache
def load_kernels() -> None:
    """Call it first, from one thread."""
    start_warp()
    wp.load_module(_forward.module, device="cpu", block_dim=1)


def forward(maps: Tensor, filters: Tensor, bias: Tensor, out: Tensor) -> None:
    """Fills `out` with the rectified convolution. `filters` is (49, inputs, outputs)."""
    _launch(_forward, maps, bias.view(1, 1, 1, -1), out, filters)


def backward(upstream: Tensor, maps: Tensor, turned: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of `maps` before its ReLU, and of `turned`."""
    out, sums = torch.empty_like(maps), maps.new_zeros(49, SUM_ROWS, CHANNELS)
    _launch(_backward, upstream, maps, out, turned, sums)
    return out, sums[:, :CHANNELS]


def _launch(kernel, *tensors: Tensor) -> None:
    arrays = [
        wp.from_torch(
            t.unflatten(-1, (GROUPS, LANES)), V if t.dim() == 4 else Row, return_ctype=True
        )
        for t in tensors
    ]
    wp.launch(kernel, 1, [*arrays, *_blocks(threading.get_ident())], device="cpu")


@cache
def _blocks(thread: int) -> list:
    """A thread's working memory."""
    blocks = [Tiles(), Tiles()]
    for block in blocks:
        # A spare tile keeps the 49 planes from landing on the same cache sets.
        memory = torch.zeros(49, BLOCK + 1, CHANNELS)[:, :BLOCK]
        vectors = memory.unflatten(2, (GROUPS, LANES))
        block.patches = wp.from_torch(vectors.unflatten(0, (7, 7)).permute(2, 3, 1, 0, 4), V)
        block.rows, block.numbers = wp.from_torch(vectors, Row), wp.from_torch(memory)
        block.transposed = wp.from_torch(
            memory.as_strided((49, SUM_ROWS, BLOCK), memory.mT.stride())
        )
    return blocks
