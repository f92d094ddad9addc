"""The envs of a run, in the scenery that it trains on and in those that it is tested on."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from unswayed.envs.backgrounds import Background
from unswayed.errors import UnswayedError
from unswayed.settings import Settings

OWN_ENV = "own"
"""The `env` setting of a run on an env that was given as a Python object."""

Envs = VectorEnv[Any, Any, Any]
OwnEnv = gym.Env[Any, Any] | Callable[[], gym.Env[Any, Any] | Envs]


def settle_backgrounds(settings: Settings) -> Settings:
    """Makes paths absolute and fills in the default test condition."""
    background = Background.parse(settings.background)
    tests = settings.test_background
    if settings.env == OWN_ENV:
        if background.source != "none" or tests:
            raise UnswayedError("backgrounds need one of the built-in envs")
        tests = ()
    elif tests is None:
        tests = ("simple",) if background.source == "photos" else ("photos",)
    tests = tuple(dict.fromkeys(str(Background.parse(test)) for test in tests))
    return settings.model_copy(update={"background": str(background), "test_background": tests})


class Conditions:
    def __init__(self, settings: Settings, own_env: OwnEnv | None = None) -> None:
        self._settings, self._own_env = settings, own_env
        self.seen = self.parse(settings.background)
        self.unseen = [self.parse(text) for text in settings.test_background or ()]

    def parse(self, text: str) -> Background:
        return Background.parse(text, self._settings.grey_footage)

    def check(self) -> None:
        """Reads all footage, and refuses a test condition that is not unseen."""
        size = self._settings.render_size
        named = {self.seen.name: self.seen}
        for background in self.unseen:
            if background.overlaps(self.seen, size):
                raise UnswayedError(
                    f"test background {background} is not unseen: it shows scenery from the "
                    f"training background, {self.seen}"
                )
            if (first := named.setdefault(background.name, background)) is not background:
                raise UnswayedError(
                    f"{first} and {background} would both be logged as {background.name!r}. "
                    "Rename one, or give it the ending :grey or :colour."
                )

    def for_training(self) -> Envs:
        # The CPU draws a frame while the GPU is busy with the update.
        return self._open(self.seen, self._settings.num_envs, "cpu", training=True)

    def for_evaluation(self, background: Background, count: int, device: str) -> Envs:
        return self._open(background, count, device, training=False)

    def _open(self, background: Background, count: int, device: str, training: bool) -> Envs:
        s, own = self._settings, self._own_env
        if s.env != OWN_ENV:
            from unswayed.envs.control.batch import ControlBatch  # Slow, and not always needed.

            device = s.render_device or device
            return ControlBatch(s.env, background, count, s.render_size, s.action_repeat, device)
        if own is None:
            raise UnswayedError(
                "this run used an env of your own. Pass it: Agent.load(path, env=...)"
            )
        if background.source != "none":
            raise UnswayedError("backgrounds need one of the built-in envs")
        if isinstance(own, gym.Env):
            envs: list[Any] = [own if training and count == 1 else _copy(own) for _ in range(count)]
        elif isinstance(first := own(), VectorEnv):
            return first
        else:
            envs = [first, *(own() for _ in range(count - 1))]
        makers: list[Any] = [lambda env=env: env for env in envs]
        return SyncVectorEnv(makers, autoreset_mode=AutoresetMode.DISABLED)


def _copy(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    try:
        return copy.deepcopy(env)
    except (TypeError, ValueError) as error:
        raise UnswayedError(
            f"cannot copy {env} ({error}). Pass a function that builds it instead."
        ) from error
