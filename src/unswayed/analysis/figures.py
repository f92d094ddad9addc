"""What all figures share: their style, their width, their legends and their files."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

COLUMN = 3.3
"""The width of a paper's column, in inches. Figures are drawn for it, so none has to shrink."""
LETTER = 0.058
"""About how wide a letter is, in inches."""
LINE = 0.125
"""How high a line of text is, in inches."""
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#7a4fb5", "#8c564b", "#8a9a00", "#444444"),
)
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    **{f"{axis}tick.major.{key}": x for axis in "xy" for key, x in [("size", 2), ("pad", 2)]},
    "figure.labelsize": 7,
    "figure.constrained_layout.w_pad": 0.02,
    "figure.constrained_layout.h_pad": 0.02,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.92",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "unswayed",
}
ROUND = [1, 2, 2.5, 5, 10]


class Picture(NamedTuple):
    name: str
    """The name of its files."""
    title: str
    note: str
    svg: bytes
    pdf: bytes
    is_narrow: bool = False
    """Whether it is drawn for a column, so that a page enlarges it and sets others beside it."""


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
    is_narrow = figure.get_figwidth() <= COLUMN
    return Picture(name, title, note, svg.getvalue(), pdf.getvalue(), is_narrow)


def column_figure(height: float) -> Figure:
    return Figure((COLUMN, height), layout="constrained")


def panels(titles: Sequence[str], columns: int, aspect: float, **shared: Any) -> tuple[Figure, Any]:
    """Returns a grid with a panel for each title. `aspect` is a panel's height over its width."""
    columns = min(len(titles), columns)
    lines, width = -(-len(titles) // columns), COLUMN / columns
    titles = [wrapped(title, width - 0.1) for title in titles]
    figure = column_figure(lines * (aspect * width + LINE * max(map(lines_of, titles))))
    grid = list(figure.subplots(lines, columns, squeeze=False, **shared).flat)
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
    for place in range(len(titles), len(grid)):
        grid[place].remove()
        grid[place - columns].tick_params(labelbottom=True)
    return figure, grid[: len(titles)]


def legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Adds a legend at the top in as many columns as fit, and makes the figure that much higher."""
    labels = [wrapped(label, COLUMN - 0.4) for label in labels]
    widest = max(len(line) for label in labels for line in label.splitlines())
    lines = -(-len(labels) // max(1, int(COLUMN / (0.33 + LETTER * widest))))
    height = LINE * lines * max(map(lines_of, labels))
    figure.set_figheight(figure.get_figheight() + height + 0.1)
    # Matplotlib would drop a label that starts with an underscore, so the texts are set afterwards.
    columns = -(-len(labels) // lines)
    made = figure.legend(handles, ["x"] * len(labels), loc="outside upper center", ncols=columns)
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set_text(label)


def wrapped(text: str, inches: float) -> str:
    """Breaks a text into lines of about this width, between its words or the parts of a name."""
    most, lines = max(8, int(inches / LETTER)), [""]
    for part in re.findall(rf"[^ /:=_-]{{0,{most - 1}}}.", text):
        if len((lines[-1] + part).rstrip()) > most:
            lines.append("")
        lines[-1] += part
    return "\n".join(line.strip() for line in lines)


def lines_of(text: str) -> int:
    return text.count("\n") + 1
