"""Confidence intervals that need no library."""

from math import sqrt
from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)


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
