"""Writes a run's history as CSV files and TensorBoard events.

The history lives in the checkpoint and the files are copies of it, so a restart can neither lose
nor double a row.
"""

import csv
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from unswayed.runs.files import replacing
from unswayed.runs.scores import Score, scores_by_condition

Row = dict[str, Any]
History = dict[str, list[Row]]
"""Rows by table: `train` and `eval`."""

FIRST_COLUMNS = {
    "train": ("frames", "steps", "updates", "seconds", "episodes", "cut_episodes", "return"),
    "eval": ("frames", "steps", "updates", "condition", "episode", "return"),
}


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
                (frames, _scalars(condition, score))
                for condition, by_frames in scores_by_condition(rows).items()
                for frames, score in by_frames.items()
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


def _scalars(condition: str, score: Score) -> dict[str, float]:
    rates = score.success.columns() if score.success else {}
    scalars = {f"eval_{name}/{condition}": value for name, value in rates.items()}
    return {f"eval/{condition}": score.mean_return} | scalars
