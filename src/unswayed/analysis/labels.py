"""Sorts runs into the rows of a table, and names each row by what sets it apart.

A row is a preset, a learner, a method and some changes to that preset. Presets differ between
tasks, so it is the changes, and not the resolved settings, that mean the same on every task.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from unswayed.analysis.defaults import recorded
from unswayed.analysis.protocol import protocol_of, trained_on
from unswayed.analysis.records import Record, dotted
from unswayed.envs import scenery_of
from unswayed.envs.ids import is_built_in
from unswayed.settings.presets import PRESETS, preset_layers

NOT_OF_A_ROW = {
    *("env", "method", "learner", "preset", "seed", "background", "weather", "grey_footage"),
    *("device", "render_device", "threads", "checkpoint_seconds", "log_every", "carla"),
    *("eval_every", "eval_episodes", "trained_before"),
}

Changes = frozenset[tuple[str, Any]]


class Row(NamedTuple):
    preset: str
    learner: str
    method: str
    changes: Changes


def settings_of_row(record: Record) -> dict[str, Any]:
    """Those that could have changed what it learnt, apart from its task and its protocol."""
    s, groups = record.settings, recorded()["groups"]
    unread = set(groups.values()) - {groups.get(s["learner"]), groups.get(s["method"])}
    skipped = NOT_OF_A_ROW | unread | set(protocol_of(record))
    return {
        key: value
        for key, value in s.items()
        if key.partition(".")[0] not in skipped and not key.startswith("test_")
    }


def changes_of(record: Record) -> dict[str, Any]:
    s = record.settings
    preset = preset_settings(s["preset"], s["env"], s["method"], s["learner"])
    return {k: v for k, v in settings_of_row(record).items() if v != preset.get(k)}


@cache
def preset_settings(preset: str, env: str, method: str, learner: str) -> dict[str, Any]:
    facts = {"env": env, "method": method, "learner": learner, "scenery": scenery_of(env)}
    facts["origin"] = "built-in" if is_built_in(env) else "own"
    layers = [recorded()["settings"], *(preset_layers(preset, facts) if preset in PRESETS else ())]
    return {key: value for layer in layers for key, value in dotted(layer).items()}


def label_runs(records: Sequence[Record]) -> dict[str, list[Record]]:
    """The runs of each row, by label.

    A change may be what one task's preset has anyway. That task's unchanged runs are then in both
    rows, so that both rows have every task.
    """
    telling = _telling(records)
    alike: dict[tuple[Row, str], list[Record]] = defaultdict(list)
    for record in records:
        s = record.settings
        changes = frozenset(item for item in changes_of(record).items() if item[0] in telling)
        alike[Row(s["preset"], s["learner"], s["method"], changes), s["env"]].append(record)
    members = {
        row: {
            (own, env)
            for (own, env), runs in alike.items()
            if own.changes <= row.changes
            and own[:3] == row[:3]
            and all(runs[0].settings.get(key) == value for key, value in row.changes)
        }
        for row in {row for row, _ in alike}
    }
    # Such runs need no row of their own, unless it is the plain method's.
    absorbed = {own for held in members.values() for own, _ in held if members[own] < held}
    rows = [row for row in members if not row.changes or row not in absorbed]
    labels = _labels(rows, records)
    labelled: dict[str, list[Record]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.method != "none", _natural(labels[row]))):
        labelled[labels[row]] += (run for member in members[row] for run in alike[member])
    return {label: sorted(runs, key=lambda run: run.name) for label, runs in labelled.items()}


def shown(value: Any, others: Iterable[Any] = ()) -> str:
    """A value as TOML would have it. Of a path, just the end that tells it from the others."""
    if isinstance(value, tuple):
        return "+".join(map(shown, value)) or "[]"
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    parts = str(value).split("/")
    rivals = [str(other).split("/") for other in others if other != value]
    length = 1
    while length < len(parts) and any(rival[-length:] == parts[-length:] for rival in rivals):
        length += 1
    return "/".join(parts[-length:])


def _telling(records: Sequence[Record]) -> set[str]:
    """The settings in which two runs of one task and preset differ."""
    # Only some runs have a given key of a free-form group, such as `options`.
    free = {name for name, default in recorded()["settings"].items() if default == {}}
    absent = {k: None for run in records for k in run.settings if k.partition(".")[0] in free}
    values: dict[tuple[str, ...], set[Any]] = defaultdict(set)
    for run in records:
        task = run.settings["env"], trained_on(run), run.settings["preset"]
        for key, value in (absent | settings_of_row(run)).items():
            values[key, *task].add(value)
    return {key for (key, *_), seen in values.items() if len(seen) > 1}


def _labels(rows: Sequence[Row], records: Sequence[Record]) -> dict[Row, str]:
    learners, presets = _contested(records, "learner"), _contested(records, "preset")
    methods, paths = {row.method for row in rows}, defaultdict(set)
    for key, value in (change for row in rows for change in row.changes):
        if isinstance(value, str) and "/" in value:
            paths[key].add(value)

    def label(row: Row) -> str:
        name = shown(row.method, methods) + (
            f" on {row.learner}" if row.learner in learners else ""
        )
        own_group = recorded()["groups"].get(row.method, "options")
        parts = [row.learner if row.method == "none" else name]
        parts += [row.preset] if row.preset in presets else []
        for key, value in sorted(row.changes, key=lambda change: change[0]):
            short = key.removeprefix(f"{own_group}.")
            short = key if short in recorded()["settings"] else short
            parts.append(f"{short}={shown(value, paths[key])}")
        return ", ".join(parts)

    return {row: label(row) for row in rows}


def _contested(records: Sequence[Record], key: str) -> set[str]:
    """The values of this setting that share a table with another. The default goes unsaid."""
    values: dict[str, set[str]] = defaultdict(set)
    for run in records:
        values[trained_on(run)].add(run.settings[key])
    contested = {value for shared in values.values() if len(shared) > 1 for value in shared}
    return contested - {recorded()["settings"][key]}


def _natural(label: str) -> list[Any]:
    """Sorts n_step=3 before n_step=10."""
    parts = re.split(r"(?<==)(\d+(?:\.\d+)?(?:e-?\d+)?)", label)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
