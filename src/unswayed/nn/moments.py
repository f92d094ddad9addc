"""A running mean and variance."""

from typing import Any


def merged(
    mean: Any, variance: Any, new_mean: Any, new_variance: Any, share: Any
) -> tuple[Any, Any]:
    """Returns the mean and variance once a batch is added, as in Chan et al. (1979).

    `share` is the batch's part of all the samples. It takes numbers or tensors.
    """
    gap = new_mean - mean
    return mean + share * gap, (1 - share) * (variance + share * gap**2) + share * new_variance
