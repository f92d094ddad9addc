"""Reads a sweep file, and expands it to the settings of each run."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from unswayed.envs.conditions import read_by_envs
from unswayed.envs.own.naming import add_training_env
from unswayed.envs.own.sources import Sources
from unswayed.errors import UnswayedError, unknown
from unswayed.settings.fields import Settings, flatten, nested
from unswayed.settings.resolution import idle_settings, merge, read_settings_file
from unswayed.settings.section import Role
from unswayed.sweeps.names import run_name
from unswayed.training.configuration import configure

MOST_RUNS = 10_000
TABLES = ("settings", "axes", "variants", "slurm")
DEFAULTS = {"threads": 1}
"""Weights depend on the number of threads, so it is never left to the machine."""


@dataclass(frozen=True)
class Sweep:
    out: Path
    runs: dict[str, Settings]
    """By folder name."""
    slurm: dict[str, Any]
    twins: dict[str, str]
    """Runs that are left out, each with the run that differs only in settings of no effect."""


def read_sweep(path: Path, out: Path | None = None) -> Sweep:
    """`out` overrides the file's. Runs that have begun there keep their own settings."""
    file = read_settings_file(path)
    for key in file.keys() - {"out", *TABLES}:
        if key in Settings.model_fields:
            raise UnswayedError(f"{key} is a setting. Put it under [settings] or [axes].")
        raise unknown("part of a sweep file", key, ["out", *TABLES])
    fixed, axes, variants, slurm = (_table(file.get(name, {}), name) for name in TABLES)
    if not (fixed or axes or variants):
        raise UnswayedError(f"{path} names no runs. Give it [settings], [axes] or [variants.NAME].")
    usual = file.get("out", f"runs/{path.stem}")
    if not (isinstance(usual, str) and usual):
        raise UnswayedError(f"out must be a folder's name in quotes, got {usual!r}")
    out = out or Path(usual)
    runs: dict[str, Settings] = {}
    twins: dict[str, str] = {}
    first_with: dict[str, tuple[str, Settings]] = {}
    with closing(Sources()) as sources:
        for place, changes in _cells(axes, variants):
            name = run_name(place)
            label = {"name": place["variant"]} if variants else {}
            named = merge(DEFAULTS, label, nested(flatten(fixed)), nested(changes))
            folder = out.expanduser() / name
            try:
                if isinstance(named.get("env"), str):
                    add_training_env(named["env"], sources)
                settings = configure(named, sources, folder)
                is_new = named.get("start_from") or not folder.exists()
                new = settings if is_new else configure(named, sources)
            except UnswayedError as error:
                raise UnswayedError(f"{name}: {error}") from None
            if name in runs or name in twins:
                raise UnswayedError(f"{name} comes twice. Remove the repeated value from its axis.")
            new = new.model_copy(update=dict.fromkeys(Settings.names(Role.LABEL)))
            twin, its_settings = first_with.setdefault(_in_effect(new), (name, new))
            if twin != name and its_settings == new:
                raise UnswayedError(f"{twin} and {name} have the same settings. Remove one.")
            if twin == name or folder.exists():
                runs[name] = settings
            else:
                twins[name] = twin
    return Sweep(out, runs, slurm, twins)


def _in_effect(settings: Settings) -> str:
    """Returns a text that two runs share if they would do the same."""
    idle = idle_settings(settings, read_by_envs(settings))
    return repr([item for item in flatten(settings.model_dump()).items() if item[0] not in idle])


def _cells(
    axes: dict[str, Any], variants: dict[str, Any]
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each run's place in the grid and its own settings. One seed of each comes before the next."""
    grids = [_grid(name, variant, axes) for name, variant in variants.items()]
    grids = grids or [({}, {}, _axes(axes))]
    count = sum(math.prod(map(len, own_axes.values())) for *_, own_axes in grids)
    if count > MOST_RUNS:
        raise UnswayedError(
            f"the grid has {count:,} runs, and the most is {MOST_RUNS:,}. Split it."
        )
    cells = []
    for label, changes, own_axes in grids:
        for values in product(*own_axes.values()):
            point = dict(zip(own_axes, values, strict=True))
            turn = own_axes["seed"].index(point["seed"]) if "seed" in point else 0
            cells.append((turn, label | point, changes | point))
    return (cell[1:] for cell in sorted(cells, key=lambda cell: cell[0]))


def _grid(name: str, variant: Any, shared: dict[str, Any]) -> tuple[dict[str, Any], ...]:
    """A variant's label, its settings and all its axes."""
    variant = dict(_table(variant, f"variants.{name}"))
    own = _axes(_table(variant.pop("axes", {}), f"variants.{name}.axes"))
    changes, axes = flatten(variant), _axes(shared)
    if both := changes.keys() & (axes | own).keys():
        raise UnswayedError(f"variant {name} sets {min(both)}, which is also an axis. Keep one.")
    return {"variant": name}, changes, axes | own


def _axes(table: dict[str, Any]) -> dict[str, list[Any]]:
    axes = flatten(table)
    for key, values in axes.items():
        if not (isinstance(values, list) and values):
            raise UnswayedError(
                f"axis {key} must be a list of values, got {values!r}. "
                "A fixed value goes under [settings]."
            )
        if any(isinstance(value, dict) for value in values):
            raise UnswayedError(
                f"axis {key} holds tables. To vary settings together, use [variants.NAME]."
            )
    return axes


def _table(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UnswayedError(f"{name} must be a table, headed [{name}], got {value!r}")
    return value
