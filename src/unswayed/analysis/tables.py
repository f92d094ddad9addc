"""Tables, and their text as Markdown, LaTeX and CSV. A name stays text in each of them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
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
\usepackage{graphicx}
\addtolength{\textwidth}{4cm}\addtolength{\hoffset}{-2cm}
\begin{document}
"""


class Cell(NamedTuple):
    text: str
    kind: str = ""
    """`best` or `published`."""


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
        """Returns LaTeX that needs graphicx, to shrink a table that is wider than the text."""
        marks = {"best": r"\textbf{%s}", "published": r"\textit{%s}"}
        head, *body = (
            " & ".join(marks.get(kind, "%s") % as_latex(text) for text, kind in line) + r" \\"
            for line in self.lines
        )
        lines = [
            r"\begin{table}[htbp]\centering",
            rf"\caption{{{as_latex(f'{self.title}. {self.note}')}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(self._alignments('l', 'r'))}}}",
            *(r"\hline", head, r"\hline", *body, r"\hline"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _alignments(self, left: str, right: str) -> list[str]:
        return [left if i < self.text_columns else right for i in range(len(self.lines[0]))]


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
