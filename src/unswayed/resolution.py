"""Settings resolve as defaults, then preset, then file, then flags."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from unswayed.envs import scenery_of
from unswayed.envs.own.ids import is_built_in, is_object
from unswayed.envs.own.sources import Source
from unswayed.errors import UnswayedError
from unswayed.presets import preset_layers
from unswayed.settings import OFF_POLICY, Settings, flatten, validate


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
        out: The run's folder, which stands in for `start_from` once the run has begun.
        source: The env, if it is the user's. Its actions choose the default learner.
    """
    named = _merge(*layers)
    given = validate(named)
    if given.start_from:
        from unswayed.runs.origin import inherited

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
