"""Copies of networks that follow them slowly."""

from copy import deepcopy

import torch
from torch import Tensor, nn


class Follower(nn.Module):
    def __init__(self, source: nn.Module) -> None:
        super().__init__()
        self.copy = deepcopy(source).requires_grad_(False)
        self._source = (source,)  # In a tuple, so that it is not registered a second time.

    def _both(self) -> tuple[list[Tensor], list[Tensor]]:
        return list(self.copy.parameters()), list(self._source[0].parameters())


class Momentum(Follower):
    """Each `follow` takes it the share `rate` of the way to its source."""

    def __init__(self, source: nn.Module, rate: float) -> None:
        super().__init__(source)
        self._rate = rate

    @torch.no_grad()
    def forward(self, *inputs: object) -> Tensor:
        return self.copy(*inputs)

    def follow(self) -> None:
        torch._foreach_lerp_(*self._both(), self._rate)


class RecentAverage(Follower):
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
        self.steps += 1
        weight = 10 / (self.steps + 9)
        for mean, latest in zip(*self._both(), strict=True):
            mean.lerp_(latest, weight)

    @torch.no_grad()
    def adopt(self) -> None:
        """Writes the average over its source."""
        means, latest = self._both()
        torch._foreach_copy_(latest, means)
