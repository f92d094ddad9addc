"""Errors that a user can act on. The command line prints them without a traceback."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class UnswayedError(Exception):
    """Bad input, or a run that cannot go on. The message names the cause."""


def unknown(what: str, name: str, known: Iterable[str]) -> UnswayedError:
    """The error for a misspelt name, with the nearest real ones."""
    known = list(known)
    if near := get_close_matches(name, known, n=3, cutoff=0.75):
        return UnswayedError(f"unknown {what} {name!r}. Did you mean {' or '.join(near)}?")
    return UnswayedError(f"unknown {what} {name!r}. Choose from: {', '.join(known)}.")


def need(module: str, extra: str) -> Any:
    """Imports a module that needs one of our extras, or says how to install that."""
    from unswayed.extras import install_command, unsuitable  # `unswayed --help` loads no library.

    if clashes := unsuitable(extra):
        raise UnswayedError(
            f"the {extra} extra needs {' and '.join(clashes)}. If another package needs what you "
            f"have, use a separate virtual environment. Otherwise run: {install_command(extra)}"
        )
    try:
        return import_module(module)
    except ImportError as error:
        raise UnswayedError(lacking(extra, error)) from error


def lacking(extra: str, error: Exception) -> str:
    """The message for an import that failed for want of an extra."""
    from unswayed.extras import install_command

    if extra == "carla" and sys.version_info >= (3, 13):
        return (
            "the carla extra is needed, and its client has no build past Python 3.12. Install "
            "unswayed[carla] under that Python. In a clone, set UV_PYTHON=3.12 for uv."
        )
    return f"the {extra} extra is needed ({error}). To install it, run: {install_command(extra)}"


class SimulatorLost(UnswayedError):
    """The simulator stopped answering. What was learnt is sound, so a run saves before it ends."""
