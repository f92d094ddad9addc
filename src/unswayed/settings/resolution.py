"""Combines defaults, a preset and named values into settings. It opens no env and no run."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from unswayed.errors import UnswayedError
from unswayed.settings.fields import FROM_STATE, RunSettings, Settings, fields_of, validate
from unswayed.settings.presets import preset_layers
from unswayed.settings.section import Only

Values = Mapping[str, Any]
"""Some settings, with groups as dicts."""


def resolve(named: Values, family: str, defaults: Values) -> Settings:
    """Applies an env family's `defaults`, then the preset, and then the `named` values."""
    given = validate(merge(defaults, named))
    chosen: dict[str, Any] = {"env": given.env} | _method_and_learner(given, named)
    facts = chosen | {"family": family, "encoder": given.encoder.kind, "teacher": "none"}
    facts["demos"] = "yes" if given.demos else "no"
    if given.teacher:
        reads_state = given.teacher == FROM_STATE or given.dagger.state
        chosen["dagger"] = {"state": reads_state}
        facts["teacher"] = "state" if reads_state else "pixels"
    return validate(merge(defaults, *preset_layers(given.preset, facts), named, chosen))


def _method_and_learner(given: Settings, named: Values) -> dict[str, Any]:
    usual: dict[str, str] = {}
    if given.teacher:
        usual = {"method": "none", "learner": "dagger"}
    elif given.preset == "teacher":
        usual = {"method": "none", "learner": "ppo" if given.learner == "ppo" else "state-sac"}
    elif given.demos:
        usual = {"method": "rad", "learner": "td3"}
    elif given.method in ("drac", "ucb-drac"):
        usual = {"learner": "ppo"}
    return given.model_dump(include={"method", "learner"}) | {
        name: value for name, value in usual.items() if name not in named
    }


def idle_settings(settings: Settings, read: Collection[str]) -> dict[str, str]:
    """By dotted name, each setting that has no effect on this run, and the reason.

    `read` names the settings that the families of the run's envs read.
    """
    idle: dict[str, str] = {}
    for name, field in fields_of(Settings):
        group = name.partition(".")[0]
        unmet = [m for m in field.metadata if isinstance(m, Only) and not m.holds(settings)]
        if group in idle:
            idle[name] = idle[group]
        elif group not in RunSettings.model_fields and group not in read:
            idle[name] = f"env {settings.env}"
        elif unmet:
            idle[name] = f"{unmet[0].setting} {unmet[0].value(settings)}"
    return idle


def merge(*layers: Values) -> dict[str, Any]:
    """Later layers override earlier ones, setting by setting."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = merged.get(key)
                value = merge(below if isinstance(below, Mapping) else {}, value)
            merged[key] = value
    return merged


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UnswayedError(f"cannot read settings file {path} as UTF-8 TOML: {error}") from None
