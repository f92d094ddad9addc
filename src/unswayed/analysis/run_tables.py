"""The tables that say what the runs of a report are."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from unswayed.analysis.labels import method_of, shown
from unswayed.analysis.marks import footnote
from unswayed.analysis.notes import span
from unswayed.analysis.ranking import Scale
from unswayed.analysis.records import Record, setups_of
from unswayed.analysis.setups import DISTILLED, Setup, free_keys
from unswayed.analysis.study import Study
from unswayed.analysis.tables import Table, cells

Changes = set[tuple[str, Any]]
Group = tuple[tuple[str, str], str]
"""A `Setup`'s place and kind."""


def run_tables(study: Study, scales: dict[str, Scale]) -> list[Table]:
    groups: dict[Group, list[Record]] = defaultdict(list)
    for run in study.runs:
        groups[run.setup.place, run.setup.kind].append(run)
    shared = {group: _shared(setups_of(runs)) for group, runs in groups.items()}
    lines = [cells("task", "trained on", "shared changes", "normalised from", "runs", "budget")]
    for ((task, trained), kind), runs in sorted(groups.items()):
        low, high, source = scales[task]
        changes = _listed(shared[(task, trained), kind])
        about = task + f" ({kind})" * bool(kind), trained, changes
        budget = span(run.setup.settings.frames for run in runs)
        lines.append(cells(*about, f"{low:.4g} to {high:.4g}, {source}", len(runs), budget))
    when = f"its evaluation at {study.at:,} frames" if study.at else "its last evaluation"
    note = f"A run's score is the mean over the episodes of {when}. Budgets are in frames. "
    note += "A shared change to the preset holds for every run of the task that has that setting."
    tables = [Table("tasks", "Tasks and budgets", note, lines, 4), _rows_table(study, shared)]
    if study.left_out:
        lines = [cells("run", "why"), *(cells(*item) for item in study.left_out.items())]
        note = "They count in no table or figure."
        tables.append(Table("left-out", "Runs left out", note, lines, 2))
    return tables


def _shared(setups: Sequence[Setup]) -> Changes:
    changes = {change for setup in setups for change in setup.changes().items()}
    absent = free_keys(setups)
    values = [absent | setup.values for setup in setups]
    return {(key, x) for key, x in changes if all(own.get(key, x) == x for own in values)}


def _rows_table(study: Study, shared: dict[Group, Changes]) -> Table:
    """Says how each row was trained, which its name need not."""
    lines = [cells("row", "tasks", "method", "preset", "changes")]
    for row, runs in study.rows.items():
        tasks: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for setup in setups_of(sorted(runs, key=lambda run: run.setup.place)):
            s, own = setup.settings, setup.changes().items() - shared[setup.place, setup.kind]
            learner = f" on {s.learner}" * (s.method != "none" and setup.kind != DISTILLED)
            tasks[method_of(setup) + learner, s.preset, _listed(own)].add(setup.task)
        for way, names in tasks.items():
            is_all = len(names) == len(study.tasks) > 1
            lines.append(cells(row, "all" if is_all else ", ".join(sorted(names)), *way))
    note = "Changes are to the preset, beyond the task's shared changes."
    return Table("rows", "What each row is", note + footnote(study.rows), lines, 5)


def _listed(changes: Iterable[tuple[str, Any]]) -> str:
    return ", ".join(sorted(f"{key}={shown(value)}" for key, value in changes)) or "-"
