"""Tables, and their text as Markdown, LaTeX and CSV. A name stays text in each of them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any, NamedTuple

LATEX = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*`"},  # These would join the command before them.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
}
LATEX_PREAMBLE = r"""\documentclass{article}
\usepackage{booktabs}
\usepackage{graphicx}
\addtolength{\textwidth}{4cm}\addtolength{\hoffset}{-2cm}
\begin{document}
"""
MOST_LINES = 35
"""A longer table goes on in another float, since LaTeX lets a float run off its page."""
LONGEST_TEXT = 36
"""LaTeX wraps a column of text that has more letters than this in a cell."""
LONGEST_HEADING = 12
"""It breaks a longer heading over numbers in two, so that the table need not shrink for it."""


class Cell(NamedTuple):
    text: str
    kind: str = ""
    """`best` or `published`."""


ABSENT = Cell("-")


@dataclass(frozen=True)
class Table:
    name: str
    """The name of its files."""
    title: str
    note: str
    lines: Sequence[Sequence[Cell]]
    """The header comes first."""
    text_columns: int = 1
    """How many columns hold text. Those after them hold numbers."""
    breaks: Collection[int] = ()
    """The places of the lines that begin a group, and so have a rule above them."""

    def markdown(self) -> str:
        marks = {"best": "**", "published": "*"}
        lines = [
            [
                marks.get(kind, "").join(("", as_markdown(text), "")) if text else ""
                for text, kind in line
            ]
            for line in self.lines
        ]
        lines.insert(1, self._alignments("---", "--:"))
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"{body}\n{as_markdown(self.note)}\n"

    def latex(self) -> str:
        """Returns LaTeX that needs booktabs, and graphicx to shrink a table that is too wide."""
        made: list[str] = []
        for places in self._pages():
            caption = f"{self.title}, continued." if made else f"{self.title}. {self.note}"
            made += [
                r"\begin{table}[htbp]\centering\setlength{\tabcolsep}{4pt}",
                rf"\caption{{{as_latex(caption)}}}\smallskip",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{''.join(self._alignments('l', 'r'))}}}",
                *(r"\toprule", self._latex_line(0)),
            ]
            for place in places:
                made += [r"\midrule"] * (place == places[0] or place in self.breaks)
                made.append(self._latex_line(place))
            made += [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
        return "\n".join(made) + "\n"

    def _pages(self) -> Iterator[range]:
        """Yields the places of each float's lines. It ends with a group where it can."""
        start, height = 1, 0
        heights = [max(-(-len(cell.text) // LONGEST_TEXT) for cell in x) for x in self.lines]
        for place in range(1, len(self.lines)):
            height += heights[place]
            if height > MOST_LINES and place > start:
                end = max((each for each in self.breaks if start < each <= place), default=place)
                yield range(start, end)
                start, height = end, sum(heights[end : place + 1])
        yield range(start, len(self.lines))

    def _latex_line(self, place: int) -> str:
        marks, texts = {"best": r"\textbf{%s}", "published": r"\textit{%s}"}, []
        for column, (text, kind) in enumerate(self.lines[place]):
            written = as_latex(text)
            if column < self.text_columns:
                if len(text) > LONGEST_TEXT:
                    written = (
                        rf"\parbox[t]{{{LONGEST_TEXT // 2}em}}{{\raggedright {written}\strut}}"
                    )
            elif place:
                written = "--" if text == ABSENT.text else re.sub(r"-(?=\d)", "$-$", written)
            elif len(text) > LONGEST_HEADING and len(halves := _halves(text)) > 1:
                stacked = r"\\".join(map(as_latex, halves))
                written = rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{stacked}\end{{tabular}}"
            texts.append(marks.get(kind, "%s") % written)
        return " & ".join(texts) + r" \\"

    def _alignments(self, left: str, right: str) -> list[str]:
        return [left if i < self.text_columns else right for i in range(len(self.lines[0]))]


def _halves(text: str) -> list[str]:
    """Breaks a text at the space, slash or plus that is nearest its middle, if it has one."""
    places = [match.end() for match in re.finditer(r"(?<!,) |/(?=.)|.(?=\+)", text)]
    middle = min(places, key=lambda place: abs(2 * place - len(text)), default=0)
    return [text[:middle], text[middle:]] if middle else [text]


def cells(*texts: object, kind: str = "") -> list[Cell]:
    return [Cell(str(text), kind) for text in texts]


def as_markdown(text: str) -> str:
    # An underscore within a word is not a mark, so n_step stays easy to read.
    marks = r"[\\`*\[\]<>&|$~#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def as_latex(text: str) -> str:
    escaped = "".join(LATEX.get(mark, mark) for mark in " ".join(text.split()))
    return re.sub(r"-(?=-)", "-{}", escaped)


def as_csv(header: Sequence[str], lines: Iterable[Sequence[Any]]) -> str:
    def safe(value: Any) -> Any:
        if isinstance(value, float):
            return "" if isnan(value) else f"{value:.10g}"
        # A spreadsheet would take a name such as =A1 for a formula.
        return re.sub(r"^(?=[-+=@\s])", "'", value) if isinstance(value, str) else value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *(map(safe, x) for x in lines)])
    return text.getvalue()
