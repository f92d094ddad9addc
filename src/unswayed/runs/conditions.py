"""The envs of a run, in the scenery that it trains on and in those that it is tested on.

Scenery is a background, a set of Procgen's levels or a weather, as the env has it.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from unswayed.envs import check_scenery, scenery_of
from unswayed.envs.driving.weather import Climate
from unswayed.envs.own.ids import OWN_ENV, EnvId, is_built_in, is_object, label_of
from unswayed.envs.own.sources import Envs
from unswayed.envs.procgen import Levels
from unswayed.errors import UnswayedError
from unswayed.runs.own_envs import OwnEnvs
from unswayed.scenery.backgrounds import Background
from unswayed.settings.fields import TEXTURES, Settings
from unswayed.settings.resolution import resolve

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

    def one_at_a_time(self, device: str) -> bool:
        """Whether batching episodes would cost more than it saves."""
        return False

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
        from unswayed.runs.sceneries import conditions_of  # Its classes are built on this one.

        if env not in self._others:
            s, shared = self.settings, {"render_device", "action_repeat", "threads", "carla"}
            if is_built_in(s.env) and scenery_of(env) == scenery_of(s.env):
                shared |= {"background", "grey_footage", "weather", "reward", "render_size"}
            values = s.model_dump(include=shared) | {"env": env, "preset": s.preset}
            self._others[env] = conditions_of(resolve(values))
        return self._others[env]
