"""The convolutional trunk of IMPALA (Espeholt et al., 2018), as Procgen's baselines use it."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from unswayed.nn.winograd import run_winograd


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = _xavier(channels, channels), _xavier(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.second(self.first(maps.relu()).relu())


class ConvSequence(nn.Module):
    """A convolution, a max-pool that halves the size, and two residual blocks."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.entry = _xavier(inputs, channels)
        self.blocks = nn.Sequential(Residual(channels), Residual(channels))

    def forward(self, maps: Tensor) -> Tensor:
        return self.blocks(F.max_pool2d(self.entry(maps), 3, stride=2, padding=1))


class Impala(nn.Module):
    """Maps pixels to flat features, ordered by height, width and channel."""

    def __init__(self, inputs: int, size: list[int], channels: int, winograd: bool) -> None:
        super().__init__()
        widths = (inputs, max(1, channels // 2), channels, channels)
        self.stages = nn.Sequential(*(ConvSequence(*pair) for pair in pairwise(widths)))
        height, width = (-(-side // 2 ** len(self.stages)) for side in size)
        self.feature_size = channels * height * width
        self.winograd = winograd

    def forward(self, pixels: Tensor) -> Tensor:
        if self.winograd:
            return run_winograd("impala", self.stages, pixels, self._direct)
        return self._direct(pixels)

    def _direct(self, pixels: Tensor) -> Tensor:
        return self.stages(pixels).relu().permute(0, 2, 3, 1).flatten(1)


def _xavier(inputs: int, outputs: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    nn.init.xavier_uniform_(layer.weight)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer
