"""The conditions of each kind of env: backgrounds, sets of levels and weathers."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from unswayed.envs import check_scenery, scenery_of
from unswayed.envs.driving import CARLA, open_simulator
from unswayed.envs.driving.batch import DrivingBatch
from unswayed.envs.driving.simulator import Simulator
from unswayed.envs.driving.weather import TRAINING_WEATHER, Climate
from unswayed.envs.own.ids import is_built_in, is_object
from unswayed.envs.own.sources import Envs, Source
from unswayed.envs.procgen import Levels, ProcgenBatch, check_fixed
from unswayed.errors import UnswayedError
from unswayed.runs.conditions import Condition, Conditions, OtherEnv
from unswayed.scenery.backgrounds import Background
from unswayed.settings.fields import OF_OWN_ENVS, TEXTURES, Settings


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
            shown["overlays"] = replace(Background.parse(s.overlay), changes=self.seen.changes)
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

    def one_at_a_time(self, device: str) -> bool:
        # Drawing is nearly all of a step, and a batch draws every car until its last one stops.
        return (self.settings.render_device or device) == "cpu"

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
