"""The conditions of a run: its env in the scenery of training, and whatever it is tested on."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike

from unswayed.envs.families import family_of, settings_for
from unswayed.envs.family import Family, Seen, seen_background
from unswayed.envs.ids import is_object
from unswayed.envs.own.failures import close
from unswayed.envs.own.sources import Sources
from unswayed.envs.protocol import Envs
from unswayed.envs.recorded.family import Recorded, env_of_data
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background
from unswayed.settings.fields import TEXTURES, Settings, validate
from unswayed.settings.section import Role


@dataclass(frozen=True)
class Condition:
    env: str
    scenery: str
    name: str
    """What logs and tables call it."""


class Conditions:
    """Opens a run's envs, and knows how much of each condition training has seen."""

    def __init__(
        self, settings: Settings, sources: Sources | None = None, memory: Iterable[Seen] = ()
    ) -> None:
        """`sources` holds the user's envs that may be opened, and `memory` what has been seen."""
        refuse_misplaced(settings)
        self.sources, self.memory = sources or Sources(), list(memory)
        overlay = settings.overlay
        overlay = overlay if overlay == TEXTURES else str(Background.parse(overlay))
        kind = family_of(settings.env)
        settled = {"overlay": overlay, "test_background": ()}
        settled |= kind(settings, self.sources).settled()
        self.settings = s = settings.model_copy(update=settled)
        """With absolute paths, and the default conditions filled in."""
        self.family = kind(s, self.sources)
        self._families = {s.env: self.family}
        self.seen, *self.unseen = (self._condition(s.env, each) for each in self.family.sceneries())
        self.unseen += [self._condition(env) for env in dict.fromkeys(s.test_env)]
        self.validation = self._named(s.validate_on) or self.seen
        """Where the best policy is chosen. If that is one of the `unseen`, it is no test."""

    def family_of(self, env: str) -> Family:
        if env not in self._families:
            kind = family_of(env)
            self._families[env] = kind(settings_for(kind.beside(env, self.family)), self.sources)
        return self._families[env]

    def find(self, env: str | None = None, **sceneries: str | None) -> Condition:
        """Takes an env and a scenery by its kind, as in `weather="dusk"`. By default training's."""
        family = self.family_of(env or self.settings.env)
        scenery = named_scenery(family, sceneries)
        if family is self.family and scenery is None:
            return self.seen
        return self._condition(family.env, scenery)

    def add_data(self, folder: str | PathLike[str]) -> str:
        """Returns an env that stands for a data set other than training's."""
        named = env_of_data(folder)
        env = named["env"] + "-2" * (named["env"] == self.settings.env)
        if env not in self._families or self._families[env].settings.data != named["data"]:
            given = Recorded.beside(env, self.family) | {"data": named["data"]}
            self._families[env] = Recorded(validate(Recorded.defaults | given), self.sources)
        return env

    def halt(self) -> None:
        """Closes every env, even one that the caller built, as it may be a robot."""
        with ExitStack() as closing:
            closing.callback(self.close)
            for source in self.sources.named.values():
                if not source.builds:
                    closing.callback(close, source.main(), source.name)

    def check(self) -> None:
        """Reads all footage and remembers training's. Refuses a test that is not unseen."""
        s = self.settings
        self.family.check()
        self.remember()
        if s.env in s.test_env:
            raise UnswayedError(f"test env {s.env} is not unseen: it is the training env")
        named = {self.seen.name: self.seen}
        for condition in self.unseen:
            if seen := self._seen_in(condition, earlier=False):
                overlaid = s.overlay != TEXTURES and seen is self.memory[1]
                raise UnswayedError(
                    f"test {seen.kind} {condition.scenery} is not unseen: part of it is in "
                    f"{seen.scenery}, which training shows{' as overlays' * overlaid}"
                )
            if (first := named.setdefault(condition.name, condition)) is not condition:
                both = [c.scenery if c.env == s.env else c.env for c in (first, condition)]
                tone = ", or give it the ending :grey or :colour" * (condition.env == s.env)
                raise UnswayedError(
                    f"{both[0]} and {both[1]} would both be logged as {condition.name!r}. "
                    f"Rename one{tone}."
                )
        self._check_validation()

    def remember(self) -> None:
        """Adds the scenery and the overlays of training, as they are now, to the memory."""
        s, now = self.settings, [self.family.seen(self.seen.scenery)]
        if s.overlay != TEXTURES:
            overlay = Background.parse(s.overlay)
            if not overlay.clips(s.render_size):
                raise UnswayedError(f"overlay must be {TEXTURES}, photos or a path, got {overlay}")
            changes = Background.parse(s.background).adding(s.vary).changes
            now.append(seen_background(s, replace(overlay, changes=changes)))
        # Footage that has been replaced since the run began was seen all the same.
        current = {None, *(seen.digest for seen in now)}
        self.memory = now + [old for old in self.memory if old.earlier or old.digest not in current]

    def exposure(self) -> dict[str, str]:
        """For each of the run's conditions by name, how much of it training saw."""
        found = {self.seen.name: "seen"} | {c.name: self._before_this_run(c) for c in self.unseen}
        if found[self.validation.name] == "unseen":
            found[self.validation.name] = "validation"
        return found

    def exposure_of(self, condition: Condition) -> str:
        """The same for any condition, which `check` may not have seen."""
        s = self.settings
        if condition == self.seen:
            return "seen"
        if condition.env not in (s.env, *s.test_env) and is_object(s.env):
            return "unchecked"  # It may be the training env, built in another way.
        try:
            shown, validated = self._seen_in(condition, earlier=False), self._validated(condition)
        except UnswayedError:  # The footage is gone, and the run kept no fingerprint of it.
            return "unchecked"
        if shown:
            return "seen in training"
        exposure = self._before_this_run(condition)
        return "validation" if exposure == "unseen" and validated else exposure

    def for_training(self) -> Envs:
        return self.paced(self._for_training())

    def for_evaluation(self, condition: Condition, count: int, device: str) -> Envs:
        """Opens `count` envs, or as many as there can be: one robot, or a vector env's own."""
        return self.paced(self._for_evaluation(condition, count, device))

    def paced(self, envs: Envs) -> Envs:
        """Holds envs to the run's rate, if it has one."""
        if self.settings.rate and not envs.recorded:
            envs.rate = envs.metadata["render_fps"] = self.settings.rate
        return envs

    def eval_envs(self, condition: Condition, device: str) -> int:
        """How many episodes of this condition to play at once."""
        s = self.settings
        return s.eval_envs or self.family_of(condition.env).eval_envs(s.render_device or device)

    def close(self) -> None:
        with ExitStack() as closing:  # Each is closed, even if another fails to.
            closing.callback(self.sources.close)
            for family in self._families.values():
                closing.callback(family.close)

    def _for_training(self) -> Envs:
        # The CPU draws a frame while the GPU is busy with the update.
        s = self.settings
        where = self.seen.scenery, s.num_envs, s.render_device or "cpu"
        if s.from_state:
            return self.family.open_state(s.num_envs, training=True)
        if s.teacher:
            return self.family.open_for_student(*where, s.dagger.state, s.dagger.masks)
        return self.family.open(*where, training=True)

    def _for_evaluation(self, condition: Condition, count: int, device: str) -> Envs:
        if self.settings.from_state:
            return self.family_of(condition.env).open_state(count, training=False)
        device = self.settings.render_device or device
        return self.family_of(condition.env).open(condition.scenery, count, device, False)

    def _condition(self, env: str, scenery: str | None = None) -> Condition:
        family = self.family_of(env)
        found = family.sceneries()[0] if scenery is None else family.find(scenery)
        words = [] if family is self.family else [family.env_label(env)]
        words += [] if scenery is None else [family.label(found)]
        return Condition(env, found, "-".join(words))

    def _named(self, name: str | None) -> Condition | None:
        return next((each for each in (self.seen, *self.unseen) if each.name == name), None)

    def _check_validation(self) -> None:
        if (name := self.settings.validate_on) is None:
            return
        if not self._named(name):
            names = ", ".join(each.name for each in (self.seen, *self.unseen))
            raise UnswayedError(
                f"validate_on must be the name of one of the run's conditions ({names}), got "
                f"{name!r}. To add one, list it among the tests, as with --test-background."
            )
        for test in self.unseen:
            if test != self.validation and self._validated(test):
                raise UnswayedError(
                    f"{test.name} would be no fair test: part of it is in {name}, on which the "
                    "best policy is chosen. Validate on other scenery."
                )

    def _validated(self, condition: Condition) -> bool:
        """Whether some of it is in a validation set, and so has a say in the best policy."""
        chosen = self.validation
        if chosen == self.seen or condition.env != chosen.env:
            return False
        family = self.family_of(chosen.env)
        return condition == chosen or family.overlaps(
            condition.scenery, family.seen(chosen.scenery)
        )

    def _seen_in(self, condition: Condition, earlier: bool) -> Seen | None:
        """What showed this scenery of the training env, in this run or else in an earlier one."""
        family = self.family
        for seen in self.memory if condition.env == family.env else ():
            comparable = seen.earlier == earlier and seen.kind == family.scenery_kind
            if comparable and family.overlaps(condition.scenery, seen):
                return seen
        return None

    def _before_this_run(self, condition: Condition) -> str:
        if remark := self.family_of(condition.env).remark(condition.scenery):
            return remark
        envs = {seen.env for seen in self.memory if seen.earlier}
        if condition.env != self.settings.env:
            if condition.env in envs:
                return "seen before"
            return (
                "unchecked" if is_object(condition.env) and any(map(is_object, envs)) else "unseen"
            )
        try:
            return "seen before" if self._seen_in(condition, earlier=True) else "unseen"
        except UnswayedError:  # As in `exposure_of`.
            return "unchecked"


def named_scenery(family: Family, sceneries: dict[str, str | None]) -> str | None:
    """Picks the family's own kind out of sceneries by kind, and refuses any other."""
    for kind, scenery in sceneries.items():
        if scenery is not None and kind in ("scenery", family.scenery_kind):
            continue
        if scenery is not None and (kind, scenery) != ("background", "none"):
            raise _takes_no(family.env, kind)
    own = sceneries.get(family.scenery_kind)
    return sceneries.get("scenery") if own is None else own


def refuse_misplaced(s: Settings) -> None:
    """Refuses scenery of another family, and ways of reading an env that no env of the run has."""
    for name in sorted(Settings.names(Role.SCENERY) - set(family_of(s.env).Options.model_fields)):
        if getattr(s, name) not in (None, (), "none", ("none",)):
            raise _takes_no(s.env, name.rpartition("_")[2])
    for name in sorted(Settings.names(Role.INPUT) - read_by_envs(s)):
        if getattr(s, name) and not s.data:  # A clone may be scored in any env later on.
            raise UnswayedError(f"{name} is for an env of your own, and {s.env} is built in")


def read_by_envs(s: Settings) -> set[str]:
    """The settings that the families of a run's envs read."""
    sections = (family_of(env).Options for env in (s.env, *s.test_env))
    return {"env_options", *(name for section in sections for name in section.model_fields)}


def _takes_no(env: str, kind: str) -> UnswayedError:
    own = family_of(env).scenery_kind
    return UnswayedError(f"{env} takes no {kind}. Its scenery is set by its {own}.")
