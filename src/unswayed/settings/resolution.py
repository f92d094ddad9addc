"""Settings resolve as defaults, then preset, then a begun run's own, then file, then flags."""

import json
import logging
import os
import tomllib
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from unswayed.envs import scenery_of
from unswayed.envs.own.ids import imports_code, is_built_in, is_object
from unswayed.envs.own.sources import Source
from unswayed.errors import UnswayedError
from unswayed.own_code import is_own
from unswayed.settings.fields import MAY_CHANGE, OFF_POLICY, Settings, flatten, validate
from unswayed.settings.presets import preset_layers

IDENTITY = {"env", "preset", "method", "seed"}
"""A command that differs from a run in one of these, even by default, means another run."""
NOT_KEPT = {*IDENTITY, "start_from", "trained_before", *(n.partition(".")[0] for n in MAY_CHANGE)}
FILLED_IN = {"weather", "test_background", "test_levels", "test_weather"}
"""Where these are None, a run saves the conditions that it took by default."""


def read_settings_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UnswayedError(f"cannot read settings file {path} as UTF-8 TOML: {error}") from None


def resolve(
    *layers: Mapping[str, Any], out: Path | None = None, source: Source | None = None
) -> Settings:
    """The preset that `layers` name, overridden by each of them in turn.

    Args:
        layers: Nested dicts of settings.
        out: The run's folder. If the run has begun, its own settings override the preset.
        source: The env, if it is the user's. Its actions choose the default learner.
    """

    def over(saved: Mapping[str, Any]) -> Settings:
        return resolve_as_new(saved, *layers, out=out, source=source)

    return resumed(over({}), out, over) if out else over({})


def resumed(new: Settings, out: Path, over: Callable[[Mapping[str, Any]], Settings]) -> Settings:
    """Lets the saved settings of the run in `out` fill in what a command does not name.

    So a change to a preset or a default never stops a run from resuming.

    Args:
        new: What the command means for a new run.
        out: The run's folder.
        over: Gives what the command means with some settings between it and its preset.
    """
    if not (saved := _saved_settings(out, new)):
        return new
    settings = over(saved)
    usual, own = (flatten(each.model_dump(mode="json")) for each in (new, settings))
    kept = [
        f"{name}={json.dumps(value)}"
        for name, value in own.items()
        if value != usual.get(name) and not (name in FILLED_IN and usual[name] is None)
    ]
    if kept:
        logging.getLogger("unswayed").warning(
            "The run in %s keeps these settings, where a new run would have others: %s",
            out,
            ", ".join(kept),
        )
    return settings


def resolve_as_new(
    *layers: Mapping[str, Any], out: Path | None = None, source: Source | None = None
) -> Settings:
    """As `resolve`, but `out` only stands in for `start_from`, which may be gone by now."""
    named = _merge(*layers)
    given = validate(named)
    if given.start_from:
        from unswayed.training.warm_start import inherited

        absolute = {"start_from": os.path.abspath(os.path.expanduser(given.start_from))}
        layers = (inherited(named, out), *layers, absolute)
        given = validate(named := _merge(*layers))
    on_procgen, own = scenery_of(given.env) == "levels", not is_built_in(given.env)
    method = "rair" if on_procgen and "method" not in named else given.method
    learner = given.learner
    if "learner" not in named:
        discrete = on_procgen or (own and (source.discrete if source else _is_discrete(given.env)))
        learner = "ppo" if discrete or method in ("drac", "ucb-drac") else learner
    facts = {"env": given.env, "method": method, "learner": learner}
    case = facts | {"scenery": scenery_of(given.env), "origin": "own" if own else "built-in"}
    return validate(_merge(*preset_layers(given.preset, case), *layers, facts))


def _saved_settings(out: Path, new: Settings) -> dict[str, Any]:
    """What the run in `out` keeps. Nothing, if there is no run or it is another than `new`."""
    try:
        # A setting that is newer than the run gets its default, which is how that run behaved.
        saved = validate(json.loads((out / "config.json").read_text("utf-8-sig"))["settings"])
    except (OSError, ValueError, KeyError, TypeError, UnswayedError):
        return {}  # The folder's own check says what is wrong with it.
    if saved.model_dump(include=IDENTITY) != new.model_dump(include=IDENTITY):
        return {}
    kept = saved.model_dump(exclude=NOT_KEPT)
    # A folder alone imports no code, so the command has to name these again.
    if is_own(saved.encoder.kind):
        del kept["encoder"]["kind"]
    if any(is_object(env) or imports_code(env) for env in saved.test_env):
        del kept["test_env"]
    return kept


@cache
def _is_discrete(env_id: str) -> bool:
    if is_object(env_id):
        return False
    with closing(Source(env_id)) as source:
        return source.discrete


def unused(s: Settings) -> list[str]:
    """Settings that were changed, though they belong to a learner that this run does not use."""
    facts = {name: getattr(s, name) for name in ("env", "method", "learner", "preset")}
    idle = {"sac", "td3", "ppo", *(OFF_POLICY if s.learner == "ppo" else ())} - {s.learner}
    ours, usual = (flatten(each.model_dump(include=idle)) for each in (s, resolve(facts)))
    return [name for name in ours if ours[name] != usual[name]]


def _merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = merged.get(key)
                value = _merge(below if isinstance(below, Mapping) else {}, value)
            merged[key] = value
    return merged
