"""The tables of a report."""

import re
from collections import defaultdict
from collections.abc import Callable
from math import isnan

import numpy as np

from unswayed.analysis.labels import shown
from unswayed.analysis.marks import footnote, mark
from unswayed.analysis.published import published_beside
from unswayed.analysis.ranking import Ranking, Scale
from unswayed.analysis.records import Record, setups_of
from unswayed.analysis.setups import DISTILLED
from unswayed.analysis.statistics import Estimate, deviation
from unswayed.analysis.study import ADAPTED_MARK, Block, Study
from unswayed.analysis.tables import Cell, Table, cells

SPREAD = "Mean ± standard deviation over runs, and their number."
ADAPTED = " An adapted row goes on learning during each episode, so it is not zero-shot."
TEACHER = "its teacher"
TAUGHT = " A teacher is scored in the scenery of training, and its frames are not counted."
STOPPED = " A run that stops early may have used fewer frames, and keeps its best policy."
SEEN_BEFORE = ", seen before"
ABSENT = Cell("-")


def file_name(kind: str, block: Block) -> str:
    name = f"{kind}-{block.trained[:60]}-to-{block.tested[:60]}"
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")


def returns_table(block: Block) -> Table:
    tasks, published = block.tasks, published_beside(block)
    lines = [
        cells(
            f"frames, {kind}" if index else "frames",
            *(f"{frames[task]:,}" if task in frames else "-" for task in tasks),
        )
        for index, (kind, frames) in enumerate(block.budgets().items())
    ]
    for row, line in zip(block.rows, _summaries(block, block.finals, True), strict=True):
        taught = [block.teacher_returns(row, task) for task in tasks]
        lines.append(line)
        if any(map(len, taught)):
            texts = (_summary(x, _digits([x.mean()])) if len(x) else "-" for x in taught)
            lines.append(cells(TEACHER, *texts))
    theirs = {"frames": {p.task: f"{p.frames:,}" for p in published}} if published else {}
    for p in published:
        theirs.setdefault(p.method, {})[p.task] = _plus_minus(p.mean, p.deviation, 1)
    has_teacher = any(line[0].text == TEACHER for line in lines)
    if _fits_across(block, lines[1:]):
        lines = _with_published_lines(_across(block, lines), theirs)
    else:
        lines = [cells("method", *tasks), *lines] + [
            cells(f"{name} (published)", *(own.get(t, "-") for t in tasks), kind="published")
            for name, own in theirs.items()
        ]
    note = f"Return at the final checkpoint. {SPREAD} The highest measured mean is bold."
    note += ADAPTED if any(row.endswith(ADAPTED_MARK) for row in block.rows) else ""
    note += TAUGHT if has_teacher else ""
    runs = (score.run for cell in block.cells.values() for score in cell.values())
    note += STOPPED if any(run.setup.settings.stop_early for run in runs) else ""
    note = " ".join([note + _about_rows(block), *dict.fromkeys(p.source for p in published)])
    return Table(file_name("returns", block), block.title, note, lines)


def gaps_table(study: Study, block: Block) -> Table:
    lines = _summaries(block, lambda row, task: study.gaps(block, row, task), mark_best=False)
    note = (
        f"Each run's final return on {block.trained}, less that on {block.tested}. {SPREAD} "
        f"A run that learnt nothing has no gap either.{_about_rows(block)}"
    )
    lines = (
        _across(block, lines)
        if _fits_across(block, lines)
        else [cells("method", *block.tasks), *lines]
    )
    return Table(file_name("gaps", block), block.title, note, lines)


def ranking_table(ranking: Ranking) -> Table:
    block, tasks, baseline, ranks = ranking
    lines = [cells("method", "runs", "IQM", f"P(beats {baseline})")]
    lines += [cells(r.row, r.runs, _interval(r.iqm), _interval(r.improvement)) for r in ranks]
    note = (
        f"Normalised final returns on {', '.join(tasks)}, with 95% stratified bootstrap intervals."
    )
    counts = [{len(block.cells[rank.row, task]) for task in tasks} for rank in ranks]
    if any(1 in own for own in counts):
        note += " A row with just one run of some task has no interval."
    if any(len(own) > 1 for own in counts):
        note += " Some rows have more runs of one task than of another, and IQM weighs runs alike."
    ranked = {rank.row for rank in ranks}
    if unranked := [row for row in block.rows if row not in ranked]:
        note += f" Not ranked, for want of a task: {'; '.join(unranked)}."
    if unused := [task for task in block.tasks if task not in tasks]:
        note += f" Not counted, as too few rows have it: {', '.join(unused)}."
    return Table(file_name("ranking", block), block.title, note + _about_rows(block), lines)


def tasks_table(study: Study, scales: dict[str, Scale]) -> Table:
    groups: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
    for run in study.runs:
        setup = run.setup
        preset = ", ".join(filter(None, (setup.settings.preset, setup.kind)))
        preset += mark(run.used, setup.kind == DISTILLED)
        groups[setup.task, setup.trained_on, preset].append(run)
    header = ("task", "trained on", "preset", "changed in every run", "normalised from")
    lines = [cells(*header, "runs", "frames", "episodes")]
    for (task, trained, preset), runs in sorted(groups.items()):
        shared = set.intersection(*(set(setup.changes().items()) for setup in setups_of(runs)))
        low, high, source = scales[task]
        lines.append(
            cells(
                task,
                trained,
                preset,
                ", ".join(sorted(f"{key}={shown(value)}" for key, value in shared)) or "-",
                f"{low:.4g} to {high:.4g}, {source}",
                len(runs),
                f"{runs[0].setup.settings.frames:,}",
                ", ".join(map(str, sorted({run.setup.settings.eval_episodes for run in runs}))),
            )
        )
    note = "A run's score is its mean return over the episodes of its last evaluation."
    if sum(map(len, study.rows.values())) > len(study.runs):
        note += " Where a row's change is in a task's preset anyway, two rows share those runs."
    note += footnote(preset for *_, preset in groups)
    return Table("tasks", "Tasks and budgets", note, lines, text_columns=5)


def left_out_table(study: Study) -> Table:
    lines = [cells("run", "why"), *(cells(*item) for item in study.left_out.items())]
    return Table("left-out", "Runs left out", "They count in no table or figure.", lines, 2)


def _about_rows(block: Block) -> str:
    marked = (row for row, task in block.cells if block.seen_before(row, task))
    rows = "; ".join(dict.fromkeys(marked))
    seen = rows and f" These rows started from a run that had seen {block.tested} before: {rows}."
    return seen + footnote(block.rows)


def _summaries(
    block: Block, values_of: Callable[[str, str], np.ndarray], mark_best: bool
) -> list[list[Cell]]:
    """Returns a line for each row, with a cell for each task."""
    rows = block.rows
    lines = [cells(row) for row in rows]
    for task in block.tasks:
        values = {row: values_of(row, task) for row in rows if (row, task) in block.cells}
        means = [own.mean() for own in values.values()]
        best = max(means) if mark_best and len(means) > 1 else None
        for row, line in zip(rows, lines, strict=True):
            if (own := values.get(row)) is None:
                line.append(ABSENT)
            else:
                text = _summary(own, _digits(means))
                text += SEEN_BEFORE if block.seen_before(row, task) else ""
                line.append(Cell(text, "best" if own.mean() == best else ""))
    return lines


def _digits(means: list[float]) -> int:
    return 1 if max(map(abs, means)) >= 10 else 2


def _summary(values: np.ndarray, digits: int) -> str:
    return f"{_plus_minus(values.mean(), float(deviation(values)), digits)} ({len(values)})"


def _fits_across(block: Block, lines: list[list[Cell]]) -> bool:
    """Whether each of these lines can be a column, as each method is in the papers."""
    return sum(max(len(line[0].text), 16) for line in lines) <= 16 * max(6, len(block.tasks))


def _across(block: Block, lines: list[list[Cell]]) -> list[list[Cell]]:
    return [list(line) for line in zip(cells("task", *block.tasks), *lines, strict=True)]


def _with_published_lines(
    lines: list[list[Cell]], theirs: dict[str, dict[str, str]]
) -> list[list[Cell]]:
    """Adds the published line under each task's, and a column for each method that was not run."""
    head, *body = lines
    by_name = {name.lower(): texts for name, texts in theirs.items()}
    names = [cell.text.removesuffix(ADAPTED_MARK) for cell in head[1:]]
    added = [name for name in by_name if name not in names]
    made = [head + cells(*added)]
    for line in body:
        task = line[0].text
        made.append(line + [ABSENT] * len(added))
        if task in theirs.get("frames", ()):
            texts = (by_name.get(name, {}).get(task, "-") for name in names + added)
            made.append(cells("published", *texts, kind="published"))
    return made


def _plus_minus(mean: float, spread: float, digits: int) -> str:
    return f"{mean:.{digits}f}" + ("" if isnan(spread) else f" ± {spread:.{digits}f}")


def _interval(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    value, low, high = estimate
    return f"{value:.3f}" + ("" if isnan(low) else f" [{low:.3f}, {high:.3f}]")
