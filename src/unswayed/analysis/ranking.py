"""Ranks the rows of a block over its tasks, and makes the table of that."""

from math import isnan
from typing import NamedTuple

import numpy as np

from unswayed.analysis.comparisons import file_name
from unswayed.analysis.measures import SUCCESS, reports_success
from unswayed.analysis.notes import caveats
from unswayed.analysis.published import known_range
from unswayed.analysis.statistics import Estimate, iqm, probability_of_improvement
from unswayed.analysis.study import Block, Study
from unswayed.analysis.tables import Table, cells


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
    success: Estimate | None
    """The success rate over all its episodes, or None if some task reports none."""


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
    envs = {run.setup.task: run.setup.settings.env for run in study.runs}
    return {task: _scale(envs[task], finals) for task, finals in returns.items()}


def rank(block: Block, scales: dict[str, Scale], baseline: str) -> Ranking:
    """Ranks the rows on the set of tasks that brings in the most scores.

    If the baseline is not among them, the first row takes its place.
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

    def success(row: str) -> Estimate | None:
        own = [block.cells[row, task] for task in tasks]
        pooled = [score for cell in own for score in cell]
        return SUCCESS.estimate(pooled) if all(map(reports_success, own)) else None

    scores = {row: [normalised(row, t) for t in tasks] for row in has if has[row] >= set(tasks)}
    baseline = baseline if baseline in scores else next(iter(scores))
    ranks = [
        Rank(
            row,
            sum(map(len, own)),
            iqm(own),
            None if row == baseline else probability_of_improvement(own, scores[baseline]),
            success(row),
        )
        for row, own in scores.items()
    ]
    return Ranking(block, tasks, baseline, sorted(ranks, key=lambda rank: -rank.iqm.value))


def ranking_table(ranking: Ranking) -> Table:
    block, tasks, baseline, ranks = ranking
    lines = [cells("method", "runs", "IQM", f"P(beats {baseline})")]
    lines += [cells(r.row, r.runs, _interval(r.iqm), _interval(r.improvement)) for r in ranks]
    note = f"Normalised returns on {', '.join(tasks)}, with 95% stratified bootstrap intervals."
    if any(rank.success for rank in ranks):
        rates = (SUCCESS.text(rank.success, 0) if rank.success else "-" for rank in ranks)
        for line, text in zip(lines, ("success rate", *rates), strict=True):
            line += cells(text)
        note += f" A success rate has {SUCCESS.spread}."
    ranked = [rank.row for rank in ranks]
    counts = [{len(block.cells[row, task]) for task in tasks} for row in ranked]
    if any(1 in own for own in counts):
        note += " A row with just one run of some task has no bootstrap interval."
    if any(len(own) > 1 for own in counts):
        note += " Some rows have more runs of one task than of another, and IQM weighs runs alike."
    if any(len({block.cells[row, task][0].run.frames for row in ranked}) > 1 for task in tasks):
        note += " The rows had different budgets, which the tables of returns give."
    if unranked := [row for row in block.rows if row not in ranked]:
        note += f" Not ranked, for want of a task: {'; '.join(unranked)}."
    if unused := [task for task in block.tasks if task not in tasks]:
        note += f" Not counted, as too few rows have it: {', '.join(unused)}."
    name = file_name("ranking", block.trained, "to", block.tested)
    return Table(name, block.title, note + caveats([block]), lines)


def _interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    value, low, high = estimate
    return f"{value:.3f}" + ("" if isnan(low) else f" [{low:.3f}, {high:.3f}]")


def _scale(env: str, finals: list[float]) -> Scale:
    found = min(finals), max(finals), "this report's lowest and highest"
    return Scale(*(known_range(env) or found))
