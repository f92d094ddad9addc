"""The envs of a run, in the scenery that it trains on and in those that it is tested on.

Scenery is a background, a set of Procgen's levels or a weather, as the env has it.
"""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

import gymnasium as gym
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from unswayed.envs import check_scenery, scenery_of
from unswayed.envs.backgrounds import Background
from unswayed.envs.driving import CARLA, open_simulator
from unswayed.envs.driving.batch import DrivingBatch
from unswayed.envs.driving.simulator import Simulator
from unswayed.envs.driving.weather import TRAINING_WEATHER, Climate
from unswayed.envs.procgen import Levels, ProcgenBatch, check_fixed
from unswayed.errors import UnswayedError
from unswayed.settings import TEXTURES, Settings

OWN_ENV = "own"
"""The `env` setting of a run on an env that was given as a Python object."""

Envs = VectorEnv[Any, Any, Any]
OwnEnv = gym.Env[Any, Any] | Callable[[], gym.Env[Any, Any] | Envs]
Condition = Background | Levels | Climate


def conditions_of(settings: Settings, own_env: OwnEnv | None = None) -> "Conditions":
    s = settings
    for background in (s.background, *(s.test_background or ())):
        check_scenery(s.env, background=background)
    check_scenery(s.env, levels=s.train_levels or s.test_levels or None)
    check_scenery(s.env, weather=s.weather or s.test_weather or None)
    if s.env == OWN_ENV:
        return OwnEnvs(s, own_env)
    kinds = {"background": Backgrounds, "levels": LevelSets, "weather": Weathers}
    return kinds[scenery_of(s.env)](s)


class Conditions:
    sampled: ClassVar[bool] = False
    """Whether evaluation samples its actions."""

    seen: Any
    unseen: list[Any]

    def __init__(self, settings: Settings, **settled: Any) -> None:
        overlay = (
            settings.overlay if settings.overlay == TEXTURES else Background.parse(settings.overlay)
        )
        self.settings = settings.model_copy(
            update={"overlay": str(overlay), "test_background": (), **settled}
        )
        """With absolute paths, and the default conditions filled in."""

    def named(self, name: str) -> Condition:
        raise NotImplementedError

    def open(self, condition: Any, count: int, device: str, training: bool) -> Envs:
        raise NotImplementedError

    def find(self, **names: str | None) -> Condition:
        """Takes a `background`, `levels` or `weather`. With none, it gives training's."""
        check_scenery(self.settings.env, **names)
        name = names.get(scenery_of(self.settings.env))
        return self.seen if name is None else self.named(name)

    def exposure(self) -> dict[str, str]:
        """For each condition by name, how much of it training saw."""
        return {self.seen.name: "seen"} | {condition.name: "unseen" for condition in self.unseen}

    def check(self) -> None:
        """Reads all footage, and refuses a test condition that is not unseen."""
        s = self.settings
        if s.overlay != TEXTURES and not Background.parse(s.overlay).clips(s.render_size):
            raise UnswayedError(f"overlay must be {TEXTURES}, photos or a path, got {s.overlay}")

    def for_training(self) -> Envs:
        # The CPU draws a frame while the GPU is busy with the update.
        s = self.settings
        return self.open(self.seen, s.num_envs, s.render_device or "cpu", training=True)

    def for_evaluation(self, condition: Condition, count: int, device: str) -> Envs:
        return self.open(condition, count, self.settings.render_device or device, training=False)

    def close(self) -> None:
        """Gives back what the envs hold outside this process."""


class Backgrounds(Conditions):
    def __init__(self, settings: Settings) -> None:
        background, tests = Background.parse(settings.background), settings.test_background
        if tests is None:
            tests = ("simple",) if background.source == "photos" else ("photos",)
        tests = tuple(dict.fromkeys(str(Background.parse(test)) for test in tests))
        super().__init__(settings, background=str(background), test_background=tests)
        self.seen, self.unseen = self.named(str(background)), [self.named(test) for test in tests]

    def named(self, name: str) -> Background:
        return Background.parse(name, self.settings.grey_footage)

    def open(self, condition: Background, count: int, device: str, training: bool) -> Envs:
        from unswayed.envs.control.batch import ControlBatch  # Slow, and not always needed.

        s = self.settings
        return ControlBatch(s.env, condition, count, s.render_size, s.action_repeat, device)

    def check(self) -> None:
        super().check()
        s, named = self.settings, {self.seen.name: self.seen}
        shown = {"training background": self.seen}
        if s.overlay != TEXTURES:
            shown["overlays"] = Background.parse(s.overlay)
        for background in self.unseen:
            for where, scenery in shown.items():
                if background.overlaps(scenery, s.render_size):
                    raise UnswayedError(
                        f"test background {background} is not unseen: it shows scenery from the "
                        f"{where}, {scenery}"
                    )
            if (first := named.setdefault(background.name, background)) is not background:
                raise UnswayedError(
                    f"{first} and {background} would both be logged as {background.name!r}. "
                    "Rename one, or give it the ending :grey or :colour."
                )


class LevelSets(Conditions):
    sampled = True  # As in Procgen's protocol.

    def __init__(self, settings: Settings) -> None:
        check_fixed(settings.render_size, settings.action_repeat)
        tests = ("test",) if settings.test_levels is None else settings.test_levels
        tests = tuple(dict.fromkeys(tests))
        super().__init__(settings, test_levels=tests)
        self.seen, self.unseen = self.named("train"), list(map(self.named, tests))

    def named(self, name: str) -> Levels:
        return Levels.named(name, self.settings.env, self.settings.train_levels)

    def open(self, condition: Levels, count: int, device: str, training: bool) -> Envs:
        return ProcgenBatch(self.settings.env, condition, count, self.settings.threads)

    def exposure(self) -> dict[str, str]:
        return {n: "all levels" if n == "full" else seen for n, seen in super().exposure().items()}


class Weathers(Conditions):
    def __init__(self, settings: Settings) -> None:
        self.seen = self.named(settings.weather or TRAINING_WEATHER)
        tests = settings.test_weather
        if tests is None:
            tests = tuple(name for name in ("dusk", "storm") if name != self.seen.name)
        tests = tuple(dict.fromkeys(tests))
        self.unseen = list(map(self.named, tests))
        super().__init__(settings, weather=self.seen.name, test_weather=tests)
        self._simulators: dict[object, Simulator] = {}

    def named(self, name: str) -> Climate:
        return Climate.named(name)

    def open(self, condition: Climate, count: int, device: str, training: bool) -> Envs:
        s = self.settings
        # Evaluations take turns in one simulator. CARLA's one world serves training too.
        key = s.env if s.env == CARLA else (count, device, training)
        if key not in self._simulators:
            self._simulators[key] = open_simulator(s.env, count, s.render_size, device, s.carla)
        return DrivingBatch(
            self._simulators[key], condition, s.render_size, s.action_repeat, s.reward
        )

    def check(self) -> None:
        super().check()
        if self.settings.env == CARLA and self.settings.num_envs > 1:
            raise UnswayedError("a CARLA server has one world, so num_envs must be 1")
        for climate in self.unseen:
            if climate.overlaps(self.seen):
                raise UnswayedError(
                    f"test weather {climate.name} is not unseen: part of it is in {self.seen.name}"
                )

    def close(self) -> None:
        for simulator in self._simulators.values():
            simulator.close()


class OwnEnvs(Conditions):
    def __init__(self, settings: Settings, own_env: OwnEnv | None) -> None:
        super().__init__(settings)
        self._own_env = own_env
        self.seen, self.unseen = self.named(settings.background), []
        if settings.test_background:
            raise UnswayedError("backgrounds need one of the built-in envs")

    def named(self, name: str) -> Background:
        if name != "none":
            raise UnswayedError("backgrounds need one of the built-in envs")
        return Background(name)

    def open(self, condition: Background, count: int, device: str, training: bool) -> Envs:
        own = self._own_env
        if own is None:
            raise UnswayedError(
                "this run used an env of your own. Pass it: Agent.load(path, env=...)"
            )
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
