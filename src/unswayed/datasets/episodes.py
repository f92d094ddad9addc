"""Reads and checks the numbers of each episode."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unswayed.datasets import keys
from unswayed.datasets.files import fault
from unswayed.datasets.metadata import INFO, MOST_STEPS, SPLIT_IT, Entry, Info
from unswayed.datasets.tables import numbers, open_table

MOST_READINGS = 65_536
"""A wider column is a depth map or a point cloud, and is left out."""
MOST_NUMBERS = 2**30
_OUTCOMES = keys.REWARD, keys.DONE, keys.SUCCESS, keys.TERMINATED, keys.TRUNCATED
_LEAVE_OUT = f"Correct it, or remove it from the features in {INFO}."
_REPAIR = "Correct it, or delete the episode."


@dataclass(frozen=True, eq=False)
class Episode:
    """Row i holds what was seen, the action taken on seeing it, and the reward that followed."""

    number: int
    length: int
    action: np.ndarray
    """int64 if the data set is `discrete`, and otherwise float32."""
    readings: dict[str, np.ndarray]
    reward: np.ndarray | None
    done: bool
    """`next.done` on its last row, which may mean that time ran out."""
    terminated: bool | None
    """None unless the data tells termination from truncation."""
    success: bool | None
    """Whether `next.success` holds on any row. None if there is no such column."""


class Rows(NamedTuple):
    """An episode, with what finds its frames."""

    episode: Episode
    first: int
    """Its first row in its table."""
    timestamps: np.ndarray


def read_episodes(folder: Path, info: Info, entries: list[Entry]) -> list[Rows]:
    """Returns the rows of each entry. Each table is read once, and without its images."""
    features = info.features
    if keys.ACTION not in features:
        cause = f"has no feature called action (it has {', '.join(features)})"
        raise fault(folder / INFO, None, cause, "Join the actions in one column of that name.")
    readings = [
        key
        for key, f in features.items()
        if key.startswith(keys.OBSERVATION) and f.is_numeric and 0 < prod(f.shape) <= MOST_READINGS
    ]
    shapes = {key: features[key].shape for key in [keys.ACTION, *readings]}
    if sum(map(prod, shapes.values())) * sum(entry.length for entry in entries) > MOST_NUMBERS:
        raise fault(folder, None, f"has more than {MOST_NUMBERS:,} numbers", SPLIT_IT)
    by_table: dict[Path, list[Entry]] = {}
    for entry in entries:
        by_table.setdefault(entry.table, []).append(entry)
    found = {
        rows.episode.number: rows
        for file, within in by_table.items()
        for rows in _split(_columns(file, within[0].number, info, shapes), within)
    }
    for entry in entries:
        _check_alike(found[entry.number].episode, found[entries[0].number].episode, entry.table)
    return [found[entry.number] for entry in entries]


def _columns(
    file: Path, episode: int, info: Info, shapes: dict[str, list[int]]
) -> dict[str, np.ndarray]:
    single = [keys.EPISODE, keys.TIMESTAMP, *(key for key in _OUTCOMES if key in info.features)]
    with open_table(file, episode) as opened:
        if opened.metadata.num_rows > MOST_STEPS:
            raise fault(file, episode, f"has more than {MOST_STEPS:,} rows", SPLIT_IT)
        present = opened.schema_arrow.names
        for key in [*single, *shapes, *info.cameras("image")]:
            if key not in present:
                raise fault(file, episode, f"has no column {key}", _fix(key))
        table = opened.read([*single, *shapes], use_threads=False)
    if not (count := table.num_rows):
        raise fault(file, episode, "has no rows")
    columns = {}
    for key in [*single, *shapes]:
        values = numbers(table[key])
        if values is None or not values.size or (key in single and values.size != count):
            holds = "one number" if key in single else "equally many numbers"
            raise fault(file, episode, f"does not have {holds} in each row of {key}", _fix(key))
        # The data's own shape counts, but a flat column takes the one that is declared.
        shape = shapes.get(key, [])
        fits = values.ndim <= 2 and values.size == count * prod(shape)
        columns[key] = values.reshape(count, *shape) if fits else values
    return columns


def _split(columns: dict[str, np.ndarray], entries: list[Entry]) -> Iterator[Rows]:
    of_row = columns.pop(keys.EPISODE)
    found, firsts, counts = np.unique(of_row, return_index=True, return_counts=True)
    places = dict(
        zip(found.tolist(), zip(firsts.tolist(), counts.tolist(), strict=True), strict=True)
    )
    for entry in entries:
        first, count = places.get(entry.number, (0, 0))
        rows = slice(first, first + count)
        if count != entry.length:
            cause = f"has {count:,} rows of it, and the metadata says {entry.length:,}"
            raise fault(entry.table, entry.number, cause)
        times = columns[keys.TIMESTAMP][rows]
        if (of_row[rows] != entry.number).any() or (times[1:] <= times[:-1]).any():
            cause = "does not have its rows together, with rising timestamps"
            raise fault(entry.table, entry.number, cause, _REPAIR)
        own = {key: _finite(key, column[rows], entry) for key, column in columns.items()}
        yield Rows(_episode(entry, own), first, times)


def _finite(key: str, values: np.ndarray, entry: Entry) -> np.ndarray:
    """Returns a copy in the type that an episode holds."""
    whole = key == keys.ACTION and values.dtype.kind != "f"
    with np.errstate(over="ignore"):
        values = values.astype(np.int64 if whole else np.float32)
    if not (finite := np.isfinite(values)).all():
        cause = f"has NaN, infinity or nothing in {key} at step {np.argwhere(~finite)[0, 0]}"
        raise fault(entry.table, entry.number, cause, _fix(key))
    return values


def _episode(entry: Entry, columns: dict[str, np.ndarray]) -> Episode:
    last = {key: bool(columns[key][-1]) for key in _OUTCOMES if key in columns}
    done, terminated = last.get(keys.DONE, False), last.get(keys.TERMINATED)
    if terminated is None and keys.DONE in last and keys.TRUNCATED in last:
        terminated = done and not last[keys.TRUNCATED]
    readings = {key: values for key, values in columns.items() if key.startswith(keys.OBSERVATION)}
    success = bool(columns[keys.SUCCESS].any()) if keys.SUCCESS in columns else None
    action, reward = columns[keys.ACTION], columns.get(keys.REWARD)
    return Episode(entry.number, entry.length, action, readings, reward, done, terminated, success)


def _check_alike(episode: Episode, first: Episode, file: Path) -> None:
    theirs = {keys.ACTION: first.action, **first.readings}
    for key, values in {keys.ACTION: episode.action, **episode.readings}.items():
        one, other = (f"{x.dtype} of shape {x.shape[1:]}" for x in (values, theirs[key]))
        if one != other:
            cause = f"has {one} in {key}, and episode {first.number} has {other}"
            raise fault(file, episode.number, cause, _fix(key))


def _fix(key: str) -> str:
    return _REPAIR if key in (keys.ACTION, keys.EPISODE, keys.TIMESTAMP) else _LEAVE_OUT
