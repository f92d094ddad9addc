"""The family whose env is a data set. Its id is `data/NAME`, and the setting `data` its path."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from unswayed.datasets.keys import key_of
from unswayed.envs.family import BackgroundFamily, Family, Seen
from unswayed.envs.ids import label_of
from unswayed.envs.parts import STATE
from unswayed.envs.recorded.playback import Playback
from unswayed.envs.recorded.recordings import Recordings
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background
from unswayed.settings.envs import BackgroundSettings
from unswayed.settings.fields import FROM_STATE, RECORDED, validate
from unswayed.settings.learners import CorruptionKind
from unswayed.settings.recordings import RecordedSettings
from unswayed.settings.resolution import Values

PREFIX, SEVERITY = "data/", 2


class _Options(RecordedSettings, BackgroundSettings):
    pass


class Recorded(BackgroundFamily):
    """Its sceneries are backgrounds, which are laid over the frames, and corruptions."""

    name = "recorded"
    Options = _Options
    defaults: ClassVar[dict[str, Any]] = {"background": "none"}

    @cached_property
    def recordings(self) -> Recordings:
        s = self.settings
        if not s.data:
            raise UnswayedError(f"{self.env} stands for recordings. Name their folder with --data.")
        found = Recordings(s.data, s.data_keys, s.held_out if s.teacher else 0, s.data_memory_gb)
        if s.teacher and s.data_keys is None:  # No robot is told where a simulator's objects are.
            found.parts.pop(key_of(STATE, is_camera=False), None)
        return found

    def open(self, scenery: str, count: int, device: str, training: bool) -> Playback:
        return self._open(scenery, count, training, full_size=False)

    def open_for_student(
        self, scenery: str, count: int, device: str, state: bool, masks: bool
    ) -> Playback:
        # With no teacher, the caller is scoring a policy from elsewhere.
        return self._open(scenery, count, bool(self.settings.teacher), full_size=True)

    def sceneries(self) -> list[str]:
        return [*super().sceneries(), *self._corruptions]

    def settled(self) -> dict[str, Any]:
        background, *tests = super().sceneries()
        return {"background": background, "test_background": tuple(tests)}

    def find(self, scenery: str) -> str:
        return scenery if self.corruption(scenery) else super().find(scenery)

    def corruption(self, scenery: str) -> tuple[CorruptionKind, int] | None:
        return self._corruptions.get(scenery)

    def alternatives(self, scenery: str) -> list[str]:
        return [each for each in ["photos"] if each != scenery]

    def label(self, scenery: str) -> str:
        return "clean" if scenery == "none" else super().label(scenery)

    def overlaps(self, scenery: str, seen: Seen) -> bool:
        return not self.corruption(scenery) and super().overlaps(scenery, seen)

    def remark(self, scenery: str) -> str | None:
        s, corruption = self.settings, self.corruption(scenery)
        if not s.teacher:  # They are not the run's own, but may share episodes with those.
            return "unchecked"
        trained = s.dagger.corrupt if s.dagger.repaint else ()
        return "seen" if corruption and corruption[0] in trained else None

    def has_scripted_teacher(self) -> bool:
        return True

    def side_by_side(self) -> bool:
        return False  # Each process would spend the whole memory budget.

    def recorded_episodes(self) -> int:
        return len(self.recordings.scored)

    def check(self) -> None:
        s = self.settings
        if s.background != "none" or s.vary:
            raise UnswayedError(
                "recordings cannot be drawn again, so they take neither --background nor --vary. "
                "To train with your own pictures over them, give --overlay."
            )
        if s.observe and not s.test_env:
            raise UnswayedError(
                "--observe is for an env. Name a data set's parts with --data-keys."
            )
        for background in map(self.background, super().sceneries()):
            background.check_plain()

    @classmethod
    def training_on(cls, scenery: str) -> dict[str, Any]:
        return {}

    @classmethod
    def beside(cls, env: str, training: Family) -> dict[str, Any]:
        return training.settings.model_dump(include={"data_memory_gb"}) | {"env": env}

    @property
    def _corruptions(self) -> dict[str, tuple[CorruptionKind, int]]:
        return {f"{kind}-{SEVERITY}": (kind, SEVERITY) for kind in self.settings.test_corruption}

    def _open(self, scenery: str, count: int, training: bool, full_size: bool) -> Playback:
        episodes = self.recordings.training if training else self.recordings.scored
        background = Background("none") if self.corruption(scenery) else self.background(scenery)
        return Playback(self.recordings, episodes, count, background, full_size)


def env_of_data(folder: str | os.PathLike[str]) -> dict[str, str]:
    """Returns the settings that make a data set the env."""
    if not os.fspath(folder):
        raise UnswayedError("the data set's name is empty. Give its folder.")
    path = os.path.abspath(os.path.expanduser(folder))
    return {"env": PREFIX + label_of(Path(path).name), "data": path}


def as_cloning(named: Values) -> dict[str, Any]:
    """Spells out a command that names `data`. Any env that it names too becomes a test."""
    given = validate(named)
    if given.data is None:
        return dict(named)
    spelt: dict[str, Any] = env_of_data(given.data)
    if "env" in named and not given.env.startswith(PREFIX):
        spelt["test_env"] = (given.env, *given.test_env)
    spelt |= {"teacher": RECORDED} if given.teacher in (None, FROM_STATE) else {}
    return {**named, **spelt, **({} if given.held_out else {"eval_episodes": 0})}
