"""Success rates and their confidence intervals. It needs no library."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist
from typing import Self

Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class SuccessRate:
    """The share of some episodes that succeeded, with its 95% interval."""

    rate: float
    low: float
    high: float
    episodes: int

    @classmethod
    def of(cls, outcomes: Sequence[object] | None) -> Self | None:
        """Takes whether each episode succeeded, and returns None if that is not known."""
        if not outcomes:
            return None
        successes, episodes = sum(map(bool, outcomes)), len(outcomes)
        return cls(successes / episodes, *wilson(successes, episodes), episodes)

    def columns(self) -> dict[str, float]:
        """Returns its numbers by the names that logs give them."""
        return {"success": self.rate, "success_low": self.low, "success_high": self.high}

    def __str__(self) -> str:
        return f"{self.rate:.0%} ({100 * self.low:.0f}-{self.high:.0%})"


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """Returns Wilson's 95% interval for a success rate. With no trials, it is all of [0, 1]."""
    if not 0 <= successes <= trials:
        raise ValueError(f"{successes} successes cannot come from {trials} trials")
    return _lower(successes, trials), 1 - _lower(trials - successes, trials)


def _lower(successes: int, trials: int) -> float:
    if not successes:  # Exactly 0, where rounding could put the bound above the rate.
        return 0.0
    reach = Z * sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    return (successes + Z**2 / 2 - reach) / (trials + Z**2)
