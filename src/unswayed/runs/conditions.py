"""The envs of a run, in the scenery that it trains on and in those that it is tested on."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from unswayed.envs.backgrounds import Background
from unswayed.envs.procgen import Levels, ProcgenBatch, check_fixed, is_procgen
from unswayed.errors import UnswayedError
from unswayed.settings import TEXTURES, Settings

OWN_ENV = "own"
"""The `env` setting of a run on an env that was given as a Python object."""

Envs = VectorEnv[Any, Any, Any]
OwnEnv = gym.Env[Any, Any] | Callable[[], gym.Env[Any, Any] | Envs]
Condition = Background | Levels


def settle_conditions(settings: Settings) -> Settings:
    """Makes paths absolute and fills in the default test condition."""
    s, background = settings, Background.parse(settings.background)
    tests, levels = s.test_background, s.test_levels
    if is_procgen(s.env):
        for named in (s.background, *(tests or ())):
            check_fixed(named, s.render_size, s.action_repeat)
        tests = ()
        levels = tuple(dict.fromkeys(("test",) if levels is None else levels))
    elif levels or s.train_levels:
        raise UnswayedError(f"only Procgen has levels, and this run is on {s.env}")
    elif s.env == OWN_ENV:
        if background.source != "none" or tests:
            raise UnswayedError("backgrounds need one of the built-in envs")
    elif tests is None:
        tests = ("simple",) if background.source == "photos" else ("photos",)
    settled = {
        "background": str(background),
        "test_background": tuple(dict.fromkeys(str(Background.parse(t)) for t in tests or ())),
        "test_levels": levels,
        "overlay": s.overlay if s.overlay == TEXTURES else str(Background.parse(s.overlay)),
    }
    return s.model_copy(update=settled)


class Conditions:
    def __init__(self, settings: Settings, own_env: OwnEnv | None = None) -> None:
        self._settings, self._own_env = settings, own_env
        self.sampled = is_procgen(settings.env)
        """Whether evaluation samples its actions, as Procgen's protocol does."""
        self.seen = self.find()
        self.unseen = [self.find(background=text) for text in settings.test_background or ()]
        self.unseen += [self.find(levels=name) for name in settings.test_levels or ()]

    def exposure(self) -> dict[str, str]:
        """For each condition by name, how much of it training saw."""
        partly = [c.name for c in self.unseen if isinstance(c, Levels) and c.name == "full"]
        unseen = {c.name: "all levels" if c.name in partly else "unseen" for c in self.unseen}
        return {self.seen.name: "seen"} | unseen

    def find(self, background: str | None = None, levels: str | None = None) -> Condition:
        """By default the one that the run trains on."""
        s = self._settings
        if is_procgen(s.env):
            check_fixed(background, None, None)
            return Levels.named(levels or "train", s.env, s.train_levels)
        if levels is not None:
            raise UnswayedError(f"only Procgen has levels, and this run is on {s.env}")
        return Background.parse(s.background if background is None else background, s.grey_footage)

    def check(self) -> None:
        """Reads all footage, and refuses a test condition that is not unseen."""
        size, overlay = self._settings.render_size, self._settings.overlay
        overlays = None if overlay == TEXTURES else Background.parse(overlay)
        if overlays and not overlays.clips(size):
            raise UnswayedError(f"overlay must be {TEXTURES}, photos or a path, got {overlay}")
        if not isinstance(self.seen, Background):
            return
        named = {self.seen.name: self.seen}
        for background in self.unseen:
            assert isinstance(background, Background)
            if overlays and background.overlaps(overlays, size):
                raise UnswayedError(
                    f"test background {background} is not unseen: it shows scenery from the "
                    f"overlays, {overlays}"
                )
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

    def for_evaluation(self, condition: Condition, count: int, device: str) -> Envs:
        return self._open(condition, count, device, training=False)

    def _open(self, condition: Condition, count: int, device: str, training: bool) -> Envs:
        s, own = self._settings, self._own_env
        if isinstance(condition, Levels):
            return ProcgenBatch(s.env, condition, count, s.threads)
        if s.env != OWN_ENV:
            from unswayed.envs.control.batch import ControlBatch  # Slow, and not always needed.

            device = s.render_device or device
            return ControlBatch(s.env, condition, count, s.render_size, s.action_repeat, device)
        if own is None:
            raise UnswayedError(
                "this run used an env of your own. Pass it: Agent.load(path, env=...)"
            )
        if condition.source != "none":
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
