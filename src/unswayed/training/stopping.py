"""When a run with `stop_early` ends. That follows from its evaluations alone."""

from itertools import accumulate

from unswayed.envs.conditions import Conditions
from unswayed.runs.logs import History
from unswayed.runs.scores import scores_by_condition

LEAST_EVALUATIONS = 6
LEAST_GAIN = 0.02
"""Of the range of the returns so far. Less than this in the second half of a run ends it."""
NEARLY_PERFECT, GOOD = 0.965, 0.95
"""Of the highest possible return. One evaluation at the first ends a run, or two at the second."""


def has_stopped_improving(returns: list[float], highest: float | None) -> bool:
    """Takes the mean return of each evaluation so far, and the highest possible one if known."""
    best = list(accumulate(returns, max))
    good = [each for each in returns if highest and each >= GOOD * highest]
    if len(good) > 1 or (highest and best[-1] >= NEARLY_PERFECT * highest):
        return True
    # Hard tasks stall early on. So a run goes on while it has no reward, or under half of all.
    if len(best) < LEAST_EVALUATIONS or not any(returns) or (highest and best[-1] < highest / 2):
        return False
    return best[-1] - best[len(best) // 2 - 1] <= LEAST_GAIN * (best[-1] - min(returns))


def early_end(history: History, conditions: Conditions) -> int | None:
    """Returns the budget at which the run ends early, if it has stopped improving.

    That is one frame after the evaluation that showed it, so the last evaluation has its own rows.
    """
    judged, returns = conditions.validation, list[float]()
    highest = conditions.family_of(judged.env).best_return()
    for frames, score in scores_by_condition(history["eval"]).get(judged.name, {}).items():
        returns.append(score.mean_return)
        if has_stopped_improving(returns, highest):
            return frames + 1
    return None
