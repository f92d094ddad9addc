"""Sorts runs into rows, each run into one, and labels the rows.

A row's label is the name of its runs, or their method if they have none. Where that would pool runs
of one task that differ, the label goes on to say how. It gives changes to the preset, and not
resolved settings, since presets differ between tasks.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from unswayed.analysis.condition_labels import telling_end
from unswayed.analysis.marks import ADAPTED_MARK, mark
from unswayed.analysis.records import Record, setups_of
from unswayed.analysis.setups import DISTILLED, Setup, free_keys
from unswayed.settings.fields import Settings
from unswayed.settings.section import Only

Changes = frozenset[tuple[str, Any]]


class Label(NamedTuple):
    name: str
    """The part that a user may change."""
    marks: str

    def __str__(self) -> str:
        return self.name + self.marks


class Recipe(NamedTuple):
    """How a row's runs were trained. A part is empty if their name says enough."""

    method: str
    learner: str
    preset: str
    marks: str
    changes: Changes


Rows = dict[Label, list[Record]]


def label_runs(records: Sequence[Record]) -> Rows:
    """Returns the runs of each row.

    Marked rows come last. Shorter budgets come first, and within each the learner with no method.
    """
    by_name: dict[str | None, list[Record]] = defaultdict(list)
    for run in records:
        by_name[run.setup.settings.name].append(run)
    rows: Rows = {}
    for name in sorted(by_name, key=lambda name: (name is None, name)):
        for label, runs in _rows(name, by_name[name]):
            # One run's name may be what another is labelled by default.
            while label in rows and not _alike(rows[label], runs):
                label = label._replace(name=f"{label.name} ({name or 'unnamed'})")
            rows.setdefault(label, []).extend(runs)

    budgets: dict[tuple[Any, ...], set[int]] = defaultdict(set)
    for run in records:
        budgets[run.setup.place, run.used].add(run.frames)

    def order(label: Label) -> tuple[Any, ...]:
        first = rows[label][0]
        shorter = min(sorted(budgets[r.setup.place, r.used]).index(r.frames) for r in rows[label])
        has_method = first.setup.settings.method != "none"
        return bool(first.used), shorter, has_method, _natural(label.name)

    return {label: rows[label] for label in sorted(rows, key=order)}


def method_of(setup: Setup, methods: Iterable[str] = ()) -> str:
    """Returns the method as a label gives it. One's own is told from the other `methods`."""
    s, is_student = setup.settings, setup.kind == DISTILLED
    if s.method == "none":
        return DISTILLED if is_student else s.learner
    return f"{DISTILLED} with " * is_student + shown(s.method, methods)


def shown(value: Any, others: Iterable[str] = ()) -> str:
    """Returns a value as a label shows it. A path keeps the end that tells it from the others."""
    if isinstance(value, tuple):
        return "+".join(map(shown, value)) or "[]"
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    return telling_end(str(value), others)


def _rows(name: str | None, runs: Sequence[Record]) -> Iterator[tuple[Label, list[Record]]]:
    """Yields the rows of the runs that have this name."""
    recipes = _recipes(setups_of(runs), is_named=name is not None)
    rows: dict[Recipe, list[Record]] = defaultdict(list)
    for run in runs:
        marks = mark(run.used, run.setup.kind == DISTILLED) + ADAPTED_MARK * run.adapted
        rows[recipes[run.setup]._replace(marks=marks)].append(run)
    _fill_gaps(rows)
    paths = defaultdict(set)
    for key, value in (change for recipe in rows for change in recipe.changes):
        if isinstance(value, str) and "/" in value:
            paths[key].add(value)
    paths["teacher"].add("teacher")  # Every student has such a folder, so its parent is shown too.
    for recipe, own in rows.items():
        parts = [name, " on ".join(filter(None, (recipe.method, recipe.learner))), recipe.preset]
        group = _group_of(own[0].setup.settings.method)
        for key, value in sorted(recipe.changes, key=lambda change: change[0]):
            short = key.removeprefix(f"{group}.")
            short = key if short in Settings.model_fields else short
            parts.append(f"{short}={shown(value, paths[key])}")
        for budget, alike in _by_budget(own).items():
            yield Label(", ".join(filter(None, (*parts, budget))), recipe.marks), alike


def _recipes(setups: Sequence[Setup], is_named: bool) -> dict[Setup, Recipe]:
    own_methods = {each.settings.method for each in setups}
    methods = {each: method_of(each, own_methods) for each in setups}
    # A plain learner's label names it already, and a student has no learner.
    learners = {each: each.settings.learner for each in setups if each.kind != DISTILLED}
    presets = {each: each.settings.preset for each in setups}
    said_learners = _contested(learners) - {Settings.model_fields["learner"].default}
    said_presets = _contested(presets) - {Settings.model_fields["preset"].default}
    says_method, telling = not is_named or _contested(methods), _telling(setups)

    def recipe(setup: Setup) -> Recipe:
        method, learner = methods[setup] if says_method else "", learners.get(setup, "")
        return Recipe(
            method,
            learner if learner in said_learners and learner != method else "",
            presets[setup] if presets[setup] in said_presets else "",
            "",
            frozenset(change for change in setup.changes().items() if change[0] in telling),
        )

    return {setup: recipe(setup) for setup in setups}


def _contested(values: Mapping[Setup, str]) -> set[str]:
    """Returns those of the values that share a task with another."""
    on_task: dict[tuple[str, str], set[str]] = defaultdict(set)
    for setup, value in values.items():
        on_task[setup.place].add(value)
    return {value for shared in on_task.values() if len(shared) > 1 for value in shared}


def _telling(setups: Sequence[Setup]) -> set[str]:
    """Returns the settings in which two runs of one task, preset and kind differ."""
    absent = free_keys(setups)
    values: dict[tuple[str, ...], set[Any]] = defaultdict(set)
    for setup in setups:
        for key, value in (absent | setup.values).items():
            values[key, *setup.place, setup.settings.preset, setup.kind].add(value)
    return {key for (key, *_), seen in values.items() if len(seen) > 1}


def _fill_gaps(rows: dict[Recipe, list[Record]]) -> None:
    """Dissolves each row whose runs can all supply a task that another row lacks.

    Take a sweep of n_step=1 and n_step=3 on two tasks, whose presets have one of these each. It
    must give those two rows, and not a third for the runs that changed nothing.
    """

    def fits(setup: Setup, own: Recipe, other: Recipe) -> bool:
        return (
            own[:-1] == other[:-1]
            and own.changes < other.changes
            and all(setup.values.get(key) == value for key, value in other.changes)
            and all(run.setup.place != setup.place for run in rows[other])
        )

    for own in (recipes := sorted(rows, key=lambda recipe: len(recipe.changes))):
        homes = {
            setup: next((each for each in recipes if fits(setup, own, each)), None)
            for setup in setups_of(rows[own])
        }
        if all(homes.values()):
            for run in rows.pop(own):
                rows[homes[run.setup] or own].append(run)


def _by_budget(runs: Sequence[Record]) -> dict[str, list[Record]]:
    """Splits a row that has several budgets on one task. A key is what its label then adds."""
    said = _contested({run.setup: str(run.frames) for run in runs})
    parts = defaultdict(list)
    for run in runs:
        parts[f"frames={run.frames}" if str(run.frames) in said else ""].append(run)
    return parts


def _alike(ours: Sequence[Record], theirs: Sequence[Record]) -> bool:
    """Whether two rows may be one: on each task that they share, they were trained in one way."""

    def ways(runs: Sequence[Record]) -> dict[tuple[str, str], tuple[Any, ...]]:
        found = {}
        for run in runs:
            setup, s = run.setup, run.setup.settings
            found[setup.place] = s.method, s.learner, s.preset, run.frames, setup.values
        return found

    known = ways(ours)
    return all(known.get(place, way) == way for place, way in ways(theirs).items())


def _group_of(method: str) -> str:
    """Returns the name of the group that holds a method's own settings."""
    for name, field in Settings.model_fields.items():
        marks = (mark for mark in field.metadata if isinstance(mark, Only))
        if any(mark.setting == "method" and method in mark.patterns for mark in marks):
            return name
    return "options"


def _natural(label: str) -> list[Any]:
    """Returns a key that sorts n_step=3 before n_step=10."""
    parts = re.split(r"(?<==)(\d+(?:\.\d+)?(?:e-?\d+)?)", label)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
