"""Writes a data set in LeRobot's format 3.0, an episode at a time."""

import json
import os
import shutil
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

import numpy as np

from unswayed.datasets import keys
from unswayed.datasets.encoding import describe, join
from unswayed.datasets.metadata import INFO
from unswayed.datasets.statistics import Statistics
from unswayed.datasets.tables import arrow, table_of
from unswayed.datasets.takes import Take
from unswayed.errors import UnswayedError

CHUNK = 1000
PLACE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA, EPISODES = f"data/{PLACE}.parquet", f"meta/episodes/{PLACE}.parquet"
VIDEO = f"videos/{{video_key}}/{PLACE}.mp4"
FILE_STEPS, FILE_MEGABYTES, FILE_SECONDS = 20_000, 200, 60
"""Episodes wait to share a file until one of these is reached. Time bounds what a kill loses."""


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UnswayedError(f"{folder} exists already, and is no empty folder. Name a new one.")


class Writer:
    """The folder is a whole data set after each `save`, and closing saves what has been kept."""

    def __init__(self, folder: Path, fps: float, task: str) -> None:
        """`task` says in words what the episodes show."""
        arrow()
        check_unused(folder)
        self._rate = Fraction(fps).limit_denominator(1001)
        self.fps = int(self._rate) if self._rate.is_integer() else float(self._rate)
        self.folder, self._task, self._made = folder, task, not folder.exists()
        self._scratch = folder / ".unswayed-recording"
        self._scratch.mkdir(parents=True)  # It fails if another recording has just begun here.
        self._takes: set[Take] = set()
        self._waiting: list[tuple[Take, dict[str, np.ndarray]]] = []
        self._features: dict[str, dict[str, Any]] = {}
        self._statistics: dict[str, Statistics] = {}
        self._files, self._episodes, self._steps, self._bytes = 0, 0, 0, 0
        self._saved_at = time.monotonic()
        self.saved = 0
        """How many episodes the folder holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.save()
        finally:
            for take in self._takes:
                take.discard()
            shutil.rmtree(self._scratch, ignore_errors=True)
            if self._made:
                with suppress(OSError):  # It goes only if it is empty.
                    self.folder.rmdir()

    def begin(self) -> Take:
        """Begins an episode, which is then given to `keep` or `drop`. Several may be under way."""
        self._takes.add(take := Take(Path(mkdtemp(dir=self._scratch)), self._rate))
        return take

    def drop(self, take: Take) -> None:
        self._takes.remove(take)
        take.discard()

    def keep(self, take: Take, terminated: bool | None, success: bool | None) -> None:
        """Ends an episode. None stands for not known, and adds no column."""
        columns, last = take.finish(), (np.arange(take.length) == take.length - 1)[:, None]
        columns[keys.DONE] = last
        if terminated is not None:
            columns[keys.TERMINATED] = last & terminated
        if success is not None:
            columns[keys.SUCCESS] = last & success
        self._waiting.append((take, columns))
        self._bytes += sum(video.stat().st_size for video in take.videos.values())
        self._bytes += sum(values.nbytes for values in columns.values())
        if (
            sum(each.length for each, _ in self._waiting) >= FILE_STEPS
            or self._bytes >= FILE_MEGABYTES * 2**20
            or time.monotonic() - self._saved_at >= FILE_SECONDS
        ):
            self.save()

    def save(self) -> None:
        """Puts the episodes that wait into new files."""
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        if not waiting:
            return
        pa, place = arrow(), _place(self._files)
        staged = _Staged(Path(mkdtemp(dir=self._scratch)))
        if keys.SUCCESS not in self._features and any(keys.SUCCESS in c for _, c in waiting):
            self._add_success(staged)
        tables, listed, before = [], [], 0
        for take, columns in waiting:
            listed.append(self._count(take, columns, before))
            stored = [key for key, f in self._features.items() if f["dtype"] != "video"]
            tables.append(table_of({key: columns[key] for key in stored}))
            before += take.length
        for key in waiting[0][0].videos:
            parts = [take.videos[key] for take, _ in waiting]
            join(parts, staged.file(VIDEO.format(video_key=key, **place)), self._rate)
        with pa.parquet.ParquetWriter(staged.file(DATA.format(**place)), tables[0].schema) as file:
            for table in tables:
                file.write_table(table)
        if not self._files:
            pa.parquet.write_table(_tasks(self._task), staged.file("meta/tasks.parquet"))
        pa.parquet.write_table(pa.Table.from_pylist(listed), staged.file(EPISODES.format(**place)))
        statistics = {key: each.to_json() for key, each in self._statistics.items()}
        for name, content in ("meta/stats.json", statistics), (INFO, self._info()):
            staged.file(name).write_text(json.dumps(content, indent=4))
        staged.move_to(self.folder)
        self._files, self.saved, self._saved_at = self._files + 1, self._episodes, time.monotonic()
        for take, _ in waiting:
            self.drop(take)

    def _count(self, take: Take, columns: dict[str, np.ndarray], before: int) -> dict[str, Any]:
        """Numbers an episode that follows `before` frames in its videos, and returns its row."""
        steps, place = np.arange(take.length)[:, None], _place(self._files)
        if keys.SUCCESS in self._features:
            columns.setdefault(keys.SUCCESS, np.zeros_like(steps, bool))
        columns[keys.TIMESTAMP] = (steps / self.fps).astype(np.float32)
        columns |= {"frame_index": steps, keys.EPISODE: np.full_like(steps, self._episodes)}
        columns |= {"index": self._steps + steps, "task_index": np.zeros_like(steps)}
        row = {keys.EPISODE: self._episodes, "tasks": [self._task], "length": take.length}
        row |= {"dataset_from_index": self._steps, "dataset_to_index": self._steps + take.length}
        for prefix in "data", "meta/episodes", *(f"videos/{key}" for key in take.videos):
            row |= {f"{prefix}/{name}": index for name, index in place.items()}
        for key, values in columns.items():
            if key in take.videos:
                row[f"videos/{key}/from_timestamp"] = before / self.fps
                row[f"videos/{key}/to_timestamp"] = (before + take.length) / self.fps
                values = values.reshape(-1, 3, 1, 1) / 255
            self._features.setdefault(key, self._feature(values, take.sizes.get(key)))
            if values.dtype != bool:
                own = Statistics(values.shape[1:])
                for each in own, self._statistics.setdefault(key, Statistics(values.shape[1:])):
                    each.add(values, take.length)
                row |= {f"stats/{key}/{name}": value for name, value in own.to_json().items()}
        self._episodes, self._steps = self._episodes + 1, self._steps + take.length
        return row

    def _add_success(self, staged: "_Staged") -> None:
        """Some envs say nothing of success until it comes, so the episodes before had none."""
        pa = arrow()
        self._features[keys.SUCCESS] = self._feature(np.zeros((1, 1), bool), None)
        for number in range(self._files):
            name = DATA.format(**_place(number))
            table = pa.parquet.read_table(self.folder / name)
            failed = pa.array(np.zeros(len(table), bool))
            pa.parquet.write_table(table.append_column(keys.SUCCESS, failed), staged.file(name))

    def _feature(self, values: np.ndarray, size: tuple[int, ...] | None) -> dict[str, Any]:
        if size is None:
            return {"dtype": str(values.dtype), "shape": values.shape[1:], "names": None}
        form = {"dtype": "video", "shape": [*size, 3], "names": ["height", "width", "channels"]}
        return form | {"info": describe(size, self.fps)}

    def _info(self) -> dict[str, Any]:
        return {
            "codebase_version": "v3.0",
            "robot_type": None,
            "total_episodes": self._episodes,
            "total_frames": self._steps,
            "total_tasks": 1,
            "chunks_size": CHUNK,
            "data_files_size_in_mb": FILE_MEGABYTES,
            "video_files_size_in_mb": FILE_MEGABYTES,
            "fps": self.fps,
            "splits": {"train": f"0:{self._episodes}"},
            "data_path": DATA,
            "video_path": VIDEO,
            "features": self._features,
        }


class _Staged:
    """Files that enter the data set only once all are written, so a full disk spoils nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: list[str] = []

    def file(self, name: str) -> Path:
        self._names.append(name)
        return self._folder / str(len(self._names))

    def move_to(self, folder: Path) -> None:
        for number in range(1, len(self._names) + 1):
            with (self._folder / str(number)).open("rb+") as file:
                os.fsync(file.fileno())
        for number, name in enumerate(self._names, 1):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / str(number)).replace(folder / name)
        self._folder.rmdir()


def _place(file: int) -> dict[str, int]:
    return {"chunk_index": file // CHUNK, "file_index": file % CHUNK}


def _tasks(task: str) -> Any:
    """lerobot reads this table with pandas, and takes a task's words from its index."""
    columns = [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": dtype,
            "metadata": None,
        }
        for name, kind, dtype in [("task_index", "int64", "int64"), ("task", "unicode", "object")]
    ]
    about = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return arrow().table(
        {"task_index": [0], "task": [task]}, metadata={"pandas": json.dumps(about)}
    )
