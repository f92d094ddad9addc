"""When a run with `stop_early` ends. That follows from its evaluations alone."""

from itertools import accumulate
from statistics import fmean

from unswayed.runs.logs import History, returns_by_condition

LEAST_EVALUATIONS = 6
"""Some tasks give almost no reward at first, so a flat start is no reason to stop."""
LEAST_GAIN = 0.02
"""Of the range of the returns so far. Less than this in the second half of a run ends it."""
NEARLY_PERFECT = 0.965
"""Of the highest possible return. Reaching it ends a run at once."""


def has_stopped_improving(returns: list[float], highest: float | None) -> bool:
    """Takes the mean return of each evaluation so far, and the highest possible one if known."""
    if highest and max(returns) >= NEARLY_PERFECT * highest:
        return True
    best = list(accumulate(returns, max))
    gain, spread = best[-1] - best[len(best) // 2 - 1], best[-1] - min(returns)
    # A run that has never got a reward goes on, while one that was at its best from the first ends.
    return len(best) >= LEAST_EVALUATIONS and gain <= LEAST_GAIN * spread and any(returns)


def early_end(history: History, condition: str, highest: float | None) -> int | None:
    """Returns the budget at which the run ends early, if it has stopped improving.

    That is one frame after the evaluation that showed it, so the last evaluation has its own rows.
    """
    returns: list[float] = []
    for frames, episodes in returns_by_condition(history["eval"]).get(condition, {}).items():
        returns.append(fmean(episodes))
        if has_stopped_improving(returns, highest):
            return frames + 1
    return None
