"""Aggregates over tasks, after Agarwal et al. (2021). Scores are one array of runs per task."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Scores = Sequence[np.ndarray]
RESAMPLES = 10_000
BATCH = 1000
"""Resamples that are held in memory at once."""


class Estimate(NamedTuple):
    """With its 95% percentile interval, which is unknown if some task has only one run."""

    value: float
    low: float = np.nan
    high: float = np.nan


def deviation(values: np.ndarray) -> np.ndarray:
    """The sample standard deviation along the first axis. That of one run is unknown."""
    return values.std(0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan)


def iqm(scores: Scores, resamples: int = RESAMPLES) -> Estimate:
    """The mean of the middle half of all runs. The bootstrap redraws runs within each task."""
    value = float(_middle_mean(np.concatenate(scores)))
    if min(map(len, scores)) < 2:
        return Estimate(value)
    rng = np.random.default_rng(0)
    drawn = [
        _middle_mean(np.hstack([rng.choice(task, (BATCH, len(task))) for task in scores]))
        for _ in range(resamples // BATCH)
    ]
    return Estimate(value, *_interval(drawn))


def probability_of_improvement(ours: Scores, theirs: Scores, resamples: int = 2000) -> Estimate:
    """The chance that a run of ours beats one of theirs on a random task. A tie counts half."""
    tasks = [(x, np.sort(y)) for x, y in zip(ours, theirs, strict=True)]
    value = float(
        np.mean([_wins(x, y, np.ones((1, len(x))), np.ones((1, len(y)))) for x, y in tasks])
    )
    if min(map(len, (*ours, *theirs))) < 2:
        return Estimate(value)
    rng = np.random.default_rng(0)

    def redrawn(runs: np.ndarray) -> np.ndarray:
        return rng.multinomial(len(runs), np.full(len(runs), 1 / len(runs)), BATCH)

    drawn = [
        np.mean([_wins(x, y, redrawn(x), redrawn(y)) for x, y in tasks], axis=0)
        for _ in range(resamples // BATCH)
    ]
    return Estimate(value, *_interval(drawn))


def _middle_mean(scores: np.ndarray) -> np.ndarray:
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def _wins(x: np.ndarray, y: np.ndarray, x_counts: np.ndarray, y_counts: np.ndarray) -> np.ndarray:
    """For each resample, given as how often it holds each run. `y` is sorted."""
    below = np.pad(y_counts.cumsum(1), ((0, 0), (1, 0)))
    beaten = (below[:, y.searchsorted(x, "left")] + below[:, y.searchsorted(x, "right")]) / 2
    return (x_counts * beaten).sum(1) / (len(x) * len(y))


def _interval(drawn: list[np.ndarray]) -> list[float]:
    return np.percentile(drawn, [2.5, 97.5]).tolist()
