"""The figures of final scores, which have a labelled line for each row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from unswayed.analysis.comparisons import Comparison, file_name
from unswayed.analysis.figures import (
    COLOURS,
    LINE,
    ROUND,
    Picture,
    column_figure,
    legend,
    lines_of,
    picture,
    wrapped,
)
from unswayed.analysis.marks import footnote
from unswayed.analysis.notes import caveats, span
from unswayed.analysis.ranking import Ranking
from unswayed.analysis.statistics import Estimate
from unswayed.analysis.study import Block

LABELS = 1.3
"""The most inches that the labels of the lines may take."""
STEP = 0.045
"""The inches between the marks of two conditions on one line."""


def conditions_figures(comparison: Comparison) -> Iterator[Picture]:
    """Yields a figure for each task that has several rows, or one of a single row's tasks."""
    if len(comparison.labels) == 1 and len(comparison.rows) > 1 and comparison.has_one_scale:
        (row,) = comparison.labels
        yield _conditions_figure(comparison, {task: (row, task) for task in comparison.rows}, row)
    for task, rows in comparison.rows.items():
        if len(rows) > 1:
            own = comparison.of_task(task)
            lines = dict(zip(_with_budgets(rows, own.blocks), product(rows, [task]), strict=True))
            yield _conditions_figure(own, lines, task)


def _conditions_figure(
    comparison: Comparison, lines: dict[str, tuple[str, str]], subject: str
) -> Picture:
    """`lines` holds the row and the task of each label, and `subject` is what they all share."""
    measure, count = comparison.measure, len(comparison.blocks)
    figure, (axes,), height = _lined(list(lines), STEP * (count + 1), 1)
    handles, looks = [], zip(cycle(COLOURS), cycle("os^DvP*X"), strict=False)
    for place, (block, (colour, marker)) in enumerate(zip(comparison.blocks, looks, strict=False)):
        cells = (block.cells.get(key) for key in lines.values())
        estimates = [measure.estimate(cell) if cell else None for cell in cells]
        style: Any = {"color": colour, "marker": marker, "markersize": 3.6, "linestyle": ""}
        _draw(axes, estimates, (place - (count - 1) / 2) * STEP / height, style)
        handles.append(Line2D([], [], **style))
    axes.set_xlabel(wrapped(f"{measure.axis}, {subject}", 1.9))
    if measure.is_rate:
        axes.set_xlim(-3, 103)
    legend(figure, handles, comparison.headings)
    budgets = span(cell[0].run.frames for cell in comparison.all_cells)
    note = f"{measure.headline} after {budgets} frames."
    note += f" A bar shows {measure.spread}." * measure.has_spread(comparison.all_cells)
    note += caveats(comparison.blocks)
    return picture(figure, comparison.file_name(), comparison.title, note)


def ranking_figure(ranking: Ranking) -> Picture:
    block, tasks, baseline, ranks = ranking
    labels = _with_budgets([rank.row for rank in ranks], [block.of_tasks(tasks)])
    figure, (left, right), _ = _lined(labels, 0, 2)
    style = {"color": COLOURS[0], "marker": "o", "markersize": 4, "linestyle": ""}
    _draw(left, [rank.iqm for rank in ranks], 0, style)
    _draw(right, [rank.improvement for rank in ranks], 0, style)
    left.set_xlabel("normalised IQM")
    left.xaxis.set_major_locator(MaxNLocator(3, steps=ROUND))
    right.set(xlim=(-0.06, 1.06), xlabel=wrapped(f"P(beats {baseline})", 1))
    right.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    right.axvline(0.5, color="0.6", linewidth=0.6, linestyle="--")
    note = "Bars are 95% stratified bootstrap intervals." + footnote(labels)
    name = file_name("ranking", block.trained, "to", block.tested)
    return picture(figure, name, block.title, note)


def _with_budgets(rows: Sequence[str], blocks: Sequence[Block]) -> list[str]:
    """Returns the rows' labels. If their budgets differ, each is followed by its own."""
    budgets = defaultdict(set)
    for block in blocks:
        for (row, _), cell in block.cells.items():
            budgets[row].add(cell[0].run.frames)
    short = EngFormatter(sep="")
    texts = [" to ".join(map(short, sorted({min(budgets[r]), max(budgets[r])}))) for r in rows]
    differ = len(set(texts)) > 1
    return [row + f", {text}" * differ for row, text in zip(rows, texts, strict=True)]


def _lined(labels: Sequence[str], least: float, count: int) -> tuple[Figure, Any, float]:
    """Returns `count` panels with a line for each label, and a line's height of at `least` that."""
    labels = [wrapped(label, LABELS) for label in labels]
    height = max(least, LINE * max(map(lines_of, labels)) + 0.02)
    figure = column_figure(0.45 + height * len(labels))
    grid = figure.subplots(1, count, squeeze=False)[0]
    for axes in grid:
        for place in range(1, len(labels), 2):
            axes.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
        axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=ROUND))
        axes.grid(axis="x", color="0.85", linewidth=0.5)
    grid[0].set_yticks(range(len(labels)), labels)
    grid[0].tick_params("y", length=0)
    return figure, grid, height


def _draw(
    axes: Any, estimates: Sequence[Estimate | None], offset: float, style: dict[str, Any]
) -> None:
    drawn = [(place + offset, *own) for place, own in enumerate(estimates) if own]
    places, values, lows, highs = np.reshape(drawn, (-1, 4)).T
    axes.hlines(places, lows, highs, style["color"], linewidth=0.8)
    axes.plot(values, places, markeredgewidth=0, **style)
