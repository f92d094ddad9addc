"""Finds a user's own class by name. Only names that the caller gave may be passed here."""

import os
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from unswayed.errors import UnswayedError

PICKLES = (".zip", ".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".joblib")
"""The endings of files that can run any code as they load. We never open one."""
PRETRAINED = "timm:"
"""How the name of a pretrained encoder begins. It has a colon, but is no code of the user's."""

_given_directly: dict[str, type] = {}


def is_own(name: str) -> bool:
    return ":" in name and not name.startswith(PRETRAINED)


def short_name(name: str) -> str:
    """Returns a class's name without its module or file, and a built-in name as it is."""
    return name.rpartition(":")[2]


def name_of(given: Any) -> Any:
    """A class's name for the settings. `find_class` then knows it, wherever it was defined."""
    if not isinstance(given, type):
        return given
    name = f"{given.__module__}:{given.__qualname__}"
    _given_directly[name] = given
    return name


def find_class[T](name: str, base: type[T]) -> type[T]:
    """Takes `module:Class`, also from the current folder, or `path/to/file.py:Class`."""
    try:
        found = _given_directly.get(name) or import_named(name)
    except Exception as error:
        raise UnswayedError(f"cannot load {name}: {type(error).__name__}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UnswayedError(f"{name} must be a subclass of {base.__module__}.{base.__name__}")
    return found


def import_named(name: str) -> Any:
    """Returns what `module:NAME` or `path/to/file.py:NAME` stands for."""
    module, attribute = name.rsplit(":", 1)
    return attrgetter(attribute)(import_own(module))


def import_own(module: str) -> ModuleType:
    """Takes a module, also from the current folder, or `path/to/file.py`."""
    file = Path(module).expanduser().resolve(strict=True) if module.endswith(".py") else None
    folder = str(file.parent) if file else os.getcwd()
    if folder not in sys.path:
        sys.path.append(folder)  # Last, so that a stray file there hides no library.
    if file:
        module, taken = file.stem, import_module(file.stem)
        if Path(taken.__file__ or "").resolve() != file:
            raise ImportError(f"the name {module} is taken by {taken}. Rename your file.")
    return import_module(module)
