"""Writes a run's history as CSV files and TensorBoard events.

The history lives in the checkpoint and the files are copies of it, so a restart can neither lose
nor double a row.
"""

import csv
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from unswayed.runs.files import replacing

Row = dict[str, Any]
History = dict[str, list[Row]]
"""Rows by table: `train` and `eval`."""

FIRST_COLUMNS = {
    "train": ("frames", "steps", "updates", "seconds", "episodes", "cut_episodes", "return"),
    "eval": ("frames", "steps", "updates", "condition", "episode", "return"),
}


def returns_by_condition(rows: Iterable[Row]) -> dict[str, dict[int, list[float]]]:
    """Evaluation returns by condition, then by frames."""
    grouped: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        grouped[row["condition"]][row["frames"]].append(row["return"])
    return grouped


def latest_returns(history: History) -> dict[str, list[float]]:
    """The returns of the last evaluation, by condition."""
    grouped = returns_by_condition(history["eval"])
    return {condition: by_frames[max(by_frames)] for condition, by_frames in grouped.items()}


class LogFiles:
    def __init__(self, folder: Path, history: History) -> None:
        self._folder, self._history = folder, history
        self._events = folder / "events.out.tfevents.unswayed"
        self._columns: dict[str, list[str]] = {}
        self._events.unlink(missing_ok=True)
        for table, rows in history.items():
            self._rewrite(table)
            self._write_events(table, rows)

    def added(self, table: str, rows: list[Row]) -> None:
        """Copies out the rows that were just added to the history."""
        if any(name not in self._columns[table] for row in rows for name in row):
            self._rewrite(table)
        else:
            with (self._folder / f"{table}.csv").open("a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self._columns[table]).writerows(rows)
        self._write_events(table, rows)

    def _rewrite(self, table: str) -> None:
        rows = self._history[table]
        names = (*FIRST_COLUMNS[table], *(name for row in rows for name in row))
        self._columns[table] = list(dict.fromkeys(names))
        with (
            replacing(self._folder / f"{table}.csv") as partial,
            partial.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = csv.DictWriter(file, self._columns[table])
            writer.writeheader()
            writer.writerows(rows)

    def _write_events(self, table: str, rows: list[Row]) -> None:
        if table == "eval":
            points = [
                (frames, {f"eval/{condition}": fmean(returns)})
                for condition, by_frames in returns_by_condition(rows).items()
                for frames, returns in by_frames.items()
            ]
        else:
            points = [
                (row["frames"], {n if "/" in n else f"train/{n}": v for n, v in row.items()})
                for row in rows
            ]
        with self._events.open("ab") as file:
            for frames, scalars in points:
                values = [Summary.Value(tag=tag, simple_value=v) for tag, v in scalars.items()]
                event = Event(wall_time=time.time(), step=frames, summary=Summary(value=values))
                RecordWriter(file).write(event.SerializeToString())
