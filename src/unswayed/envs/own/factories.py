"""Builds the env that an id names. Another interpreter runs this too: see `link/program.py`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym

from unswayed.envs.ids import EnvId
from unswayed.envs.own.failures import blaming
from unswayed.envs.own.robotics import mend_robotics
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


def build(factory: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    mend_robotics()
    return factory(**arguments)


def takes_render_mode(factory: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(factory).parameters.values()
    except ValueError:  # A class that is written in C may have no signature.
        return False
    return any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in parameters)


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
