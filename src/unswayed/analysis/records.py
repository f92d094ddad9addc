"""Finds run folders, and reads the finished runs among them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from unswayed.analysis.condition_labels import label_conditions
from unswayed.analysis.curves import Evaluations, read_evaluations
from unswayed.analysis.marks import used_by
from unswayed.analysis.setups import Setup
from unswayed.errors import UnswayedError
from unswayed.intervals import SuccessRate
from unswayed.runs.folder import RunFolder


@dataclass(frozen=True, eq=False)
class Record:
    """A run that counts."""

    name: str
    """Its path from the folder that all the runs share."""
    folder: RunFolder
    setup: Setup
    seed: int
    frames: int
    """Its budget, or the frame at which it was read."""
    evaluations: dict[str, Evaluations]
    """By condition as logged. That of training comes first."""
    adapted: bool
    seen_before: frozenset[str]
    """The test conditions, as logged, that a run it started from was trained on."""
    used: tuple[str, ...]
    """What its training had beyond pixels and reward."""
    teacher_return: float | None
    teacher_success: SuccessRate | None


def read_runs(given: Sequence[Path], at: int | None) -> tuple[list[Record], dict[str, str]]:
    """Returns the runs in and below these folders that count, and why each other one does not."""
    roots = [Path(os.path.abspath(path.expanduser())) for path in given]
    if not roots:
        raise UnswayedError("name at least one run folder, or a folder above some")
    found: dict[Path, Path] = {}
    for root in roots:
        if not root.is_dir():
            raise UnswayedError(f"{root} is not a folder. Name a run folder, or one above some.")
        if not (folders := list(_run_folders(root))):
            raise UnswayedError(f"there is no run in {root}: no folder has a run's config.json")
        for folder in folders:
            found.setdefault(folder.resolve(), folder)
    top = Path(os.path.commonpath(roots))
    records, left_out, setups = [], {}, dict[str, Setup]()
    for folder in sorted(found.values()):
        name = Path(os.path.relpath(folder, top)).as_posix() if folder != top else top.name
        try:
            records.append(_read(name, RunFolder(folder), at, setups))
        except UnswayedError as reason:
            left_out[name] = str(reason)
    if not records:
        reasons = "; ".join(f"{name}: {why}" for name, why in list(left_out.items())[:5])
        wanted = f"was evaluated at {at:,} frames" if at else "is finished and evaluated"
        raise UnswayedError(f"no run {wanted} ({reasons})")
    label_conditions(setups_of(records))
    return records, left_out


def setups_of(records: Sequence[Record]) -> list[Setup]:
    return list(dict.fromkeys(record.setup for record in records))


def _run_folders(root: Path) -> Iterator[Path]:
    """Yields the folders that hold a run, and those where a sweep expects one.

    The run of a student's own teacher is part of the student's, and is passed over.
    """
    visited = set()
    for place, below, files in os.walk(root, followlinks=True):
        run = RunFolder(folder := Path(place))
        if (real := folder.resolve()) in visited:
            below.clear()
            continue
        visited.add(real)
        below[:] = sorted(name for name in below if not name.startswith("."))
        if run.teacher.name in below and (config := run.config()) and config.settings.teacher:
            below.remove(run.teacher.name)
        if "sweep.json" in files:
            yield from (folder / name for name in _expected(folder / "sweep.json"))
        if run.eval_log.name in files or (run.config_file.name in files and run.config()):
            yield folder


def _expected(file: Path) -> list[str]:
    try:
        names = json.loads(file.read_text("utf-8-sig"))["runs"]
    except (ValueError, KeyError, TypeError):
        names = None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UnswayedError(f'{file} must hold {{"runs": [the names of run folders]}}')
    return names


def _read(name: str, folder: RunFolder, at: int | None, setups: dict[str, Setup]) -> Record:
    """Raises with the reason if the run does not count. `setups` is a cache, which it adds to."""
    if not (config := folder.config()):
        if folder.config_file.exists():
            raise UnswayedError("unreadable: config.json does not hold a run's settings")
        raise UnswayedError("it has no config.json" if folder.eval_log.exists() else "missing")
    if not config.settings.eval_episodes:
        raise UnswayedError("never evaluated, as eval_episodes is 0")
    key = repr((config.settings.model_dump(exclude={"seed"}), config.footage))
    try:
        setup = setups[key] = setups.get(key) or Setup(config)
    except UnswayedError as error:
        raise UnswayedError(f"unreadable: its settings are not a run's: {error}") from None
    status = folder.status(config)
    evaluations, adapted = read_evaluations(folder, setup, status, at)
    before = frozenset(c for c, seen in (status.exposure or {}).items() if seen == "seen before")
    used, taught = used_by(config.settings, status), status.teacher_return
    taught = taught if taught is not None and isfinite(taught) else None
    about = name, folder, setup, config.settings.seed, at or config.settings.frames
    return Record(*about, evaluations, adapted, before, used, taught, status.teacher_success)
