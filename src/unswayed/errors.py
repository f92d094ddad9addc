"""Errors that a user can act on. The command line prints them without a traceback."""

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
    """Imports a module that comes with one of our extras."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UnswayedError(f"{error}. To install it: {install_command(extra)}") from error


def install_command(extra: str) -> str:
    return f'in your clone of unswayed, run pip install ".[{extra}]"'


class SimulatorLost(UnswayedError):
    """The simulator stopped answering. What was learnt is sound, so a run saves before it ends."""
