"""Presets: TOML files of settings, with cases for some envs, methods and learners."""

import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import Any

from unswayed.errors import unknown

PRESETS = ("quick", "paper", "best", "teacher")


def preset_layers(name: str, facts: Mapping[str, str]) -> list[dict[str, Any]]:
    """The preset's settings, then those of each case whose `when` and `unless` patterns allow.

    Later layers override earlier ones. A file's `include` names cases that come before its own.
    Its `extends` names a whole preset to start from, by the first pattern that the env matches.
    """
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    added = {"student": facts["learner"] == "dagger", "demonstrations": facts["demos"] == "yes"}
    names = [name, *(each for each, applies in added.items() if applies)]
    return [layer for each in names for layer in _layers(each, facts)]


def _layers(name: str, facts: Mapping[str, str]) -> list[dict[str, Any]]:
    preset = _read(name)
    bases = [b for env, b in preset.pop("extends", {}).items() if fnmatchcase(facts["env"], env)]
    below = _layers(bases[0], facts) if bases else []
    included = _read(preset.pop("include"))["case"] if "include" in preset else []
    cases = [*included, *preset.pop("case")]
    return [*below, preset, *(case for case in cases if _applies(case, facts))]


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text("utf-8"))


def _applies(case: dict[str, Any], facts: Mapping[str, str]) -> bool:
    when, unless = (
        [fnmatchcase(facts[name], pattern) for name, pattern in case.pop(key, {}).items()]
        for key in ("when", "unless")
    )
    return all(when) and not any(unless)
