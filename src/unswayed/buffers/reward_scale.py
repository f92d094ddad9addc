"""Scales rewards by the running deviation of the discounted return."""

import math
from dataclasses import dataclass

import numpy as np

from unswayed.nn.moments import merged

LIMIT = 10


@dataclass
class RewardScale:
    discount: float
    returns: list[float]
    """Of each env's episode so far."""
    # A faint prior keeps the first rewards finite.
    count: float = 1e-4
    mean: float = 0.0
    variance: float = 1.0

    @property
    def deviation(self) -> float:
        return math.sqrt(self.variance + 1e-8)

    def restart(self, which: np.ndarray) -> None:
        self.returns = np.where(which, 0.0, self.returns).tolist()

    def __call__(self, reward: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Only the envs that `which` marks took a step."""
        returns = np.where(which, self.discount * np.array(self.returns) + reward, self.returns)
        self.returns, new = returns.tolist(), returns[which]
        if len(new):
            self.count += len(new)
            batch = float(new.mean()), float(new.var()), len(new) / self.count
            self.mean, self.variance = merged(self.mean, self.variance, *batch)
        return np.clip(reward / self.deviation, -LIMIT, LIMIT)
