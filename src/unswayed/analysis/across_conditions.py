"""The table with a line for each task and row, and a column for each condition."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import isnan
from statistics import fmean
from typing import NamedTuple

from unswayed.analysis.comparisons import Comparison
from unswayed.analysis.measures import RETURN, digits_for
from unswayed.analysis.notes import SEEN_BEFORE, TAUGHT, caveats, counted, seen_before, span
from unswayed.analysis.published import Published, published_beside
from unswayed.analysis.study import Score
from unswayed.analysis.tables import ABSENT, Cell, Table, cells

COUNTS: dict[str, Callable[[list[Score]], list[int]]] = {
    "frames": lambda cell: [score.run.frames for score in cell],
    "runs": lambda cell: [len(cell)],
    "episodes": lambda cell: [score.episodes for score in cell],
}
"""Each has a column if the lines differ in it, and otherwise stands in the note."""
TEACHER, MEAN = "teacher", "mean"
ONE_RUN = " For a single run, the standard error over its episodes is in parentheses."
Column = str | int
"""A heading, or the place of a condition, whose name could be any heading."""


class _Line(NamedTuple):
    task: str
    row: str
    cells: dict[Column, Cell]
    values: dict[Column, float]
    """What the mean over tasks is taken of."""
    kind: str = ""


def conditions_table(comparison: Comparison, with_published: bool = True) -> Table:
    measure, tasks, labels = comparison.measure, comparison.rows, comparison.labels
    blocks = comparison.blocks if with_published and measure is RETURN else []
    published = [(place, p) for place, block in enumerate(blocks) for p in published_beside(block)]
    lines = [line for task in tasks for line in _task_lines(comparison, task, published)]
    counts = {name: {x.cells[name].text for x in lines if not x.kind} for name in COUNTS}
    shared = {name: min(texts) for name, texts in counts.items() if len(texts) == 1}
    if any(line.kind for line in lines):
        shared.pop("frames", None)
    lines += _means(comparison, lines)
    columns: list[Column] = [name for name in COUNTS if name not in shared]
    columns += range(len(comparison.blocks))
    columns += dict.fromkeys(c for x in lines for c in x.cells if c not in (*columns, *COUNTS))
    names = ["task"] * (len(tasks) > 1) + ["method"] * (len(labels) > 1 or len(tasks) == 1)
    head = cells(*names, *(c if isinstance(c, str) else comparison.headings[c] for c in columns))
    body: list[list[Cell]] = []
    breaks = []
    for before, line in zip([None, *lines], lines, strict=False):
        is_first = not before or before.task != line.task
        if before and is_first and (len(labels) > 1 or line.task == MEAN):
            breaks.append(len(body) + 1)
        called = {"task": line.task * is_first, "method": line.row}
        body.append(cells(*map(called.get, names), kind=line.kind))
        body[-1] += [line.cells.get(column, Cell(ABSENT.text, line.kind)) for column in columns]
    note = _note(comparison, shared, lines) + caveats(comparison.blocks)
    note = " ".join([note, *dict.fromkeys(p.source for _, p in published)])
    name, title = comparison.file_name(), comparison.title
    return Table(name, title, note, [head, *body], len(names), breaks)


def _task_lines(
    comparison: Comparison, task: str, published: Sequence[tuple[int, Published]]
) -> list[_Line]:
    measure, rows = comparison.measure, comparison.rows[task]
    scores = {
        row: {place: cell for place, cell in enumerate(comparison.cells(row, task)) if cell}
        for row in rows
    }
    estimates = {(r, c): measure.estimate(cell) for r in rows for c, cell in scores[r].items()}
    digits, lines = digits_for(cell for own in scores.values() for cell in own.values()), []
    for row in rows:
        line = _Line(task, row, {}, {})
        for name, count in COUNTS.items():
            line.cells[name] = Cell(span(n for cell in scores[row].values() for n in count(cell)))
        for place, cell in scores[row].items():
            own = estimates[row, place]
            text = measure.text(own, digits)
            text += _standard_error(cell, digits) if measure is RETURN else ""
            rivals = [each.value for (_, column), each in estimates.items() if column == place]
            is_best = not measure.is_gap and len(rivals) > 1 and own.value == max(rivals)
            line.cells[place] = Cell(text + SEEN_BEFORE * seen_before(cell), "best" * is_best)
            line.values[place] = own.value
        if taught := measure.of_teachers(max(scores[row].values(), key=len)):
            line.cells[TEACHER] = Cell(measure.text(taught, digits))
            line.values[TEACHER] = taught.value
        lines.append(line)
    own_published = [(place, p) for place, p in published if p.task == task]
    return lines + _published(comparison, lines[0], own_published)


def _standard_error(cell: Sequence[Score], digits: int = 0) -> str:
    """Returns what follows the return of a single run, which has no deviation over runs."""
    error = cell[0].evaluations.standard_error
    return "" if len(cell) > 1 or isnan(error) else f" ({error:.{digits}f})"


def _published(
    comparison: Comparison, first: _Line, published: Sequence[tuple[int, Published]]
) -> list[_Line]:
    """Returns a line for each published method, or for the newest if there are several tasks.

    Where each task has one line, the figures are added to that `first` one instead.
    """
    several, lines = len(comparison.rows) > 1, dict[str, _Line]()
    for place, p in published:
        if several and p.method != published[-1][1].method:
            continue
        column: Column = place
        if several and len(comparison.labels) == 1:
            line, column = first, f"{p.method} on {p.tested} (published)"
        else:
            budget: dict[Column, Cell] = {"frames": Cell(f"{p.frames:,}", "published")}
            blank = _Line(p.task, f"{p.method} (published)", budget, {}, "published")
            line = lines.setdefault(p.method, blank)
        line.cells[column] = Cell(p.text, "published")
        line.values[column] = p.mean
    return list(lines.values())


def _means(comparison: Comparison, lines: Sequence[_Line]) -> list[_Line]:
    """Returns the mean over the tasks of each row that has them all, if they share a scale."""
    count = len(comparison.rows)
    if comparison.measure.is_rate or count < 3 or not comparison.has_one_scale:
        return []
    values: dict[tuple[str, str], dict[Column, list[float]]] = defaultdict(dict)
    for line in lines:
        for column, value in line.values.items():
            values[line.row, line.kind].setdefault(column, []).append(value)
    kinds = {c: cell.kind for x in lines for c, cell in x.cells.items() if isinstance(c, str)}
    digits = digits_for(comparison.all_cells)
    made = []
    for (row, kind), own in values.items():
        if means := {column: fmean(each) for column, each in own.items() if len(each) == count}:
            shown: dict[Column, Cell] = dict.fromkeys(COUNTS, Cell(""))
            for column, mean in means.items():
                shown[column] = Cell(f"{mean:z.{digits}f}", kind or kinds.get(str(column), ""))
            made.append(_Line(MEAN, row, shown, {}, kind))
    return made


def _note(comparison: Comparison, shared: dict[str, str], lines: Sequence[_Line]) -> str:
    measure, labels, scores = comparison.measure, comparison.labels, comparison.all_cells
    note = measure.headline
    note += f" of {labels[0]}" if len(labels) == 1 and len(comparison.rows) > 1 else ""
    note += f" after {shared['frames']} frames" if "frames" in shared else ""
    note += f" on {comparison.trained}, less that in each condition" * measure.is_gap
    note += ", in percentage points" * (measure.is_gap and measure.is_rate)
    note += f", with {measure.spread}." if measure.has_spread(scores) else "."
    if sizes := [counted(shared[n], n[:-1]) for n in ("runs", "episodes") if n in shared]:
        each = "run" if "runs" not in shared else "cell"
        note += f" Each {each} has {' of '.join(sizes)}."
    if measure is RETURN and any(map(_standard_error, scores)):
        note += ONE_RUN
    if any(cell.kind == "best" for line in lines for cell in line.cells.values()):
        note += " The best of each column" + " and task" * (len(comparison.rows) > 1) + " is bold."
    note += " A run that learnt nothing has no gap either." * measure.is_gap
    return note + TAUGHT * any(TEACHER in line.cells for line in lines)
