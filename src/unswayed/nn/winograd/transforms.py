"""Lavin and Gray's matrices for tiles of 4x4 and of 5x5 outputs.

The first interpolate at 0, 1, -1, 2, -2 and infinity, and the second at 1/2 as well. They are
spelt out to share their common terms.
"""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

from collections.abc import Callable
from dataclasses import dataclass

import torch
import warp as wp
from torch import Tensor

from unswayed.nn.winograd.memory import LANES

Line = wp.types.matrix((7, LANES), wp.float32)
"""A row or a column of a tile. The compiler drops the entries that go unused."""


@dataclass(frozen=True, eq=False)
class Tiling:
    side: int
    spread_inputs: Callable
    """The input transform, B^T in the paper."""
    gather_outputs: Callable
    """The output transform, A^T in the paper."""
    spread_outputs: Callable
    """The transpose of the output transform, A in the paper."""
    taps_to_points: Tensor
    """The filter transform along both axes, G in the paper."""

    def filters(self, weight: Tensor) -> Tensor:
        """Transforms weights (..., outputs, inputs, 3, 3) to (..., points, inputs, outputs)."""
        taps = weight.flatten(-2).transpose(-1, -3)
        return (self.taps_to_points @ taps.flatten(-2)).unflatten(-1, taps.shape[-2:]).contiguous()

    def turned_filters(self, weight: Tensor) -> Tensor:
        """Returns the filters of the convolution that computes a layer's input gradient."""
        return self.filters(_turn(weight))

    def weight_gradient(self, for_turned: Tensor) -> Tensor:
        """Maps the gradient of `turned_filters` back to that of the 3x3 weights."""
        taps = (self.taps_to_points.T @ for_turned.flatten(-2)).unflatten(-1, for_turned.shape[-2:])
        return _turn(taps.transpose(-1, -3).unflatten(-1, (3, 3)))


def _turn(weight: Tensor) -> Tensor:
    return weight.flip(-1, -2).transpose(-3, -4)


def _both_axes(rows: list[list[int]], divisors: list[int]) -> Tensor:
    matrix = torch.tensor(rows) / torch.tensor(divisors)[:, None]
    return torch.kron(matrix, matrix)


@wp.func(inline=True)
def _spread_inputs_4(d: Line):
    a, b, c, e = d[4] - 4.0 * d[2], d[3] - 4.0 * d[1], d[4] - d[2], d[3] - d[1]
    m = Line()
    m[0] = 4.0 * (d[0] - d[2]) + c
    m[1] = a + b
    m[2] = a - b
    m[3] = c + 2.0 * e
    m[4] = c - 2.0 * e
    m[5] = (d[5] - d[3]) - 4.0 * e
    return m


@wp.func(inline=True)
def _gather_outputs_4(m: Line):
    a, b, c, d = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    y = Line()
    y[0] = m[0] + a + c
    y[1] = b + 2.0 * d
    y[2] = a + 4.0 * c
    y[3] = b + 8.0 * d + m[5]
    return y


@wp.func(inline=True)
def _spread_outputs_4(y: Line):
    a, b, c, d = y[0] + y[2], y[1] + y[3], y[0] + 4.0 * y[2], y[1] + 4.0 * y[3]
    m = Line()
    m[0] = y[0]
    m[1] = a + y[1] + y[3]  # The compiler splits the sum of `a` and `b` into half registers.
    m[2] = a - b
    m[3] = c + 2.0 * d
    m[4] = c - 2.0 * d
    m[5] = y[3]
    return m


@wp.func(inline=True)
def _spread_inputs_5(d: Line):
    steps = Line()
    for i in range(6):
        steps[i] = 2.0 * d[i + 1] - d[i]
    m = _spread_inputs_4(steps)
    m[6] = m[5]
    m[5] = 4.0 * d[1] - 5.0 * d[3] + d[5]
    return m


@wp.func(inline=True)
def _gather_outputs_5(m: Line):
    a, b, c, d = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    y = Line()
    y[0] = m[0] + a + c + 16.0 * m[5]
    y[1] = b + 2.0 * d + 8.0 * m[5]
    y[2] = a + 4.0 * (c + m[5])
    y[3] = b + 8.0 * d + 2.0 * m[5]
    y[4] = a + 16.0 * c + m[5] + m[6]
    return y


@wp.func(inline=True)
def _spread_outputs_5(y: Line):
    a, b, c, d = y[0] + y[2] + y[4], y[1] + y[3], y[0] + 4.0 * y[2] + 16.0 * y[4], y[1] + 4.0 * y[3]
    m = Line()
    m[0] = y[0]
    m[1] = a + b
    m[2] = a - b
    m[3] = c + 2.0 * d
    m[4] = c - 2.0 * d
    m[5] = 16.0 * y[0] + 8.0 * y[1] + 4.0 * y[2] + 2.0 * y[3] + y[4]
    m[6] = y[4]
    return m


_POWERS = [[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4]]
FOURS = Tiling(
    4,
    _spread_inputs_4,
    _gather_outputs_4,
    _spread_outputs_4,
    _both_axes([*_POWERS, [0, 0, 1]], [4, -6, -6, 24, 24, 1]),
)
FIVES = Tiling(
    5,
    _spread_inputs_5,
    _gather_outputs_5,
    _spread_outputs_5,
    _both_axes([*_POWERS, [4, 2, 1], [0, 0, 1]], [-4, -6, 18, 72, -120, 90, 2]),
)
