"""Describes an env that is a Python object as a call, which tells it from other tasks."""

import hashlib
import inspect
import math
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

from unswayed.envs.own.dm_control import DmControlEnv

NOT_OF_THE_TASK = ("seed", "render_mode", "device", "num_envs", "vectorization_mode")
"""Arguments of an env that leave it the same task."""
UNOBTRUSIVE = ("PassiveEnvChecker", "OrderEnforcing", "TimeLimit", "Monitor", "Record")
"""How the names begin of the wrappers that a call leaves out."""
LONGEST_ARGUMENT = 100
"""A longer one is replaced by its digest."""

Arguments = dict[str, Any]


def call_of(env: Any, factory: Any = None) -> str:
    """Returns `Wrapper+module.Class(argument=value)`, with the arguments that are not defaults."""
    names, arguments = _described(env)
    if isinstance(factory, partial):  # The env may keep these under other names, or not at all.
        arguments = _bound(factory) | arguments
    listed = [
        f"{key}={text}"
        for key, value in arguments.items()
        if key not in NOT_OF_THE_TASK and key.isidentifier() and (text := _literal(value))
    ]
    return f"{'+'.join(names)}({', '.join(listed)})"


def _described(env: Any) -> tuple[list[str], Arguments]:
    """Returns the names of an env's wrappers and then its own, and the arguments of them all."""
    kind = type(env)
    if isinstance(env, gym.Wrapper | VectorWrapper):
        names, arguments = _described(env.env)
        if isinstance(env, gym.wrappers.TimeLimit):
            usual = getattr(_registered(env.unwrapped), "max_episode_steps", None)
            return names, arguments | _changed(_kept(env), {"max_episode_steps": usual})
        if kind.__name__.startswith(UNOBTRUSIVE):
            return names, arguments
        own = {f"{kind.__name__}_{key}": value for key, value in _kept(env).items()}
        return [kind.__name__, *names], arguments | own
    if isinstance(env, DmControlEnv):
        task = getattr(env.dm_env, "task", env.dm_env)
        return [_class_name(task)], _kept(task)
    if isinstance(env, SyncVectorEnv):
        return _described(env.envs[0])
    if registered := _registered(env):
        defaults = {"max_episode_steps": registered.max_episode_steps} | registered.kwargs
        return [registered.id], _changed(env.spec.kwargs, defaults)
    if isinstance(env, AsyncVectorEnv):
        # Its envs are in other processes, and a text is the one thing that is sure to pickle.
        names = re.findall(r"<([\w./-]+)", env.call("__str__")[0])
        factory = env.env_fns[0]
        arguments = _bound(factory) if isinstance(factory, partial) else {}
        return [name for name in names if not name.startswith(UNOBTRUSIVE)] or ["env"], arguments
    return [_class_name(env)], _kept(env)


def _class_name(thing: Any) -> str:
    return f"{type(thing).__module__}.{type(thing).__name__}".removeprefix("__main__.")


def _registered(env: Any) -> Any:
    """Returns the entry in Gymnasium's registry that an env was made from, or None."""
    return gym.registry.get(getattr(env.spec, "id", ""))


def _kept(env: Any) -> Arguments:
    """Returns the arguments of an env's class that it keeps, as `NAME` or as `_NAME`."""
    defaults = _defaults(type(env))
    state = vars(env) | vars(env).get("_saved_kwargs", {})  # As Gymnasium's wrappers do.
    kept = {key: state[name] for key in defaults for name in (f"_{key}", key) if name in state}
    return _changed(kept, defaults)


def _bound(factory: partial[Any]) -> Arguments:
    defaults = _defaults(factory.func)
    return _changed(dict(zip(defaults, factory.args, strict=False)) | factory.keywords, defaults)


def _defaults(function: Any) -> Arguments:
    try:
        return {key: p.default for key, p in inspect.signature(function).parameters.items()}
    except ValueError:  # It is compiled code.
        return {}


def _changed(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> Arguments:
    return {
        key: value
        for key, value in values.items()
        if key not in defaults or _literal(value) != _literal(defaults[key])
    }


def _literal(value: Any) -> str | None:
    """Returns text that an id can hold, or None for an object such as a connection."""
    if (plain := _plain(value)) is ...:
        return None
    text = repr(plain).replace("Ellipsis", "None")
    if len(text) > LONGEST_ARGUMENT:
        return repr(hashlib.sha256(text.encode()).hexdigest()[:12])
    return text


def _plain(value: Any) -> Any:
    """Returns a value as numbers, text, lists and dicts, with `...` for whatever is none."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Enum | PurePath) or (type(value) is float and not math.isfinite(value)):
        return str(value)
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items() if type(key) in (str, int)}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value if value is None or type(value) in (str, int, float, bool) else ...
