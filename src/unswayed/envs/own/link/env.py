"""Our end of the link: a Gymnasium env that stands for one in another interpreter."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from unswayed.envs.own.boundary import SUCCESS_KEYS, TAKEOVER_KEYS
from unswayed.envs.own.failures import relayed
from unswayed.envs.own.link.codec import MALFORMED
from unswayed.envs.own.link.interpreter import Interpreter
from unswayed.envs.own.link.spaces import rebuilt
from unswayed.envs.own.masks import MASK

INFO_KEYS = [*(key for keys in SUCCESS_KEYS for key in keys), *TAKEOVER_KEYS, MASK]


class LinkedEnv(gym.Env[Any, Any]):
    """It gives what the env gave, and raises what it raised, for the boundary to check as usual.

    Attributes:
        takes_render_mode: Whether the env's factory does.
    """

    takes_render_mode: bool

    def __init__(self, command: str, env_id: str, arguments: dict[str, Any]) -> None:
        """`arguments` are added to those of the id."""
        self._command, self._id, self._arguments = command, env_id, arguments
        self._start()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if not self._interpreter.ready:  # So an agent can go on after a crash, as after an error.
            self._interpreter.end()
            self._start()
        return self._call("reset", {"seed": seed} | ({"options": options} if options else {}))

    def step(self, action: Any) -> Any:
        return self._call("step", action)

    def render(self) -> Any:
        return self._call("render")

    def close(self) -> None:
        try:
            if self._interpreter.ready:
                self._call("close")
        except Exception:
            self._interpreter.end()
            raise
        self._interpreter.end()  # Not after Ctrl-C, which is a wish to wait no longer.

    def _start(self) -> None:
        self._interpreter = Interpreter(self._command, self._id)
        try:
            self._call("build", self._id, self._arguments, INFO_KEYS, read=self._take_on)
        except Exception:
            with suppress(Exception):  # The first error is the one to show.
                self.close()
            raise

    def _take_on(self, about: dict[str, Any]) -> None:
        self.observation_space = rebuilt(about["observation_space"])
        self.action_space = rebuilt(about["action_space"])
        self.metadata, self.render_mode = dict(about["metadata"]), about["render_mode"]
        self.takes_render_mode = about["takes_render_mode"]
        if limit := about["time_limit"]:
            self.spec = EnvSpec("Linked", max_episode_steps=int(limit))

    def _call(self, method: str, *arguments: Any, read: Callable[[Any], Any] = lambda x: x) -> Any:
        answer = self._interpreter.call(method, *arguments)
        try:
            failure, result = answer
            if failure is None:
                return read(result)
            error = relayed(failure)
        except (*MALFORMED, AttributeError, AssertionError) as fault:
            raise self._interpreter.garbled(method, fault) from None
        raise error
