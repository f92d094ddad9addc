"""Presets: TOML files of settings, whose `[for."PATTERN"]` tables apply to matching env ids."""

import tomllib
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import Any

from unswayed.errors import unknown

PRESETS = ("quick", "paper")


def preset_layers(name: str, env: str) -> list[dict[str, Any]]:
    """The preset's settings for `env`. Later layers override earlier ones."""
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    preset = tomllib.loads((files(__name__) / f"{name}.toml").read_text("utf-8"))
    by_env = preset.pop("for")
    return [preset, *(layer for pattern, layer in by_env.items() if fnmatchcase(env, pattern))]
