"""What a check says."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from traceback import extract_tb
from typing import Literal

from unswayed.errors import UnswayedError

Level = Literal["ok", "note", "warning", "problem"]
"""A warning's run would go on, but perhaps slowly or in vain. Only a problem would stop it."""


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    found: str
    fix: str = ""


def guarded(check: str, level: Level, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Passes findings on. An error among them becomes the last one."""
    try:
        yield from findings
    except UnswayedError as error:
        yield Finding(check, level, str(error))
    except Exception as error:
        place = extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}"
        yield Finding(check, level, f"{type(error).__name__} in {where}: {error}")


def in_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
