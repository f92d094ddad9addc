"""Weight averaging, which takes the noise of the last few steps out of a trained policy."""

from copy import deepcopy

import torch
from torch import Tensor, nn


class RecentAverage(nn.Module):
    """A copy of `modules` whose window grows with the run, so it needs no rate and never lags far.

    This is the polynomial-decay averaging of Shamir and Zhang (2013).
    """

    steps: Tensor

    def __init__(self, modules: nn.ModuleList) -> None:
        super().__init__()
        self.copy = deepcopy(modules).requires_grad_(False)
        self._source = (modules,)  # In a tuple, so that it is not registered a second time.
        self.register_buffer("steps", torch.zeros(()))

    def follow(self) -> None:
        self.steps += 1
        weight = 10 / (self.steps + 9)
        for mean, latest in zip(self.copy.parameters(), self._source[0].parameters(), strict=True):
            mean.lerp_(latest, weight)
