"""The statistics by which lerobot's policies scale their inputs and actions."""

from typing import Any

import numpy as np

QUANTILES = (1, 10, 50, 90, 99)
MOST_SAMPLED = 2**18
"""Quantiles come from evenly spaced rows, which hold at most this many numbers."""


class Statistics:
    """Of one column, in memory that does not grow with its rows."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._low, self._high = np.full(shape, np.inf), np.full(shape, -np.inf)
        self._mean, self._squares = np.zeros(shape), np.zeros(shape)
        self._sample = np.empty((0, *shape))
        self._rows, self._steps, self._stride = 0, 0, 1

    def add(self, rows: np.ndarray, steps: int) -> None:
        """A camera has many `rows` for each of its `steps`: one for each sampled pixel."""
        rows, total = rows.astype(np.float64), self._rows + len(rows)
        self._low = np.minimum(self._low, rows.min(0))
        self._high = np.maximum(self._high, rows.max(0))
        shift = rows.mean(0) - self._mean
        self._squares += len(rows) * (rows.var(0) + shift**2 * self._rows / total)
        self._mean += shift * len(rows) / total
        sampled = rows[-self._rows % self._stride :: self._stride]
        self._sample = np.concatenate([self._sample, sampled])
        while self._sample.size > MOST_SAMPLED and len(self._sample) > 1:
            self._sample, self._stride = self._sample[::2], 2 * self._stride
        self._rows, self._steps = total, self._steps + steps

    def to_json(self) -> dict[str, Any]:
        deviation = np.sqrt(self._squares / self._rows)
        found = {"min": self._low, "max": self._high, "mean": self._mean, "std": deviation}
        quantiles = np.percentile(self._sample, QUANTILES, axis=0)
        found |= {f"q{q:02}": values for q, values in zip(QUANTILES, quantiles, strict=True)}
        return {name: values.tolist() for name, values in found.items()} | {"count": [self._steps]}
