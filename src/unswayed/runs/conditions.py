"""The envs of a run, in the scenery that it trains on and in those that it is tested on.

Scenery is a background, a set of Procgen's levels or a weather, as the env has it.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from unswayed.envs import check_scenery, scenery_of
from unswayed.envs.backgrounds import Background
from unswayed.envs.driving import CARLA, open_simulator
from unswayed.envs.driving.batch import DrivingBatch
from unswayed.envs.driving.simulator import Simulator
from unswayed.envs.driving.weather import TRAINING_WEATHER, Climate
from unswayed.envs.own.ids import OWN_ENV, EnvId, is_built_in, is_object, label_of
from unswayed.envs.own.sources import Envs, Source
from unswayed.envs.procgen import Levels, ProcgenBatch, check_fixed
from unswayed.errors import UnswayedError
from unswayed.runs.own_envs import OwnEnvs
from unswayed.settings import OF_OWN_ENVS, TEXTURES, Settings, resolve

Scenery = Background | Levels | Climate


@dataclass(frozen=True)
class OtherEnv:
    """An env that serves as a test condition, in its default scenery or in the one named."""

    env: str
    scenery: str | None = None

    @property
    def name(self) -> str:
        plain = is_built_in(self.env) or is_object(self.env)
        label = (
            label_of(self.env.removeprefix(f"{OWN_ENV}/")) if plain else EnvId.parse(self.env).label
        )
        return f"{label}-{Background.parse(self.scenery).name}" if self.scenery else label


Condition = Scenery | OtherEnv


def conditions_of(settings: Settings, named: Mapping[str, Source] | None = None) -> "Conditions":
    """`named` holds the user's envs that may be opened, by their names in the settings.

    By default the settings are taken for the user's own, so all of their ids may be.
    """
    s = settings
    for background in (s.background, *(s.test_background or ())):
        check_scenery(s.env, background=background)
    check_scenery(s.env, levels=s.train_levels or s.test_levels or None)
    check_scenery(s.env, weather=s.weather or s.test_weather or None)
    theirs = [env for env in (s.env, *s.test_env) if not is_built_in(env)]
    if not theirs and (given := [name for name in OF_OWN_ENVS if getattr(s, name)]):
        raise UnswayedError(f"{given[0]} is for an env of your own, and {s.env} is built in")
    kinds = {"background": Backgrounds, "levels": LevelSets, "weather": Weathers}
    conditions = kinds[scenery_of(s.env)](s)
    if named is None:
        named = {env: Source(env) for env in theirs if not is_object(env)}
    conditions.own.sources.update(named)
    conditions.unseen += [OtherEnv(env) for env in dict.fromkeys(s.test_env)]
    return conditions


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
        self.own = OwnEnvs(self.settings)
        self._others: dict[str, Conditions] = {}

    def named(self, name: str) -> Scenery:
        raise NotImplementedError

    def open(self, condition: Any, count: int, device: str, training: bool) -> Envs:
        raise NotImplementedError

    def find(self, env: str | None = None, **names: str | None) -> Condition:
        """Takes another env, and a `background`, `levels` or `weather`. By default training's."""
        env = env or self.settings.env
        check_scenery(env, **names)
        name = names.get(scenery_of(env))
        if env != self.settings.env:
            return OtherEnv(env, name)
        return self.seen if name is None else self.named(name)

    def exposure(self) -> dict[str, str]:
        """For each condition by name, how much of it training saw."""
        return {self.seen.name: "seen"} | {c.name: self._before(c) for c in self.unseen}

    def exposure_of(self, condition: Condition) -> str:
        """The same for any condition, which nobody has checked yet."""
        if condition == self.seen:
            return "seen"
        if isinstance(condition, OtherEnv):
            # A Python object leaves no name to know it by.
            known = condition.env in self.settings.test_env or self.settings.env != OWN_ENV
            return self._before(condition) if known else "unchecked"
        try:
            return "seen in training" if self._leak(condition) else self._before(condition)
        except UnswayedError:  # The training footage is gone.
            return "unchecked"

    def check(self) -> None:
        """Reads all footage, and refuses a test condition that is not unseen."""
        s = self.settings
        if s.overlay != TEXTURES and not Background.parse(s.overlay).clips(s.render_size):
            raise UnswayedError(f"overlay must be {TEXTURES}, photos or a path, got {s.overlay}")
        named = {self.seen.name: self.seen}
        for condition in self.unseen:
            other = isinstance(condition, OtherEnv)
            if other and condition.env == s.env:
                raise UnswayedError(f"test env {s.env} is not unseen: it is the training env")
            if not other and (leak := self._leak(condition)):
                raise UnswayedError(leak)
            if (first := named.setdefault(condition.name, condition)) is not condition:
                both = [getattr(each, "env", each) for each in (first, condition)]
                raise UnswayedError(
                    f"{both[0]} and {both[1]} would both be logged as {condition.name!r}. "
                    f"Rename one{'' if other else ', or give it the ending :grey or :colour'}."
                )

    def for_training(self) -> Envs:
        # The CPU draws a frame while the GPU is busy with the update.
        s = self.settings
        return self.open(self.seen, s.num_envs, s.render_device or "cpu", training=True)

    def for_evaluation(self, condition: Condition, count: int, device: str) -> Envs:
        """Opens `count` envs, or as many as a vector env or an instance that has no copy holds."""
        if not isinstance(condition, OtherEnv):
            device = self.settings.render_device or device
            return self.open(condition, count, device, training=False)
        if not is_built_in(condition.env):
            background = Background.parse(condition.scenery or "none", self.settings.grey_footage)
            return self.own.open(condition.env, background, count, training=False)
        other = self._other(condition.env)
        scenery = other.named(condition.scenery) if condition.scenery else other.seen
        return other.for_evaluation(scenery, count, device)

    def can_open(self, condition: Condition) -> bool:
        """False where the env is the user's code, and a checkpoint alone names it."""
        env = condition.env if isinstance(condition, OtherEnv) else self.settings.env
        return self.own.can_open(env)

    def close(self) -> None:
        """Gives back what the envs hold outside this process."""
        self.own.close()
        for other in self._others.values():
            other.close()

    def _leak(self, condition: Any) -> str | None:
        """Why this scenery is not unseen, if it isn't."""
        return None

    def _same(self, condition: Any, earlier: str) -> bool:
        """Whether training on the scenery named `earlier` shows this one."""
        return False

    def _before(self, condition: Condition) -> str:
        """Whether a run that this one started from was trained on it."""
        kind = "env" if isinstance(condition, OtherEnv) else scenery_of(self.settings.env)
        for entry in self.settings.trained_before:
            its_kind, _, name = entry.partition("=")
            if its_kind != kind:
                continue
            if isinstance(condition, OtherEnv):
                if name == OWN_ENV and is_object(condition.env):
                    return "unchecked"
                if name == condition.env:
                    return "seen before"
            elif self._same(condition, name):
                return "seen before"
        return "unseen"

    def _other(self, env: str) -> "Conditions":
        """Of another built-in env. It is in training's scenery, if it has that kind."""
        if env not in self._others:
            s, shared = self.settings, {"render_device", "action_repeat", "threads", "carla"}
            if is_built_in(s.env) and scenery_of(env) == scenery_of(s.env):
                shared |= {"background", "grey_footage", "weather", "reward", "render_size"}
            values = s.model_dump(include=shared) | {"env": env, "preset": s.preset}
            self._others[env] = conditions_of(resolve(values))
        return self._others[env]


class Backgrounds(Conditions):
    def __init__(self, settings: Settings) -> None:
        background, tests = Background.parse(settings.background), settings.test_background
        if tests is None and background.source == "none" and not is_built_in(settings.env):
            tests = ()  # It may well have no mask.
        if tests is None:
            tests = ("simple",) if background.source == "photos" else ("photos",)
        tests = tuple(dict.fromkeys(str(Background.parse(test)) for test in tests))
        super().__init__(settings, background=str(background), test_background=tests)
        self.seen, self.unseen = self.named(str(background)), [self.named(test) for test in tests]

    def named(self, name: str) -> Background:
        return Background.parse(name, self.settings.grey_footage)

    def open(self, condition: Background, count: int, device: str, training: bool) -> Envs:
        if not is_built_in(self.settings.env):
            return self.own.open(self.settings.env, condition, count, training)
        from unswayed.envs.control.batch import ControlBatch  # Slow, and not always needed.

        s = self.settings
        return ControlBatch(s.env, condition, count, s.render_size, s.action_repeat, device)

    def _leak(self, condition: Background) -> str | None:
        s, shown = self.settings, {"training background": self.seen}
        if s.overlay != TEXTURES:
            shown["overlays"] = Background.parse(s.overlay)
        for where, scenery in shown.items():
            if condition.overlaps(scenery, s.render_size):
                return (
                    f"test background {condition} is not unseen: it shows scenery from the "
                    f"{where}, {scenery}"
                )
        return None

    def _same(self, condition: Background, earlier: str) -> bool:
        with suppress(UnswayedError):  # Footage that is gone can be known only by its name.
            return condition.overlaps(self.named(earlier), self.settings.render_size)
        return condition.source == self.named(earlier).source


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

    def _before(self, condition: Condition) -> str:
        return "all levels" if condition.name == "full" else super()._before(condition)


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

    def close(self) -> None:
        super().close()
        for simulator in self._simulators.values():
            simulator.close()

    def _leak(self, condition: Climate) -> str | None:
        if condition.overlaps(self.seen):
            return f"test weather {condition.name} is not unseen: part of it is in {self.seen.name}"
        return None

    def _same(self, condition: Climate, earlier: str) -> bool:
        return condition.overlaps(self.named(earlier))
