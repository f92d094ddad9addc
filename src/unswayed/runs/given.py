"""From the envs that a caller passes to their names in the settings."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from unswayed.envs.own.ids import OWN_ENV, EnvId, is_built_in, is_object, label_of
from unswayed.envs.own.sources import OwnEnv, Source, name_of_env
from unswayed.errors import UnswayedError
from unswayed.runs.conditions import Conditions

OtherEnvs = str | OwnEnv | Sequence[str | OwnEnv] | Mapping[str, OwnEnv]


def training_source(env: str | OwnEnv | None) -> tuple[dict[str, Any], Source | None]:
    """The settings that `env` implies, and what builds it if it is not ours."""
    if env is None:
        return {}, None
    if (levels := getattr(env, "unswayed_levels", "train")) != "train":
        raise UnswayedError(
            f"an agent trains on the train levels, and this env has the {levels} levels. "
            f"To score it there, use agent.evaluate(levels={levels!r})."
        )
    described = {"env": env} if isinstance(env, str) else getattr(env, "unswayed_settings", None)
    if not described:
        return {"env": OWN_ENV}, _source(env)
    name = described["env"]
    if is_object(name):
        raise UnswayedError(f"{name!r} stands for an env that was a Python object. Name the env.")
    return described, None if is_built_in(name) else Source(name)


def sources_of_tests(envs: OtherEnvs | None) -> dict[str, Source]:
    """By their names in the `test_env` setting."""
    if isinstance(envs, Mapping):
        return {f"{OWN_ENV}/{label_of(name)}": _source(env) for name, env in envs.items()}
    found: dict[str, Source] = {}
    for env in [] if envs is None else envs if isinstance(envs, list | tuple) else [envs]:
        source = _source(env)
        name = env if isinstance(env, str) else f"{OWN_ENV}/{label_of(source.name)}"
        if is_object(name) and (name in found or isinstance(env, str)):
            raise UnswayedError(f"test env {name} needs a name: pass test_env={{NAME: env, ...}}")
        found[name] = source
    return found


def as_test_env(env: str | OwnEnv, conditions: Conditions) -> str:
    """The name by which `conditions` opens it from now on. It may be training's own."""
    sources, trained_on = conditions.own.sources, conditions.settings.env
    if isinstance(env, str):
        name = trained_on if EnvId.parse(env).stands_for(EnvId.parse(trained_on)) else env
        if not (is_built_in(name) or is_object(name)):
            sources.setdefault(name, Source(env))
        return name
    if known := [name for name, source in sources.items() if source.given is env]:
        return known[0]
    name = f"{OWN_ENV}/{label_of(name_of_env(env))}"
    if name in sources or name in conditions.settings.test_env:
        name = f"{name}-{len(sources) + 1}"
    sources[name] = _source(env)
    return name


def _source(env: Any) -> Source:
    if hasattr(env, "unswayed_settings"):
        raise UnswayedError("an env from make is already stacked. Give its id and scenery instead.")
    if not (isinstance(env, str | gym.Env | VectorEnv) or callable(env)):
        raise UnswayedError(f"env must be an id, a Gymnasium env or a function, got {env!r}")
    return Source(env)
