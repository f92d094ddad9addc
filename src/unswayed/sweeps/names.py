"""Names a run's folder after its own place in the grid, so that other runs cannot change it."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

LONGEST = 150
UNLABELLED = ("env", "variant", "method", "learner", "preset")
"""These come first, and their values speak for themselves."""


def run_name(place: Mapping[str, Any]) -> str:
    """`place` holds the run's value on each axis, and its `variant`."""
    parts = [_value(key, place[key]) for key in UNLABELLED if key in place]
    parts += [
        f"{_safe(key, '_')}={_value(key, place[key])}"
        for key in sorted(place.keys() - {*UNLABELLED, "seed"})
    ]
    if "seed" in place:
        parts.append(f"seed{place['seed']}")
    name = "_".join(parts) or "run"
    return name if len(name) <= LONGEST else f"{name[:LONGEST]}~{digest(name)}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _value(key: str, value: Any) -> str:
    if isinstance(value, list):
        return "+".join(_value(key, item) for item in value) or "~"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if key == "env" and text.islower():
        text = text.replace("/", "-", 1)
    return text if isinstance(value, int | float) else _safe(text)


def _safe(text: str, also: str = "") -> str:
    """The text itself if every file system keeps it apart from others, or else with its digest."""
    if re.fullmatch(rf"[a-z0-9]([a-z0-9.{also}-]*[a-z0-9])?", text):
        return text
    readable = re.sub(r"[^A-Za-z0-9]+", "-", text)[-40:].strip("-")
    return f"{readable or 'x'}~{digest(text)}"
