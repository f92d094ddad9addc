"""The figures that need only the runs' logs."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, product
from textwrap import fill
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from unswayed.analysis.curves import Curve
from unswayed.analysis.marks import footnote
from unswayed.analysis.ranking import Ranking
from unswayed.analysis.results import file_name
from unswayed.analysis.statistics import deviation
from unswayed.analysis.study import Block

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#7a4fb5", "#8c564b", "#8a9a00", "#444444"),
)
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.92",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "unswayed",
}
ROUND = [1, 2, 2.5, 5, 10]
TEACHER_LINE: Any = {"linestyle": (0, (1, 2)), "linewidth": 1}
Styles = dict[str, dict[str, Any]]


class Picture(NamedTuple):
    name: str
    """The name of its files."""
    title: str
    note: str
    svg: bytes
    pdf: bytes


@contextmanager
def drawing() -> Iterator[None]:
    """Applies our style over Matplotlib's defaults, so that a matplotlibrc changes no report."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        # A browser finds such letters in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def picture(figure: Figure, name: str, title: str, note: str) -> Picture:
    svg, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None}, dpi=150)
    figure.set_layout_engine("none")  # It has been laid out, which is most of the cost.
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None}, dpi=150)
    return Picture(name, title, note, svg.getvalue(), pdf.getvalue())


def panels(count: int, columns: int, size: tuple[float, float], below: float) -> tuple[Figure, Any]:
    """Returns a grid of `count` axes of this size in inches, with room below for a legend."""
    columns = min(count, columns)
    lines = -(-count // columns)
    figure = Figure((max(6, columns * size[0]), lines * size[1] + below), layout="constrained")
    return figure, [figure.add_subplot(lines, columns, index + 1) for index in range(count)]


def styles_of(rows: Iterable[str]) -> Styles:
    """Returns each row's colour, line and marker, which it has in every figure."""
    looks = cycle(product(zip(("-", "--", ":", "-."), "os^D", strict=True), COLOURS))
    return {
        row: {"color": colour, "linestyle": line, "marker": marker, "markersize": 3}
        for row, ((line, marker), colour) in zip(rows, looks, strict=False)
    }


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str], columns: int) -> None:
    # Matplotlib would drop a label that starts with an underscore, so the texts are set afterwards.
    made = figure.legend(handles, ["x"] * len(labels), loc="outside lower center", ncols=columns)
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set_text(label)


def curves_figure(block: Block, styles: Styles) -> Picture:
    tasks, rows = block.tasks, block.rows
    across = 3 if len(tasks) != 4 and len(tasks) < 10 else 4
    size = (3.3, 2.5) if len(tasks) > 2 else (4.6, 3.2)
    width = max(6, size[0] * min(across, len(tasks)))
    labels = [fill(row, 70) for row in rows]
    columns = max(1, int(width / (0.7 + 0.075 * min(70, max(map(len, rows))))))
    lines = -(-len(rows) // columns)
    height = 0.2 * lines * (1 + max(label.count("\n") for label in labels))
    figure, grid = panels(len(tasks), across, size, below=height + 0.1)
    has_teacher = False
    for index, (axes, task) in enumerate(zip(grid, tasks, strict=True)):
        for row in rows:
            if len(taught := block.teacher_returns(row, task)):
                axes.axhline(taught.mean(), color=styles[row]["color"], **TEACHER_LINE)
                has_teacher = True
        title = task
        curves = {row: block.curves(row, task) for row in rows if (row, task) in block.cells}
        if block.seen and _only_ends(curves):
            # Runs that were evaluated just once still have a curve in their training logs.
            logged = {row: own for row in curves if (own := block.training_curves(row, task))}
            if len(logged) == len(curves):
                curves, title = logged, f"{task}, in training episodes"
        _draw_curves(axes, curves, styles)
        axes.set(title=title, ylabel="" if index % across else "return")
    legend(figure, [Line2D([], [], **styles[row]) for row in rows], labels, -(-len(rows) // lines))
    note = "The mean over runs, in a band of one standard deviation over runs."
    note += " A thin dotted line is the teacher of the row with its colour." if has_teacher else ""
    note += footnote(rows)
    return picture(figure, file_name("curves", block), block.title, note)


def _only_ends(curves: dict[str, Curve]) -> bool:
    return all(len(frames) == 1 for frames, _ in curves.values())


def _draw_curves(axes: Any, curves: dict[str, Curve], styles: Styles) -> None:
    only_ends = _only_ends(curves)
    for place, (row, (frames, values)) in enumerate(curves.items()):
        mean, spread, style = values.mean(0), deviation(values), styles[row]
        if len(frames) == 1:
            axes.errorbar(place if only_ends else frames, mean, np.nan_to_num(spread), **style)
        else:
            axes.plot(frames, mean, linewidth=1.4, markevery=[-1], **style)
            axes.fill_between(
                frames, mean - spread, mean + spread, color=style["color"], alpha=0.13, linewidth=0
            )
    if only_ends:
        budgets = " or ".join(dict.fromkeys(f"{ends[0]:,.0f}" for ends, _ in curves.values()))
        axes.set(xlim=(-1, len(curves)), xticks=[], xlabel=f"after {budgets} frames")
    else:
        axes.set(xlim=(0, None), xlabel="frames")
        axes.xaxis.set(
            major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5, steps=ROUND)
        )
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=ROUND))
    axes.grid(axis="y")


def ranking_figure(ranking: Ranking, styles: Styles) -> Picture:
    ranks = ranking.ranks
    labels = [fill(rank.row, 50) for rank in ranks]
    height = 0.24 * (1 + max(label.count("\n") for label in labels))
    figure = Figure((9, 0.8 + height * len(ranks)), layout="constrained")
    left, right = figure.subplots(1, 2)
    for axes, estimates in (left, [r.iqm for r in ranks]), (right, [r.improvement for r in ranks]):
        drawn = [(place, *e) for place, e in enumerate(estimates) if e]
        places, values, lows, highs = np.reshape(drawn, (-1, 4)).T
        colours = [styles[ranks[int(place)].row]["color"] for place in places]
        axes.hlines(places, lows, highs, colours, linewidth=7, alpha=0.4)
        axes.scatter(values, places, 22, colours, zorder=3)
        axes.set(ylim=(len(ranks) - 0.5, -0.5), yticks=[], axisbelow=True)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=ROUND))
        axes.grid(axis="x")
    left.set_yticks(range(len(ranks)), labels)
    left.set_xlabel("IQM of normalised returns")
    right.set(xlim=(-0.03, 1.03), xlabel=fill(f"P(beats {ranking.baseline})", 45))
    right.axvline(0.5, color="0.6", linewidth=0.8, linestyle="--")
    note = "Bars are 95% stratified bootstrap intervals." + footnote(rank.row for rank in ranks)
    return picture(figure, file_name("ranking", ranking.block), ranking.block.title, note)
