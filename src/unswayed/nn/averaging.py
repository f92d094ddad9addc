"""Moving averages of a network's weights."""

from copy import deepcopy

import torch
from torch import Tensor, nn


class AveragedCopy(nn.Module):
    """A frozen copy of a network, whose weights a subclass averages from the `source`."""

    def __init__(self, source: nn.Module) -> None:
        super().__init__()
        self.copy = deepcopy(source).requires_grad_(False)
        self._source = (source,)  # In a tuple, so that it is not registered a second time.

    def _copy_and_source(self) -> tuple[list[Tensor], list[Tensor]]:
        return list(self.copy.parameters()), list(self._source[0].parameters())


class Momentum(AveragedCopy):
    """An exponential moving average (EMA) of a network, which runs without gradients."""

    def __init__(self, source: nn.Module, rate: float) -> None:
        super().__init__(source)
        self._rate = rate

    @torch.no_grad()
    def forward(self, *inputs: object) -> Tensor:
        return self.copy(*inputs)

    def follow(self) -> None:
        """Moves the weights the fraction `rate` of the way to the source's."""
        torch._foreach_lerp_(*self._copy_and_source(), self._rate)


class PolynomialAverage(AveragedCopy):
    """An average whose window grows with the run, so it needs no rate and never lags far.

    It takes the noise of the last few steps out of a trained policy. This is the polynomial-decay
    averaging of Shamir and Zhang (2013).
    """

    copy: nn.ModuleList
    steps: Tensor

    def __init__(self, modules: nn.ModuleList) -> None:
        super().__init__(modules)
        self.register_buffer("steps", torch.zeros(()))

    def follow(self) -> None:
        """Adds the source's current weights to the average."""
        self.steps += 1
        weight = 10 / (self.steps + 9)
        for mean, latest in zip(*self._copy_and_source(), strict=True):
            mean.lerp_(latest, weight)

    @torch.no_grad()
    def adopt(self) -> None:
        """Overwrites the source's weights with the average."""
        means, latest = self._copy_and_source()
        torch._foreach_copy_(latest, means)
