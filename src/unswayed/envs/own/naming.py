"""Gives the envs that a caller passes their ids in the settings, and adds them to `Sources`."""

from collections.abc import Mapping, Sequence
from typing import Any

from unswayed.envs.ids import OWN_ENV, EnvId, is_object, label_of
from unswayed.envs.own.calls import call_of
from unswayed.envs.own.sources import OwnEnv, Source, Sources
from unswayed.errors import UnswayedError

TrainingEnv = str | OwnEnv | Mapping[str, OwnEnv]
TestEnvs = str | OwnEnv | Sequence[str | OwnEnv] | Mapping[str, OwnEnv]


def add_training_env(env: TrainingEnv, sources: Sources) -> str:
    """Returns its id. That of a Python object describes it, or is its key in a dict."""
    if isinstance(env, str):
        if is_object(env) and env not in sources.named:
            raise UnswayedError(
                f"{env!r} stands for an env that was a Python object. Name the env."
            )
        sources.add(env, env)
        return env
    if isinstance(env, Mapping):
        if len(env) != 1:
            raise UnswayedError("to name the training env, pass a dict of one: env={NAME: env}")
        ((name, given),) = env.items()
        source, call = _source(given, sources), f"{label_of(name)}()"
    else:
        source = _source(env, sources)
        call = call_of(source.main(), env)
    sources.named[f"{OWN_ENV}/{call}"] = source
    return f"{OWN_ENV}/{call}"


def add_test_envs(envs: TestEnvs, sources: Sources) -> list[str]:
    """Returns their ids, for the setting `test_env`."""
    found: dict[str, Source] = {}
    if isinstance(envs, Mapping):
        found = {f"{OWN_ENV}/{label_of(name)}": _source(env, sources) for name, env in envs.items()}
    else:
        for env in envs if isinstance(envs, list | tuple) else [envs]:
            source = _source(env, sources)
            name = env if isinstance(env, str) else f"{OWN_ENV}/{label_of(source.name)}"
            if is_object(name) and (name in found or isinstance(env, str)):
                raise UnswayedError(f"test env {name} needs a name: pass test_env={{NAME: env}}")
            found[name] = source
    sources.named = found | sources.named
    return list(found)


def add_scored_env(env: str | OwnEnv, sources: Sources, run: Sequence[str]) -> str:
    """Returns the id of an env to evaluate on. It may be one of the `run`'s, training's first."""
    if isinstance(env, str):
        name = run[0] if EnvId.parse(env).stands_for(EnvId.parse(run[0])) else env
        if not is_object(name):
            sources.add(name, env)
        return name
    if known := [name for name, source in sources.named.items() if source.given is env]:
        return known[0]
    source = _source(env, sources)
    name = f"{OWN_ENV}/{label_of(source.name)}"
    if name in sources.named or name in run:
        name = f"{name}-{len(sources.named) + 1}"
    sources.named[name] = source
    return name


def _source(env: Any, sources: Sources) -> Source:
    if hasattr(env, "unswayed_settings"):
        raise UnswayedError("an env from make is already stacked. Give its id and scenery instead.")
    return sources.new(env)
