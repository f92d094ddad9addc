"""Ranks the rows of a block over its tasks."""

from typing import NamedTuple

import numpy as np

from unswayed.analysis.published import known_range
from unswayed.analysis.statistics import Estimate, iqm, probability_of_improvement
from unswayed.analysis.study import Block, Study


class Scale(NamedTuple):
    """The returns that count as 0 and as 1."""

    low: float
    high: float
    source: str


class Rank(NamedTuple):
    row: str
    runs: int
    iqm: Estimate
    improvement: Estimate | None
    """The probability of beating the baseline, or None for the baseline itself."""


class Ranking(NamedTuple):
    block: Block
    tasks: list[str]
    baseline: str
    ranks: list[Rank]
    """The best comes first. A row that lacks one of the tasks is left out."""


def scales_of(study: Study) -> dict[str, Scale]:
    returns: dict[str, list[float]] = {task: [] for task in study.tasks}
    for block, row, task in study.cells():
        returns[task] += block.finals(row, task).tolist()
    return {task: _scale(task, finals) for task, finals in returns.items()}


def rank(block: Block, scales: dict[str, Scale], baseline: str | None) -> Ranking:
    """Ranks the rows on the set of tasks that brings in the most scores.

    The baseline is by default the first row, which is the plain learner if there is one.
    """
    all_tasks = block.tasks
    has = {row: frozenset(t for t in all_tasks if (row, t) in block.cells) for row in block.rows}
    worth = {
        chosen: len(chosen) * sum(chosen <= own for own in has.values())
        for chosen in dict.fromkeys(has.values())
    }
    tasks = sorted(max(worth, key=worth.__getitem__))

    def normalised(row: str, task: str) -> np.ndarray:
        low, high, _ = scales[task]
        return (block.finals(row, task) - low) / (high - low or 1)

    scores = {row: [normalised(row, t) for t in tasks] for row in has if has[row] >= set(tasks)}
    baseline = baseline if baseline and baseline in scores else next(iter(scores))
    ranks = [
        Rank(
            row,
            sum(map(len, own)),
            iqm(own),
            None if row == baseline else probability_of_improvement(own, scores[baseline]),
        )
        for row, own in scores.items()
    ]
    return Ranking(block, tasks, baseline, sorted(ranks, key=lambda rank: -rank.iqm.value))


def _scale(task: str, finals: list[float]) -> Scale:
    found = min(finals), max(finals), "this report's lowest and highest"
    return Scale(*(known_range(task) or found))
