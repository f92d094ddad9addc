"""Finds run folders, and reads their settings and evaluations."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unswayed.analysis.defaults import recorded
from unswayed.errors import UnswayedError

COLUMNS = {"frames": float, "condition": str, "return": float, "adapted": float}
Curve = tuple[np.ndarray, np.ndarray]
"""Frames, and the returns at them."""


@dataclass(frozen=True, eq=False)
class Record:
    """A finished run."""

    name: str
    """Its path from the folder that all the runs share."""
    folder: Path
    settings: dict[str, Any]
    """By dotted name. What its config lacks has the default."""
    curves: dict[str, Curve]
    """By condition as logged: the mean return of each evaluation."""
    episodes: int
    adapted: bool


def read_runs(given: Sequence[Path]) -> tuple[list[Record], dict[str, str]]:
    """The finished runs in and below these folders, and by name why each other one is left out."""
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
    records, left_out = [], {}
    for folder in sorted(found.values()):
        name = Path(os.path.relpath(folder, top)).as_posix() if folder != top else top.name
        try:
            records.append(_read(name, folder))
        except UnswayedError as reason:
            left_out[name] = str(reason)
    if not records:
        reasons = "; ".join(f"{name}: {why}" for name, why in list(left_out.items())[:5])
        raise UnswayedError(f"no run is finished and evaluated ({reasons})")
    return records, left_out


def training_curve(record: Record) -> Curve | None:
    """The mean return of the episodes behind each row of train.csv, if it is there to read."""
    try:
        rows = pd.read_csv(record.folder / "train.csv", usecols=["frames", "return"], dtype=float)
    except (OSError, ValueError):
        return None
    rows = rows.dropna()
    return (rows["frames"].to_numpy(), rows["return"].to_numpy()) if len(rows) > 1 else None


def dotted(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flattens settings. Lists become tuples, so that every value can be a key."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= dotted(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = _frozen(value)
    return flat


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return json.dumps(value, sort_keys=True)
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _run_folders(root: Path) -> Iterator[Path]:
    """Those that hold a run, and those where a sweep expects one."""
    visited = set()
    for place, below, files in os.walk(root, followlinks=True):
        folder = Path(place)
        if (real := folder.resolve()) in visited:
            below.clear()
            continue
        visited.add(real)
        below[:] = sorted(name for name in below if not name.startswith("."))
        if "sweep.json" in files:
            yield from (folder / name for name in _expected(folder / "sweep.json"))
        if "eval.csv" in files or (
            "config.json" in files and b'"eval_episodes"' in (folder / "config.json").read_bytes()
        ):
            yield folder


def _expected(file: Path) -> list[str]:
    try:
        names = json.loads(file.read_text("utf-8-sig"))["runs"]
    except (ValueError, KeyError, TypeError):
        names = None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UnswayedError(f'{file} must hold {{"runs": [the names of run folders]}}')
    return names


def _read(name: str, folder: Path) -> Record:
    if not (folder / "config.json").exists():
        raise UnswayedError(
            "it has no config.json" if (folder / "eval.csv").exists() else "missing"
        )
    settings = _settings(folder / "config.json")
    if not settings["eval_episodes"]:
        raise UnswayedError("never evaluated, as eval_episodes is 0")
    rows, budget = _evaluations(folder / "eval.csv"), settings["frames"]
    if rows.empty:
        raise UnswayedError("unfinished: not evaluated yet")
    if (last := rows["frames"].max()) < budget:
        raise UnswayedError(f"unfinished: last evaluated at {last:,.0f} of {budget:,} frames")
    curves, counts = {}, set()
    for condition, own in rows.groupby("condition", sort=False):
        frames, which, episodes = np.unique(own["frames"], return_inverse=True, return_counts=True)
        curves[str(condition)] = frames, np.bincount(which, own["return"]) / episodes
        counts.add(int(episodes[-1]) if frames[-1] == last else 0)
    if len(counts) > 1:
        raise UnswayedError("unfinished: its last evaluation is cut short")
    adapted = "adapted" in rows and bool(rows["adapted"].any())
    return Record(name, folder, settings, curves, counts.pop(), adapted)


def _settings(file: Path) -> dict[str, Any]:
    try:
        given = dotted(json.loads(file.read_text("utf-8-sig"))["settings"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UnswayedError("unreadable: config.json does not hold a run's settings") from None
    defaults = dotted(recorded()["settings"])
    settings = defaults | given
    for key in ("env", "method", "learner", "preset", "background", "frames", "seed"):
        if type(settings[key]) is not type(defaults[key]):
            raise UnswayedError(f"unreadable: {key} in config.json is {settings[key]!r}")
    # Neither the machine's folders nor the seed of a starting point makes it another experiment.
    settings["env"] = re.sub(r"^/[^:(]*/(?=[^/:(]*/)", "", settings["env"])
    if isinstance(start := settings["start_from"], str):
        settings["start_from"] = re.sub(r"[-_/,]?seed[-_=]?\d+|/checkpoint.safetensors$", "", start)
    return settings


def _evaluations(file: Path) -> pd.DataFrame:
    if not file.exists():
        return pd.DataFrame()
    try:
        # A condition may be called None or NA, so only an empty cell is missing.
        rows = pd.read_csv(
            file, dtype=COLUMNS, keep_default_na=False, na_values=[""], index_col=False
        )
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error).strip()
        raise UnswayedError(
            f"unreadable: eval.csv is not CSV as a run writes it ({cause})"
        ) from None
    if not {"frames", "condition", "return"} <= set(rows):
        raise UnswayedError(
            "unreadable: eval.csv must start with comma-separated column names, "
            "among them frames, condition and return"
        )
    rows = rows.dropna(how="all")
    whole = np.isfinite(rows["frames"]) & np.isfinite(rows["return"]) & rows["condition"].notna()
    if not whole.all():
        raise UnswayedError(f"unreadable: row {whole.idxmin() + 1} of eval.csv lacks a value")
    return rows.assign(condition=rows["condition"].str.strip())
