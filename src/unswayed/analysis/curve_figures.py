"""Learning curves."""

from collections.abc import Iterator
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from unswayed.analysis.comparisons import file_name
from unswayed.analysis.figures import COLOURS, ROUND, Picture, legend, panels, picture
from unswayed.analysis.marks import footnote
from unswayed.analysis.measures import RETURN, Band, Measure, mean_band
from unswayed.analysis.statistics import Estimate
from unswayed.analysis.study import Block, Study, training_curves

MOST_OVERLAID = 7
"""More curves than this cannot be told apart in one panel, so each gets its own."""
TEACHER_LINE: Any = {"linestyle": (0, (1, 2)), "linewidth": 0.8}
Bands = dict[str, Band]
"""By row."""


def curve_figures(study: Study, measure: Measure) -> Iterator[Picture]:
    """Yields each block's figure. A task that has too many curves for it gets one of its own."""
    found = [(block, _bands(block, measure)) for block in measure.blocks(study)]
    overlaid = {row for _, tasks in found for bands, _ in tasks.values() for row in bands}
    looks = cycle(product(zip(("-", "--", ":", "-."), "os^D", strict=True), COLOURS))
    styles = {
        row: {"color": colour, "linestyle": line, "marker": marker, "markersize": 2}
        for row, ((line, marker), colour) in zip(
            filter(overlaid.__contains__, study.rows), looks, strict=False
        )
    }
    kind = "curves" if measure is RETURN else f"{measure.name}-curves"
    for block, tasks in found:
        name = file_name(kind, block.trained, "to", block.tested)
        few = {task: own for task, own in tasks.items() if len(own[0]) <= MOST_OVERLAID}
        if few:
            figure = _overlaid(block, measure, {t: own for t, (own, _) in few.items()}, styles)
            yield picture(figure, name, block.title, _note(block, measure, few))
        for task in sorted(tasks.keys() - few.keys()):
            figure = _side_by_side(block, measure, task, tasks[task][0])
            note = _note(block, measure, {task: tasks[task]}) + " The other rows are in grey."
            yield picture(figure, file_name(name, task), f"{block.title}: {task}", note)


def _bands(block: Block, measure: Measure) -> dict[str, tuple[Bands, bool]]:
    """Returns the bands of each task that has a curve, and whether they are of training."""
    found = {}
    for task in block.tasks:
        cells = {row: cell for (row, own), cell in block.cells.items() if own == task}
        bands = {row: measure.band(cell) for row, cell in cells.items()}
        if curves := {row: band for row, band in bands.items() if len(band.frames) > 1}:
            # A row that was evaluated once is a point, for which a crowded figure has no room.
            found[task] = bands if len(bands) <= MOST_OVERLAID else curves, False
        elif block.seen and measure is RETURN:
            logged = {row: own for row, cell in cells.items() if (own := training_curves(cell))}
            if logged:
                found[task] = {row: mean_band(*own) for row, own in logged.items()}, True
    return found


def _overlaid(
    block: Block, measure: Measure, tasks: dict[str, Bands], styles: dict[str, Any]
) -> Figure:
    figure, grid = panels(list(tasks), 2 if len(tasks) < 7 else 3, 0.7 if len(tasks) == 1 else 0.9)
    for axes, (task, bands) in zip(grid, tasks.items(), strict=True):
        for row, band in bands.items():
            _draw(axes, band, styles[row], measure.of_teachers(block.cells[row, task]))
        _finish(axes, measure, ticks=5 if len(tasks) == 1 else 3)
    rows = [row for row in styles if any(row in bands for bands in tasks.values())]
    legend(figure, [Line2D([], [], linewidth=1, **styles[row]) for row in rows], rows)
    return _labelled(figure, measure)


def _side_by_side(block: Block, measure: Measure, task: str, bands: Bands) -> Figure:
    figure, grid = panels(list(bands), 3, 0.55, sharex=True, sharey=True)
    everyone = [np.column_stack([band.frames, band.value]) for band in bands.values()]
    for axes, (row, band) in zip(grid, bands.items(), strict=True):
        axes.add_collection(LineCollection(everyone, colors="0.8", linewidths=0.4, zorder=1))
        _draw(axes, band, {"color": COLOURS[0]}, measure.of_teachers(block.cells[row, task]))
    for axes in grid:
        _finish(axes, measure, ticks=3)
    return _labelled(figure, measure)


def _draw(axes: Any, band: Band, style: dict[str, Any], teacher: Estimate | None) -> None:
    frames, value, low, high = band
    axes.plot(frames, value, linewidth=1, markevery=[-1], **style)
    if len(frames) == 1:
        axes.vlines(frames, low, high, style["color"], linewidth=1)
    else:
        axes.fill_between(frames, low, high, color=style["color"], alpha=0.16, linewidth=0)
    if teacher:
        axes.axhline(teacher.value, color=style["color"], **TEACHER_LINE)


def _finish(axes: Any, measure: Measure, ticks: int) -> None:
    axes.set_xlim(left=0)
    if measure.is_rate:
        axes.set_ylim(-3, 103)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_major_locator(MaxNLocator(ticks, steps=ROUND))
    axes.yaxis.set_major_locator(MaxNLocator(ticks + 1, steps=ROUND))
    axes.grid(axis="y", linewidth=0.5)


def _labelled(figure: Figure, measure: Measure) -> Figure:
    figure.supxlabel("frames")
    figure.supylabel(measure.axis)
    return figure


def _note(block: Block, measure: Measure, tasks: dict[str, tuple[Bands, bool]]) -> str:
    drawn = [(row, task) for task, (bands, _) in tasks.items() for row in bands]
    note = f"{measure.headline} as training goes on."
    if measure.has_spread(block.cells[key] for key in drawn):
        note += f" A band shows {measure.spread}."
    if trained := [task for task, (_, of_training) in tasks.items() if of_training]:
        note += f" On {', '.join(trained)}, these are the returns of training episodes."
    if any(measure.of_teachers(block.cells[key]) for key in drawn):
        note += " A thin dotted line is the teacher of the row with its colour."
    if len(drawn) < len(block.of_tasks(tasks).cells):
        note += " Rows that have no curve are not drawn."
    return note + footnote(row for row, _ in drawn)
