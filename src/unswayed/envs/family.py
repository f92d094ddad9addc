"""A family of envs: all that the rest of the program knows about one kind of env."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import ValidationError

from unswayed.envs.drawing.variation import NO_CHANCES, Chances
from unswayed.envs.ids import label_of
from unswayed.envs.protocol import Envs
from unswayed.envs.single import SingleEnv
from unswayed.errors import UnswayedError, unknown
from unswayed.scenery.backgrounds import BUILT_IN, CHANGES, Background
from unswayed.settings.envs import BackgroundSettings
from unswayed.settings.fields import Settings, explain
from unswayed.settings.learners import CorruptionKind
from unswayed.settings.section import Section

if TYPE_CHECKING:
    from unswayed.envs.own.sources import Sources

MOST_EVAL_ENVS = 32


@dataclass(frozen=True, eq=False)
class Seen:
    """Scenery that an agent's weights were trained on."""

    env: str
    kind: str
    """The `scenery_kind` of the env's family."""
    scenery: str
    earlier: bool = False
    """Whether it was seen by a run that this one started from."""
    digest: str | None = None
    fingerprint: np.ndarray | None = None
    """With the digest, it identifies footage wherever that is now."""


class Family:
    """One instance serves one env of one run. Making it opens nothing.

    A subclass defines `open` and `sceneries`, and is added to `FAMILIES`. A scenery is a text that
    only its family reads, such as a background or a weather.
    """

    name: ClassVar[str]
    """What a preset's cases call it."""
    Options: ClassVar[type[Section]] = Section
    """The settings that it reads. Any that have no flag of their own come from `env_options`."""
    defaults: ClassVar[dict[str, Any]] = {"background": "none"}
    """Settings that lie beneath every preset."""
    scenery_kind: ClassVar[str] = "scenery"
    """The argument by which `eval` and `make` name a scenery."""
    looks_only: ClassVar[bool] = True
    """Whether a scenery changes the pictures and nothing else."""
    samples_actions: ClassVar[bool] = False
    """Whether evaluation samples the policy's actions."""
    protocol: ClassVar[tuple[str, ...]] = ()
    """Settings that its scores depend on, beside those marked `Role.PROTOCOL`."""
    packages: ClassVar[tuple[str, ...]] = ()
    """Those whose versions a run records."""
    aspect: ClassVar[int] = 1
    """A frame's width over its height, for sizing a job whose env is `exclusive`."""

    def __init__(self, settings: Settings, sources: "Sources") -> None:
        self.env, self.settings, self.sources = settings.env, settings, sources
        flags = settings.model_dump(include=set(self.Options.model_fields))
        try:
            self.options: Any = self.Options.model_validate(flags | settings.env_options)
        except ValidationError as error:
            raise explain(error, self.Options.model_fields, prefix="env_options.") from None

    def open(self, scenery: str, count: int, device: str, training: bool) -> Envs:
        """Opens `count` envs, or as many as it can, which draw their frames on `device`."""
        raise NotImplementedError

    def open_state(self, count: int, training: bool) -> Envs:
        """Opens envs that draw nothing. Their observation has one part, a vector named `STATE`."""
        raise UnswayedError(
            f"{self.env} does not give its state, so no teacher can learn from that. "
            "Name a policy that you have with --teacher."
        )

    def open_for_student(
        self, scenery: str, count: int, device: str, state: bool, masks: bool
    ) -> Envs:
        """Opens training envs whose observation adds parts to the usual ones.

        With `state` it has `STATE`. With `masks` it has a mask for each camera that can give one.
        """
        return self.open(scenery, count, device, training=True)

    def sceneries(self) -> list[str]:
        """Returns the scenery of training, and then those of the tests."""
        raise NotImplementedError

    def find(self, scenery: str) -> str:
        """Returns the one spelling of a scenery that a user has named, or refuses it."""
        if scenery not in self.sceneries():
            raise unknown(self.scenery_kind, scenery, self.sceneries())
        return scenery

    def alternatives(self, scenery: str) -> list[str]:
        """Returns the sceneries that an audit tries in place of this one."""
        return [each for each in self.sceneries() if each != scenery and self.looks_only]

    def label(self, scenery: str) -> str:
        """Returns what logs and tables call a scenery."""
        return scenery

    def settled(self) -> dict[str, Any]:
        """Returns the settings that name its sceneries, with any defaults filled in."""
        return {}

    def seen(self, scenery: str) -> Seen:
        """Returns what a run keeps about a scenery that it trains on."""
        return Seen(self.env, self.scenery_kind, scenery)

    def overlaps(self, scenery: str, seen: Seen) -> bool:
        """Whether training on `seen`, which is of its kind, shows some of this scenery."""
        return scenery == seen.scenery

    def remark(self, scenery: str) -> str | None:
        """Returns what to call a scenery that is neither seen nor unseen."""
        return None

    def corruption(self, scenery: str) -> tuple[CorruptionKind, int] | None:
        """Returns the kind and the severity of a corruption, if a scenery stands for one."""
        return None

    def recorded_episodes(self) -> int | None:
        """Returns how many episodes there are to score, unless new ones can always be played."""
        return None

    def has_scripted_teacher(self) -> bool:
        """Whether its envs give `scripted_actions`, so that no teacher has to be trained."""
        return False

    def best_return(self) -> float | None:
        """Returns the highest return that an episode can have, if that is known."""
        return None

    def eval_envs(self, device: str) -> int:
        """Returns how many episodes an evaluation should play at once, unless the user says."""
        return MOST_EVAL_ENVS

    def exclusive(self) -> str | None:
        """Returns the name of a server that only one run may use at a time, if there is one."""
        return None

    def side_by_side(self) -> bool:
        """Whether several instances are known to be safe at once, as those of a robot are not."""
        return True

    def check(self) -> None:
        """Refuses settings that it could not train with."""

    def single(self, scenery: str, device: str) -> gym.Env[Any, Any]:
        """Opens what `unswayed.make` gives."""
        return SingleEnv(self.open(scenery, 1, device, training=True), self.settings.frame_stack)

    def close(self) -> None:
        """Gives back whatever its envs hold outside this process."""

    @classmethod
    def training_on(cls, scenery: str) -> dict[str, Any]:
        """Returns the settings that train on this scenery."""
        return {cls.scenery_kind: scenery} if cls.scenery_kind in Settings.model_fields else {}

    @classmethod
    def env_label(cls, env: str) -> str:
        """Returns an env's name for logs and folders."""
        return label_of(env)

    @classmethod
    def is_code(cls, env: str) -> bool:
        """Whether this env is the user's code, which a saved run alone must never import."""
        return False

    @classmethod
    def is_discrete(cls, env: str, sources: "Sources") -> bool:
        """Whether its actions are discrete, so that PPO is the default learner."""
        return False

    @classmethod
    def beside(cls, env: str, training: "Family") -> dict[str, Any]:
        """Returns the settings of `env` as a test for a run of another env."""
        shared = {"preset", "render_device", "action_repeat", "threads", "eval_envs", "carla"}
        if isinstance(training, cls):
            shared |= {*cls.Options.model_fields, "render_size", "env_options"}
        return training.settings.model_dump(include=shared) | {"env": env}


class BackgroundFamily(Family):
    """A family whose scenery is a background."""

    Options: ClassVar[type[Section]] = BackgroundSettings
    defaults: ClassVar[dict[str, Any]] = {}
    scenery_kind = "background"

    def background(self, scenery: str) -> Background:
        return Background.parse(scenery, self.settings.grey_footage)

    def chances(self, training: bool) -> Chances:
        """Returns the changes that only some episodes have, which only training makes."""
        s = self.settings
        return Chances(s.vary, s.vary_probability) if training else NO_CHANCES

    def default_tests(self, background: Background) -> tuple[str, ...]:
        return ("simple",) if background.source == "photos" else ("photos",)

    def sceneries(self) -> list[str]:
        background, tests = self.background(self.settings.background), self.settings.test_background
        tests = self.default_tests(background) if tests is None else tests
        return [str(background), *dict.fromkeys(map(self.find, tests))]

    def find(self, scenery: str) -> str:
        return str(self.background(scenery))

    def alternatives(self, scenery: str) -> list[str]:
        clean = self.background(scenery)
        changed = [clean.adding([change]) for change in CHANGES if change != "floor"]
        named = [*BUILT_IN, "photos+floor", *map(str, changed)]
        return [each for each in named if each != scenery]

    def label(self, scenery: str) -> str:
        return self.background(scenery).name

    def settled(self) -> dict[str, Any]:
        background, *tests = self.sceneries()
        return {"background": background, "test_background": tuple(tests)}

    def seen(self, scenery: str) -> Seen:
        return seen_background(self.settings, self.background(scenery).adding(self.settings.vary))

    def overlaps(self, scenery: str, seen: Seen) -> bool:
        ours, theirs = self.background(scenery), self.background(seen.scenery)
        if seen.digest and ours.digest() == seen.digest:  # Even blank footage is itself.
            return set(ours.changes) <= set(theirs.changes)
        return ours.overlaps(theirs, self.settings.render_size, seen.fingerprint)


def seen_background(settings: Settings, background: Background) -> Seen:
    """Reads its footage, and returns what a run keeps about it."""
    fingerprint = background.fingerprint(settings.render_size)
    return Seen(
        settings.env, "background", str(background), False, background.digest(), fingerprint
    )
