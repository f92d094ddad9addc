"""Holds the open instances of a user's envs, and has them take turns."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from unswayed.envs.ids import EnvId, is_object
from unswayed.envs.own.copies import copy_of
from unswayed.envs.own.dm_control import DmControlEnv, is_dm_env
from unswayed.envs.own.factories import build, factory_of, takes_render_mode
from unswayed.envs.own.failures import blaming, close
from unswayed.envs.own.link.env import LinkedEnv
from unswayed.errors import UnswayedError

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]
OwnEnv = AnyEnv | Callable[..., AnyEnv]

RENDER_MODES = ("rgb_array", "depth_array")


class Source:
    """One env of the user's. It has a main instance, and makes others only when it is asked to."""

    def __init__(self, given: str | OwnEnv, among: "Sources") -> None:
        self._instance = _as_gymnasium(given)
        if self._instance is None and not (isinstance(given, str) or callable(given)):
            raise UnswayedError(f"env must be an id, a Gymnasium env or a function, got {given!r}")
        self.given, self._among = given, among
        self.name = given if isinstance(given, str) else _name_of(given)
        self.borrower: object = None
        """The batch whose episode the main instance is playing."""
        self.reports_success = False
        """Whether any step of any instance has said if its task succeeded."""
        self._arguments: dict[str, Any] = {}
        self._built: AnyEnv | None = None

    @property
    def builds(self) -> bool:
        """Whether it was given as an id or a function, and not as an instance."""
        return self._instance is None

    def main(self) -> AnyEnv:
        """Returns the caller's own instance, or else one that is opened now if need be."""
        if self._instance is not None:
            return self._instance
        if self._built is None:
            self._among.take_turn(self)
            self._built = self._build()
        return self._built

    def lend(self, borrower: object) -> AnyEnv:
        """Returns the main instance to be reset, which ends any episode that it was playing."""
        self._among.take_turn(self)
        env, self.borrower = self.main(), borrower
        return env

    def another(self) -> AnyEnv:
        """Returns an instance that the caller must close."""
        if self._instance is not None:
            return copy_of(self._instance, self.name)
        if self._built is None or self.borrower is not None:
            return self._build()
        env, self._built = self._built, None
        return env

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        """Returns the spaces of one env's observations and actions."""
        env = self.main()
        prefix = "single_" if isinstance(env, VectorEnv) else ""
        found = [getattr(env, f"{prefix}{side}_space", None) for side in ("observation", "action")]
        if not (isinstance(found[0], gym.Space) and isinstance(found[1], gym.Space)):
            raise UnswayedError(
                f"{self.name} must have Gymnasium spaces as its {prefix}observation_space and its "
                f"{prefix}action_space"
            )
        return found[0], found[1]

    def ask_to_render(self) -> bool:
        """Whether its envs give frames from `render()`, once rebuilt for that if need be."""
        if (env := self.main()).render_mode not in RENDER_MODES and self.builds:
            if isinstance(env, LinkedEnv):  # Its factory is not to be imported here.
                can_be_asked = env.takes_render_mode
            else:
                can_be_asked = takes_render_mode(self._factory())
            if can_be_asked:
                self.close()
                self._arguments = {"render_mode": "rgb_array"}
        return self.main().render_mode in RENDER_MODES

    def close(self) -> None:
        """Closes the main instance, unless it is the caller's own."""
        env, self._built, self.borrower = self._built, None, None
        if env is not None:
            close(env, self.name)

    def _factory(self) -> Callable[..., Any]:
        given: Any = self.given
        return factory_of(given) if isinstance(given, str) else given

    def _build(self) -> AnyEnv:
        with blaming(self.name, "build"):
            if self._among.python and isinstance(self.given, str):
                return LinkedEnv(self._among.python, self.given, self._arguments)
            env = _as_gymnasium(built := build(self._factory(), self._arguments))
        if env is None:
            raise UnswayedError(f"{self.name} must give a Gymnasium env, and gave {built!r}")
        return env


class Sources:
    """The user's envs of one run, by their ids in its settings.

    It imports no code but that of an id that was added, as a saved run's ids are not trusted.
    """

    def __init__(self) -> None:
        self.take_turns = True
        """Whether using one env closes the others, since they may all drive one robot."""
        self.named: dict[str, Source] = {}
        self.python: str | None = None
        """The command that starts the interpreter in which ids are built, if that is not ours."""

    def use_python(self, command: str | None) -> None:
        """Takes only a command that the caller has named, and never that of a saved run."""
        if command != self.python:
            self.close()
            self.python = command

    def new(self, given: str | OwnEnv) -> Source:
        """Returns a source that takes turns with these, and has no id yet."""
        return Source(given, self)

    def add(self, env_id: str, given: str | OwnEnv) -> None:
        if env_id not in self.named:
            self.named[env_id] = self.new(given)

    def find(self, env_id: str) -> Source:
        """Returns the source of an id, or refuses one that would import code unasked."""
        if env_id not in self.named and is_object(env_id):
            raise UnswayedError(
                f"this run used an env of your own, {env_id}. Pass it to Agent.load(path, "
                "env=...), or as test_env= if it was a test, or name a function that builds it "
                "with --env MODULE:FACTORY."
            )
        if env_id not in self.named and EnvId.parse(env_id).module:
            raise UnswayedError(
                f"this run used the env {env_id!r}, and a checkpoint alone imports no code. If you "
                "trust it, name it again with --env, or with Agent.load(path, env=...), or as "
                "test_env= if it was a test."
            )
        self.add(env_id, env_id)
        return self.named[env_id]

    def close(self, but: Source | None = None) -> None:
        with ExitStack() as closing:  # Each is closed, even if another fails to.
            for source in self.named.values():
                if source is not but:
                    closing.callback(source.close)

    def take_turn(self, source: Source) -> None:
        """Is called before a source's main instance is opened or lent."""
        if self.take_turns:
            self.close(but=source)


def python_not_named(command: str) -> UnswayedError:
    return UnswayedError(
        f"the saved run's env was started by the command {command!r}, and a checkpoint alone runs "
        "no command. If you trust it, name it again with --env-python, or with env_python=... in "
        "Python."
    )


def _as_gymnasium(env: Any) -> AnyEnv | None:
    """Returns None for whatever is no env."""
    if is_dm_env(env):
        return DmControlEnv(env)
    return env if isinstance(env, gym.Env | VectorEnv) else None


def _name_of(env: Any) -> str:
    env = getattr(env, "func", env)
    if isinstance(env, gym.Env | VectorEnv):
        return env.spec.id if env.spec else type(env.unwrapped).__name__
    return str(getattr(env, "__name__", type(env).__name__))
