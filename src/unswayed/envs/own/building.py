"""Makes instances of a user's env: from an id, or as copies of one."""

import copy
import gc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym

from unswayed.envs.ids import EnvId
from unswayed.envs.own.failures import blaming
from unswayed.errors import UnswayedError
from unswayed.own_code import import_own


def factory_of(env_id: str) -> Callable[..., Any]:
    """Imports the module that an id names, if any, and returns a function that builds its env."""
    named = EnvId.parse(env_id)
    if named.module:
        with blaming(env_id, "load"):
            module = import_own(named.module)
        if callable(factory := getattr(module, named.name, None)):
            return partial(factory, **named.arguments)
    return partial(_make_registered, named, **named.arguments)


def copy_of[Env](env: Env, name: str) -> Env:
    """Returns a deep copy of an env, or refuses one that holds something that has no copy."""
    with suppress(Exception):  # A handle to a window, a process or a robot refuses in its own way.
        if not _holds_pipe(env):
            return copy.deepcopy(env)
    raise UnswayedError(
        f"cannot copy {name} to make several envs. Pass a function that builds it, or "
        "set num_envs=1 and leave eval_envs out."
    )


def _holds_pipe(env: object) -> bool:
    """Whether it holds a pipe, which lets itself be copied and then closes the original's file."""
    waiting, visited = [env], set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, Connection):
            return True
        if id(part) not in visited and not isinstance(part, type | FunctionType | ModuleType):
            visited.add(id(part))
            waiting += gc.get_referents(part)
    return False


def _make_registered(named: EnvId, /, **arguments: Any) -> gym.Env[Any, Any]:
    try:
        return gym.make(named.name, **arguments)
    except gym.error.UnregisteredEnv as error:
        fix = (
            f"Nor has {named.module} a function of that name."
            if named.module
            else f"If a package registers it, give PACKAGE:{named.name}. Ours are demo/chase, "
            "dmc/DOMAIN-TASK, procgen/GAME, drive/highway and carla/town04."
        )
        raise UnswayedError(f"unknown env {named.name!r}. {error} {fix}") from None
