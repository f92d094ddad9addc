"""Train agents from pixels that keep working when the scenery changes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unswayed.errors import UnswayedError

if TYPE_CHECKING:
    from unswayed.agent import Agent
    from unswayed.auditing.audit import audit
    from unswayed.auditing.wrapper import Corrupt
    from unswayed.envs.make import make
    from unswayed.recording.record import record
    from unswayed.training.callbacks import Callback

__all__ = ["Agent", "Callback", "Corrupt", "UnswayedError", "audit", "make", "record"]

# Imported on first use, so that `--help` does not wait for torch and `make` never loads it.
_HOMES = {
    "Agent": "unswayed.agent",
    "Callback": "unswayed.training.callbacks",
    "Corrupt": "unswayed.auditing.wrapper",
    "audit": "unswayed.auditing.audit",
    "make": "unswayed.envs.make",
    "record": "unswayed.recording.record",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unswayed' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
