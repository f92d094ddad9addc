"""Where a user's envs come from: an id, a function or one instance."""

import copy
import gc
import inspect
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.vector import VectorEnv

from unswayed.envs.own.failures import blaming, close
from unswayed.envs.own.ids import EnvId
from unswayed.errors import UnswayedError
from unswayed.own_code import import_own

Envs = VectorEnv[Any, Any, Any]
AnyEnv = gym.Env[Any, Any] | Envs
OwnEnv = AnyEnv | Callable[..., AnyEnv]

RENDER_MODES = ("rgb_array", "depth_array")


class Source:
    """Builds envs on demand. The one that it builds to look at is the first that it hands out."""

    def __init__(self, given: str | OwnEnv) -> None:
        self.given, self._arguments = given, dict[str, Any]()
        self.name = given if isinstance(given, str) else name_of_env(given)
        self.instance = given if isinstance(given, gym.Env | VectorEnv) else None
        """The caller's own, which is theirs to close."""
        self.last_user: object = None
        """Of an instance that training and evaluation share."""
        self._spare: AnyEnv | None = None

    def look(self) -> AnyEnv:
        if self.instance is None and self._spare is None:
            self._spare = self._build()
        return self._spare if self.instance is None else self.instance  # type: ignore[return-value]

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        """Of one env's observations and actions."""
        env = self.look()
        if isinstance(env, VectorEnv):
            return env.single_observation_space, env.single_action_space
        return env.observation_space, env.action_space

    @property
    def discrete(self) -> bool:
        kinds = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
        return isinstance(self.spaces()[1], kinds)

    def take(self) -> AnyEnv | None:
        """A new env, or None if there is only an instance, which cannot be copied."""
        if self.instance is None:
            env, self._spare = self.look(), None
            return env
        try:
            return None if _holds_pipe(self.instance) else copy.deepcopy(self.instance)
        except Exception:  # A handle to a window, a process or a robot refuses in its own way.
            return None

    def ask_to_render(self) -> bool:
        """Whether its envs give frames from `render()`, once rebuilt for that if need be."""
        if self.look().render_mode not in RENDER_MODES and self.instance is None:
            parameters = inspect.signature(self._factory()).parameters.values()
            if any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in parameters):
                self.close()
                self._arguments = {"render_mode": "rgb_array"}
        return self.look().render_mode in RENDER_MODES

    def close(self) -> None:
        spare, self._spare = self._spare, None
        if spare is not None:
            close(spare, self.name)

    def _factory(self) -> Callable[..., Any]:
        if not isinstance(self.given, str):
            return self.given  # type: ignore[return-value]
        named = EnvId.parse(self.given)
        if named.module:
            with blaming(self.name, "load"):
                module = import_own(named.module)
            if callable(factory := getattr(module, named.name, None)):
                return partial(factory, **named.arguments)
        return partial(_make_registered, named, **named.arguments)

    def _build(self) -> AnyEnv:
        with blaming(self.name, "build"):
            env = self._factory()(**self._arguments)
        if not isinstance(env, gym.Env | VectorEnv):
            raise UnswayedError(f"{self.name} must give a Gymnasium env, and gave {env!r}")
        return env


def _holds_pipe(env: AnyEnv) -> bool:
    """A pipe lets itself be copied, and the copy then closes the original's file."""
    waiting: list[object] = [env]
    visited = set()
    while waiting:
        part = waiting.pop()
        if isinstance(part, Connection):
            return True
        if id(part) not in visited and not isinstance(part, type | FunctionType | ModuleType):
            visited.add(id(part))
            waiting += gc.get_referents(part)
    return False


def name_of_env(env: Any) -> str:
    env = getattr(env, "func", env)
    if isinstance(env, gym.Env | VectorEnv):
        return env.spec.id if env.spec else type(env.unwrapped).__name__
    return str(getattr(env, "__name__", type(env).__name__))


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
