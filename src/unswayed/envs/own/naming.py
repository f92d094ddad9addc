"""Gives the envs that a caller passes their ids in the settings, and adds them to `Sources`."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from unswayed.envs.ids import OWN_ENV, EnvId, is_object, label_of
from unswayed.envs.own.sources import OwnEnv, Source, Sources
from unswayed.errors import UnswayedError

TrainingEnv = str | OwnEnv | Mapping[str, OwnEnv]
TestEnvs = str | OwnEnv | Sequence[str | OwnEnv] | Mapping[str, OwnEnv]

NOT_OF_THE_TASK = ("seed", "render_mode", "device")
"""Arguments of an env that leave it the same task."""
UNOBTRUSIVE = ("PassiveEnvChecker", "OrderEnforcing", "TimeLimit", "Monitor", "Record")
"""How the names begin of the wrappers that do."""
LONGEST_ARGUMENT = 100


def add_training_env(env: TrainingEnv, sources: Sources) -> str:
    """Returns its id. That of a Python object tells it from other tasks, or is its key in a dict."""
    if isinstance(env, str):
        if is_object(env):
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
        call = _as_call(source.main())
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


def _as_call(env: Any) -> str:
    """Describes an env as `Wrapper+module.Class(argument=value)`."""
    wrappers = []
    while env is not env.unwrapped:
        if not type(env).__name__.startswith(UNOBTRUSIVE):
            wrappers.append(type(env).__name__)
        env = env.env
    if isinstance(env, SyncVectorEnv):
        return "+".join([*wrappers, _as_call(env.envs[0])])
    if isinstance(env, AsyncVectorEnv):
        inner = env.get_attr("spec")[0], env.get_attr("__class__")[0]
        return "+".join([*wrappers, _call_of(*inner, attributes={})])
    return "+".join([*wrappers, _call_of(env.spec, type(env), vars(env))])


def _call_of(spec: Any, kind: type, attributes: Mapping[str, Any]) -> str:
    """An env that is not registered is taken to keep its arguments under their own names."""
    if spec and spec.id in gym.registry:
        name, defaults, values = spec.id, gym.spec(spec.id).kwargs, spec.kwargs
    else:
        name = f"{kind.__module__}.{kind.__name__}".removeprefix("__main__.")
        defaults = {key: p.default for key, p in inspect.signature(kind).parameters.items()}
        values = {key: attributes[key] for key in defaults if key in attributes}
    arguments = [
        f"{key}={value!r}"
        for key, value in values.items()
        if key not in NOT_OF_THE_TASK
        and _is_plain(value)
        and repr(value) != repr(defaults.get(key))
    ]
    return f"{name}({', '.join(arguments)})"


def _is_plain(value: Any) -> bool:
    items = value if type(value) in (list, tuple) else [value]
    literal = all(type(item) in (str, int, float, bool) for item in items)
    return literal and len(repr(value)) <= LONGEST_ARGUMENT
