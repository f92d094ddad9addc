"""Finds a saved run's footage and recordings again after its project has been moved or copied."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from unswayed.datasets.data_set import DataSet
from unswayed.envs.ids import OWN_ENV, is_object
from unswayed.errors import UnswayedError
from unswayed.runs.header import Config
from unswayed.scenery.backgrounds import BUILT_IN, Background
from unswayed.settings.fields import TEXTURES, Settings
from unswayed.settings.resolution import Values
from unswayed.settings.section import Role

FOOTAGE = sorted(Settings.names(Role.FOOTAGE))


def digests(settings: Settings) -> dict[str, str]:
    """Returns, by path, the digest of each piece of the settings' footage that is there."""
    found = {each.source: each.digest() for each in _footage(dict(settings))}
    return {path: digest for path, digest in found.items() if digest}


def data_digest(folder: str | os.PathLike[str]) -> str:
    return DataSet.open(Path(folder)).digest


def recorded_digests(settings: Settings, saved: Mapping[str, str]) -> dict[str, str]:
    """Returns the digest of a run's `data` or `demos`, and refuses one that is not as `saved`."""
    found = {}
    for name in ("data", "demos"):
        if (folder := getattr(settings, name)) and (name not in saved or os.path.exists(folder)):
            found[name] = data_digest(folder)
            if saved.get(name, found[name]) != found[name]:
                raise UnswayedError(
                    f"the recordings in {folder} have changed since this run began. Put them back, "
                    "or learn from the new ones in another --out."
                )
    return found


def as_here(config: Config, run: Path, named: Values | None = None) -> Settings:
    """Returns a saved run's settings, with each path as it is now that the run is at `run`.

    A path among the `named` settings takes the place of a saved one if it holds the same footage.
    """
    s, named = config.settings, named or {}
    offered = [background.source for background in _footage(named)]

    def found(text: str) -> str:
        if text == TEXTURES or (background := Background.parse(text)).source in BUILT_IN:
            return text
        path = _find(background.source, config.footage.get(background.source), run, offered)
        return str(replace(background, source=path))

    update: dict[str, Any] = {
        name: found(value) if isinstance(value, str) else tuple(map(found, value))
        for name in FOOTAGE
        if (value := getattr(s, name))
    }
    for name in ("start_from", "teacher"):
        if (saved := getattr(s, name)) and named.get(name):
            update[name] = _find(saved, None, run, [str(named[name])])
    for name in ("data", "demos"):
        if saved := getattr(s, name):
            named_now = [str(named[name])] if named.get(name) else []
            update[name] = _find(saved, config.footage.get(name), run, named_now, _any_data_digest)
    if s.env == OWN_ENV and is_object(named.get("env", "")):  # It is not known which env that was.
        update["env"] = named["env"]
    return s.model_copy(update=update)


def _any_data_digest(folder: str) -> str | None:
    with suppress(UnswayedError):
        return data_digest(folder)
    return None


def _footage(values: Values) -> list[Background]:
    given = [values.get(name) or () for name in FOOTAGE]
    texts = [str(t) for each in given for t in (each if isinstance(each, list | tuple) else [each])]
    parsed = [Background.parse(text) for text in texts if text != TEXTURES]
    return [background for background in parsed if background.source not in BUILT_IN]


def _find(
    saved: str,
    digest: str | None,
    run: Path,
    offered: list[str],
    digest_of: Callable[[str], str | None] = lambda path: Background(path).digest(),
) -> str:
    """With no digest, a path is replaced only if it is gone and another is offered."""
    if saved in offered:
        return saved
    parts, gone = Path(saved).parts, not os.path.exists(saved)
    above = Path(os.path.abspath(run)).parents
    moved = [str(folder.joinpath(*parts[cut:])) for cut in range(1, len(parts)) for folder in above]
    if digest is None:
        return next((path for path in offered if gone and path in moved), saved)
    alike = (path for path in [*offered, *(moved if gone else ())] if Path(path).name == parts[-1])
    return next((path for path in alike if digest_of(path) == digest), saved)
