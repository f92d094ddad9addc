"""3x3 convolutions of stride 1 by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

On a CPU without bfloat16 the direct convolution already runs near the peak rate, so the only gain
left is to multiply less. A 4x4 tile of outputs takes 36 products here, against 144. The transforms
around those products are only fast when compiled. Maps are (batch, height, width, channels).
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PIXELS_PER_CHUNK = 14_000
"""Samples go through all the layers a few at a time, so that their tiles stay in the cache."""

FILTER_TRANSFORM = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)

Line = Sequence[Tensor]


def _spread_inputs(d: Line) -> Line:
    a, b, c, e = d[4] - 4 * d[2], d[3] - 4 * d[1], d[4] - d[2], 2 * (d[3] - d[1])
    return 4 * d[0] - 5 * d[2] + d[4], a + b, a - b, c + e, c - e, 4 * d[1] - 5 * d[3] + d[5]


def _gather_outputs(m: Line) -> Line:
    a, b, c, d = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return m[0] + a + c, b + 2 * d, a + 4 * c, b + 8 * d + m[5]


def _spread_outputs(y: Line) -> Line:
    """The transpose of `_gather_outputs`."""
    a, b, c, d = y[0] + y[2], y[1] + y[3], y[0] + 4 * y[2], 2 * y[1] + 8 * y[3]
    return y[0], a + b, a - b, c + d, c - d, y[3]


def _both_ways(transform: Callable[[Line], Line], grid: Sequence[Line]) -> list[Line]:
    columns = [transform(column) for column in zip(*map(transform, grid), strict=True)]
    return list(zip(*columns, strict=True))


def _to_tiles(maps: Tensor, side: int, margin: int, rectify: bool) -> Tensor:
    """Transformed tiles, (36, batch, rows, columns, channels), one starting at every 4th pixel."""
    height, width = maps.shape[1:3]
    rows, columns = ((length + 2 * margin - side + 3) // 4 + 1 for length in (height, width))
    below, right = 4 * rows + side - 4 - height - margin, 4 * columns + side - 4 - width - margin
    padded = F.pad(maps.relu() if rectify else maps, (0, 0, margin, right, margin, below))
    grid = [
        [padded[:, y : y + 4 * rows - 3 : 4, x : x + 4 * columns - 3 : 4] for x in range(side)]
        for y in range(side)
    ]
    transformed = _both_ways(_spread_inputs if side == 6 else _spread_outputs, grid)
    return torch.stack([point for line in transformed for point in line])


def _from_tiles(tiles: Tensor, bias: Tensor) -> Tensor:
    grid = _both_ways(_gather_outputs, [tiles[6 * y : 6 * y + 6].unbind() for y in range(6)])
    lines = [torch.stack([point + bias for point in line], dim=3) for line in grid]
    return torch.stack(lines, dim=2).flatten(3, 4).flatten(1, 2)


def _mix(tiles: Tensor, filters: Tensor) -> Tensor:
    return torch.bmm(tiles.flatten(1, 3), filters).unflatten(1, tiles.shape[1:4])


class _Transforms(NamedTuple):
    to_tiles: Callable[[Tensor, int, int, bool], Tensor]
    from_tiles: Callable[[Tensor, Tensor], Tensor]


class _RectifyThenConvolve(torch.autograd.Function):
    """The input's gradient is a convolution too, with the filters turned over. The weights' whole
    gradient is found from that one's tiles, and so is returned for `turned`, not for `filters`."""

    @staticmethod
    def forward(
        context: Any, maps: Tensor, filters: Tensor, turned: Tensor, bias: Tensor, t: _Transforms
    ) -> Tensor:
        context.save_for_backward(maps, turned)
        context.transforms = t
        result = t.from_tiles(_mix(t.to_tiles(maps.detach(), 6, 0, True), filters), bias.detach())
        return result[:, : maps.shape[1] - 2, : maps.shape[2] - 2]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (maps, turned), t = context.saved_tensors, context.transforms
        tiles = t.to_tiles(gradient, 6, 2, False)
        for_maps = t.from_tiles(_mix(tiles, turned), maps.new_zeros(maps.shape[3]))
        for_maps = for_maps[:, : maps.shape[1], : maps.shape[2]]
        inputs = t.to_tiles(maps.detach(), 4, 0, True)
        return (
            torch.ops.aten.threshold_backward(for_maps, maps, 0),
            None,
            torch.bmm(tiles.flatten(1, 3).mT, inputs.flatten(1, 3)),
            gradient.sum((0, 1, 2)),
            None,
        )


def _transformed(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) to (36, inputs, outputs)."""
    g = FILTER_TRANSFORM
    return torch.einsum("ay,bx,oiyx->abio", g, g, weight).flatten(0, 1).contiguous()


class Winograd:
    """Runs convolutions, each with its ReLU. All but the first must have stride 1."""

    def __init__(self, compile: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        self._transforms = _Transforms(compile(_to_tiles), compile(_from_tiles))

    def __call__(self, layers: Sequence[nn.Conv2d], pixels: Tensor) -> Tensor:
        first, *rest = layers
        prepared = [
            (
                _transformed(layer.weight.detach()),
                _transformed(layer.weight.flip(2, 3).transpose(0, 1)),
                layer.bias,
            )
            for layer in rest
        ]
        area = pixels.shape[2] * pixels.shape[3] // first.stride[0] ** 2
        results = []
        for chunk in pixels.split(2 ** max(0, round(math.log2(PIXELS_PER_CHUNK / area)))):
            maps = first(chunk).permute(0, 2, 3, 1)
            for parameters in prepared:
                maps = _RectifyThenConvolve.apply(maps, *parameters, self._transforms)
            results.append(maps)
        return torch.cat(results).relu_()
