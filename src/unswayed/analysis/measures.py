"""What a report says about the runs of a cell: their return, their success rate, or a gap."""

from collections.abc import Callable, Iterable, Sequence
from math import hypot, isnan
from typing import NamedTuple

import numpy as np

from unswayed.analysis.statistics import Estimate, deviation
from unswayed.analysis.study import Block, Score, Study, aligned
from unswayed.intervals import wilson

Scores = Sequence[Score]


class Band(NamedTuple):
    """An estimate at each of some frames."""

    frames: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Measure(NamedTuple):
    name: str
    """How the names of its files begin."""
    estimate: Callable[[Scores], Estimate]
    is_rate: bool = False
    """Whether it is in percent with a binomial interval, and not a mean with its deviation."""
    is_gap: bool = False

    @property
    def headline(self) -> str:
        """How a note on it begins."""
        return "Success rate" if self.is_rate else "Mean return"

    @property
    def axis(self) -> str:
        return "success rate (%)" if self.is_rate else "return"

    @property
    def spread(self) -> str:
        """What the two ends of an estimate are."""
        if not self.is_rate:
            return "the standard deviation over runs"
        return f"{'Newcombe' if self.is_gap else 'Wilson'}'s 95% interval over all runs' episodes"

    def has_spread(self, cells: Iterable[Scores]) -> bool:
        """Whether any of these estimates has two ends. The return of a single run has none."""
        return self.is_rate or any(len(cell) > 1 for cell in cells)

    def blocks(self, study: Study) -> list[Block]:
        """Returns the blocks that it applies to, with only the cells that have it."""
        blocks = (block for block in study.blocks if not (self.is_gap and block.seen))
        kept = (block.where(reports_success) if self.is_rate else block for block in blocks)
        return [block for block in kept if block.cells]

    def text(self, estimate: Estimate, digits: int) -> str:
        value, low, high = estimate
        if not self.is_rate:
            return plus_minus(value, high - value, digits)
        return f"{value:z.0f}{'' if self.is_gap else '%'} [{low:z.0f}, {high:z.0f}]"

    def of_teachers(self, cell: Scores) -> Estimate | None:
        """Returns the same for the teachers of these runs, in the scenery of training."""
        if self.is_gap:
            return None
        if self.is_rate:
            rates = [rate for score in cell if (rate := score.run.teacher_success)]
            episodes = sum(each.episodes for each in rates)
            return _rate(sum(r.rate * r.episodes for r in rates), episodes) if episodes else None
        returns = [x for score in cell if (x := score.run.teacher_return) is not None]
        return _mean(returns) if returns else None

    def band(self, cell: Scores) -> Band:
        """Returns the return or the success rate at each evaluation."""
        if not self.is_rate:
            return mean_band(*aligned(cell, lambda own: own.returns))
        frames, successes = aligned(cell, lambda own: own.successes)
        _, episodes = aligned(cell, lambda own: own.episodes)
        counts = zip(successes.sum(0), episodes.sum(0), strict=True)
        return Band(frames, *np.transpose([_rate(*pair) for pair in counts]))


def reports_success(cell: Scores) -> bool:
    """Some envs say nothing until they succeed, so a silent run beside these has only failed."""
    return any(score.evaluations.reports_success for score in cell)


def mean_band(frames: np.ndarray, values: np.ndarray) -> Band:
    mean, spread = values.mean(0), deviation(values)
    return Band(frames, mean, mean - spread, mean + spread)


def digits_for(cells: Iterable[Scores]) -> int:
    """Returns how many decimals give the largest of these mean returns three digits."""
    largest = max(abs(_return(cell).value) for cell in cells)
    return 0 if largest >= 100 else 1 if largest >= 10 else 2


def plus_minus(mean: float, spread: float, digits: int) -> str:
    return f"{mean:z.{digits}f}" + ("" if isnan(spread) else f" ± {spread:.{digits}f}")


def _mean(values: Sequence[float]) -> Estimate:
    mean, spread = float(np.mean(values)), float(deviation(np.array(values)))
    return Estimate(mean, mean - spread, mean + spread)


def _rate(successes: float, episodes: float) -> Estimate:
    counts = round(successes), round(episodes)  # Those of a curve are interpolated.
    return Estimate(*(100 * share for share in (counts[0] / counts[1], *wilson(*counts))))


def _return(cell: Scores) -> Estimate:
    return _mean([score.final for score in cell])


def _success(cell: Scores) -> Estimate:
    logs = [score.evaluations for score in cell]
    return _rate(sum(log.successes[-1] for log in logs), sum(log.episodes[-1] for log in logs))


def _gap(cell: Scores) -> Estimate:
    return _mean([score.in_training_scenery.final - score.final for score in cell])


def _success_gap(cell: Scores) -> Estimate:
    """Newcombe's interval for a difference of rates, which joins the Wilson interval of each."""
    seen, own = _success([score.in_training_scenery for score in cell]), _success(cell)
    gap = seen.value - own.value
    below = hypot(seen.value - seen.low, own.high - own.value)
    above = hypot(seen.high - seen.value, own.value - own.low)
    return Estimate(gap, gap - below, gap + above)


RETURN = Measure("returns", _return)
SUCCESS = Measure("success", _success, is_rate=True)
GAP = Measure("gaps", _gap, is_gap=True)
SUCCESS_GAP = Measure("success-gaps", _success_gap, is_rate=True, is_gap=True)
