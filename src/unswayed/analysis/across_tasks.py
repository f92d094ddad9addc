"""The table of one condition, with tasks along one side and rows along the other."""

from collections import defaultdict
from collections.abc import Iterator

from unswayed.analysis.comparisons import file_name
from unswayed.analysis.labels import method_of
from unswayed.analysis.measures import RETURN, Measure, digits_for
from unswayed.analysis.notes import SEEN_BEFORE, TAUGHT, caveats, counted, seen_before
from unswayed.analysis.published import published_beside
from unswayed.analysis.study import Block, Study, alike_tasks
from unswayed.analysis.tables import ABSENT, Cell, Table, cells

TEACHER = "its teacher"
Lines = list[list[Cell]]


def tasks_tables(study: Study, measure: Measure) -> Iterator[Table]:
    """Yields those that say more than the tables across conditions do."""
    for block in measure.blocks(study):
        rows = defaultdict(list)
        for row, task in block.cells:
            rows[task].append(row)
        for tasks in alike_tasks(rows):
            own, with_published = block.of_tasks(tasks), study.shows_published and measure is RETURN
            if len(tasks) > 1 and (len(own.rows) > 1 or (with_published and published_beside(own))):
                yield tasks_table(own, measure, with_published)


def tasks_table(block: Block, measure: Measure, with_published: bool) -> Table:
    tasks, published = block.tasks, published_beside(block) if with_published else []
    estimates = {key: measure.estimate(cell) for key, cell in block.cells.items()}
    values = {task: [e.value for (_, t), e in estimates.items() if t == task] for task in tasks}
    digits = {task: digits_for(block.of_tasks([task]).cells.values()) for task in tasks}
    counts = {len(cell) for cell in block.cells.values()}

    def score(row: str, task: str) -> Cell:
        if not (cell := block.cells.get((row, task))):
            return ABSENT
        text = measure.text(own := estimates[row, task], digits[task])
        text += f" (n={len(cell)})" * (len(counts) > 1) + SEEN_BEFORE * seen_before(cell)
        return Cell(text, "best" * (len(values[task]) > 1 and own.value == max(values[task])))

    def teacher(row: str, task: str) -> Cell:
        taught = measure.of_teachers(block.cells.get((row, task), []))
        return Cell(measure.text(taught, digits[task])) if taught else ABSENT

    lines, has_teacher = _budgets(block), False
    for row in block.rows:
        lines.append([Cell(row), *(score(row, task) for task in tasks)])
        if set(teachers := [teacher(row, t) for t in tasks]) != {ABSENT}:
            lines.append([Cell(TEACHER), *teachers])
            has_teacher = True
    theirs = {"frames": {p.task: f"{p.frames:,}" for p in published}} if published else {}
    for p in published:
        theirs.setdefault(p.method, {})[p.task] = p.text
    if sum(max(len(line[0].text), 12) for line in lines) <= 12 * max(9, len(tasks)):
        lines = _as_in_papers(block, lines, theirs)
    else:
        lines = [cells("method", *tasks), *lines] + [
            cells(f"{name} (published)", *(own.get(t, "-") for t in tasks), kind="published")
            for name, own in theirs.items()
        ]
    note = measure.headline
    note += f", with {measure.spread}." if measure.has_spread(block.cells.values()) else "."
    note += f" Each cell has {counted(min(counts) if len(counts) == 1 else 'n', 'run')}."
    note += " The best of each task is bold." * (len(block.rows) > 1) + TAUGHT * has_teacher
    note = " ".join([note + caveats([block]), *dict.fromkeys(p.source for p in published)])
    return Table(
        file_name(measure.name, block.trained, "to", block.tested), block.title, note, lines
    )


def _budgets(block: Block) -> Lines:
    """Returns a line of the frames that most rows had on each task, and one for each other row."""
    frames = {key: cell[0].run.frames for key, cell in block.cells.items()}
    tasks, usual = block.tasks, {}
    for task in tasks:
        own = [budget for (_, t), budget in frames.items() if t == task]
        usual[task] = max(own, key=own.count)
    lines = [cells("frames", *(f"{usual[task]:,}" for task in tasks))]
    for row in block.rows:
        if any(frames.get((row, task), usual[task]) != usual[task] for task in tasks):
            texts = (f"{frames[row, t]:,}" if (row, t) in frames else "-" for t in tasks)
            lines.append(cells(f"frames of {row}", *texts))
    return lines


def _as_in_papers(block: Block, lines: Lines, theirs: dict[str, dict[str, str]]) -> Lines:
    """Turns each line into a column, and adds the published figures.

    They stand under the row that ran their method, if just one did, and else in a column of their
    own.
    """
    head, *body = map(list, zip(cells("task", *block.tasks), *lines, strict=True))
    rows = defaultdict(set)
    for (row, _), cell in block.cells.items():
        if not cell[0].run.used:
            rows[method_of(cell[0].run.setup)].add(row)
    under, added = {"frames": theirs.get("frames", {})}, {}
    for name in list(theirs)[1:]:
        if len(ran := rows[name.lower()]) == 1:
            under[min(ran)] = theirs[name]
        else:
            added[name] = theirs[name]
    if len(under) == 1:  # No row has a figure under it, so each task needs only one line.
        return [head + cells(*theirs, kind="published")] + [
            line + cells(*(own.get(line[0].text, "-") for own in theirs.values()), kind="published")
            for line in body
        ]
    columns = [*(under.get(cell.text, {}) for cell in head[1:]), *added.values()]
    made = [head + cells(*added, kind="published")]
    for line in body:
        task = line[0].text
        made.append(line + [ABSENT] * len(added))
        if task in under["frames"]:
            made.append(cells("published", *(x.get(task, "-") for x in columns), kind="published"))
    return made
