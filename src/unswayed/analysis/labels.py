"""Sorts runs into the rows of a table, and names each row by what sets it apart.

A row is a preset, a learner, a method, what training used, and some changes to that preset. Presets
differ between tasks, so it is the changes, and not the resolved settings, that mean the same on
every task.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from unswayed.analysis.condition_labels import telling_end
from unswayed.analysis.marks import mark
from unswayed.analysis.records import Record, setups_of
from unswayed.analysis.setups import DISTILLED, Setup
from unswayed.settings.fields import Settings
from unswayed.settings.section import Only

Changes = frozenset[tuple[str, Any]]


class Row(NamedTuple):
    preset: str
    learner: str
    method: str
    kind: str
    used: tuple[str, ...]
    changes: Changes


def label_runs(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Returns the runs of each row, by label.

    A change may be what one task's preset has anyway. That task's unchanged runs are then in both
    rows, so that both rows have every task.
    """
    setups = setups_of(records)
    telling = _telling(setups)
    changes = {s: frozenset(c for c in s.changes().items() if c[0] in telling) for s in setups}
    alike: dict[tuple[Row, str], list[Record]] = defaultdict(list)
    for record in records:
        setup, s = record.setup, record.setup.settings
        row = Row(s.preset, s.learner, s.method, setup.kind, record.used, changes[setup])
        alike[row, setup.task].append(record)
    members = {
        row: {
            (own, env)
            for (own, env), runs in alike.items()
            if own.changes <= row.changes
            and own[:-1] == row[:-1]
            and all(runs[0].setup.values.get(key) == value for key, value in row.changes)
        }
        for row in {row for row, _ in alike}
    }
    # Such runs need no row of their own, unless it is the plain method's.
    absorbed = {own for held in members.values() for own, _ in held if members[own] < held}
    rows = [row for row in members if not row.changes or row not in absorbed]
    labels = _labels(rows, setups)
    labelled: dict[str, list[Record]] = defaultdict(list)
    for row in sorted(rows, key=lambda r: (bool(r.used), r.method != "none", _natural(labels[r]))):
        labelled[labels[row]] += (run for member in members[row] for run in alike[member])
    return {label: sorted(runs, key=lambda run: run.name) for label, runs in labelled.items()}


def shown(value: Any, others: Iterable[str] = ()) -> str:
    """Returns a value as a label shows it. A path keeps the end that tells it from the others."""
    if isinstance(value, tuple):
        return "+".join(map(shown, value)) or "[]"
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    return telling_end(str(value), others)


def _telling(setups: Sequence[Setup]) -> set[str]:
    """Returns the settings in which two runs of one task, preset and kind differ."""
    # Only some runs have a given key of a free-form group, such as `options`.
    free = {name for name, field in Settings.model_fields.items() if field.default == {}}
    absent = {key: None for each in setups for key in each.values if key.partition(".")[0] in free}
    values: dict[tuple[str, ...], set[Any]] = defaultdict(set)
    for setup in setups:
        task = setup.task, setup.trained_on, setup.settings.preset, setup.kind
        for key, value in (absent | setup.values).items():
            values[key, *task].add(value)
    return {key for (key, *_), seen in values.items() if len(seen) > 1}


def _labels(rows: Sequence[Row], setups: Sequence[Setup]) -> dict[Row, str]:
    learners = _contested([each for each in setups if each.kind != DISTILLED], "learner")
    presets = _contested(setups, "preset")
    methods, paths = {row.method for row in rows}, defaultdict(set)
    for key, value in (change for row in rows for change in row.changes):
        if isinstance(value, str) and "/" in value:
            paths[key].add(value)
    paths["teacher"].add("teacher")  # Every student has such a folder, so its parent is shown too.

    def label(row: Row) -> str:
        method, is_student = shown(row.method, methods), row.kind == DISTILLED
        if row.method == "none":
            parts = [DISTILLED if is_student else row.learner]
        elif is_student:
            parts = [f"{DISTILLED} with {method}"]
        else:
            parts = [f"{method} on {row.learner}" if row.learner in learners else method]
        own_group = _group_of(row.method)
        parts += [row.preset] if row.preset in presets else []
        for key, value in sorted(row.changes, key=lambda change: change[0]):
            short = key.removeprefix(f"{own_group}.")
            short = key if short in Settings.model_fields else short
            parts.append(f"{short}={shown(value, paths[key])}")
        return ", ".join(parts) + mark(row.used, is_student)

    return {row: label(row) for row in rows}


def _group_of(method: str) -> str:
    """Returns the name of the group that holds a method's own settings."""
    for name, field in Settings.model_fields.items():
        marks = (mark for mark in field.metadata if isinstance(mark, Only))
        if any(mark.setting == "method" and method in mark.patterns for mark in marks):
            return name
    return "options"


def _contested(setups: Sequence[Setup], key: str) -> set[str]:
    """Returns the values of a setting that share a table with another, except for the default."""
    values: dict[str, set[str]] = defaultdict(set)
    for setup in setups:
        values[setup.trained_on].add(getattr(setup.settings, key))
    contested = {value for shared in values.values() if len(shared) > 1 for value in shared}
    return contested - {Settings.model_fields[key].default}


def _natural(label: str) -> list[Any]:
    """Returns a key that sorts n_step=3 before n_step=10."""
    parts = re.split(r"(?<==)(\d+(?:\.\d+)?(?:e-?\d+)?)", label)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
