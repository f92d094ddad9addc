"""What a report needs to know about a run's settings, worked out once for all of its seeds."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from unswayed.envs.conditions import Conditions, read_by_envs
from unswayed.envs.families import settings_for
from unswayed.envs.family import BackgroundFamily
from unswayed.runs.header import Config
from unswayed.settings.envs import BackgroundSettings
from unswayed.settings.fields import Settings, flatten
from unswayed.settings.resolution import idle_settings
from unswayed.settings.section import Role, Section

NOT_OF_A_ROW = {
    *Settings.names(Role.IDENTITY | Role.MACHINE | Role.SCENERY | Role.MONITORING),
    *BackgroundSettings.model_fields.keys() - {"vary", "vary_probability"},
    "learner",
}
DISTILLED, FROM_STATE = "distilled", "from state"


class Setup:
    """The settings of runs that differ only in their seed. Making it opens no env and no footage.

    Attributes:
        task: What the report calls the env. Unless it is renamed, that is the env's id without
            the folders that depend on the machine.
        kind: `DISTILLED`, `FROM_STATE`, or empty for a run that learns from pixels and reward.
        conditions: Each condition by its name in eval.csv. That of training comes first.
        backgrounds: The background of each condition that has one, by the same names.
        protocol: The settings that runs must share for their scores to be compared.
        values: By dotted name, the other settings that could change what is learnt.
        labels: What the report calls each condition. `label_conditions` fills it in.
    """

    def __init__(self, config: Config) -> None:
        found = Conditions(config.settings)
        s, family = found.settings, found.family
        self.settings, self.footage, self.task = s, config.footage, portable(s.env)
        self.kind = DISTILLED if s.teacher else FROM_STATE if s.from_state else ""
        self.conditions = {each.name: each for each in (found.seen, *found.unseen)}
        self.backgrounds = {
            name: family.background(each.scenery)
            for name, each in self.conditions.items()
            if each.env == s.env
            and isinstance(family, BackgroundFamily)
            and not family.corruption(each.scenery)
        }
        idle = idle_settings(s, read_by_envs(s))
        shared = {*Settings.names(Role.PROTOCOL), *family.protocol}
        self.protocol = {n: None if n in idle else getattr(s, n) for n in sorted(shared)}
        del self.protocol["frames"]  # Budgets may differ, since the tables show them.
        # A preset asks only whether a teacher reads the state.
        teacher = s.teacher and ("state" if s.dagger.state else "pixels")
        chosen = s.preset, s.env, s.method, s.learner, s.encoder.kind
        self._usual = preset_values(*chosen, teacher, bool(s.demos))
        # Another method's or learner's group is left out, so its values are never compared.
        unread = {name for name, group in s if isinstance(group, Section) and name in idle}
        self.values = {
            name: self._usual.get(name) if name in idle else value
            for name, value in flatten(s.model_dump(exclude=NOT_OF_A_ROW | shared | unread)).items()
        }
        # The seed of a starting point or of a teacher does not make it another experiment.
        noise = r"[-_/,]?seed[-_=]?\d+|/(checkpoint|policy)\.safetensors$"
        for name, path in ("start_from", s.start_from), ("teacher", s.teacher), ("demos", s.demos):
            self.values |= {name: re.sub(noise, "", path)} if path else {}
        self.labels: dict[str, str] = {}

    @property
    def trained_on(self) -> str:
        """The label of the condition of training."""
        return next(iter(self.labels.values()))

    @property
    def place(self) -> tuple[str, str]:
        """The task and the condition of training. Runs are compared only if they share these."""
        return self.task, self.trained_on

    def changes(self) -> dict[str, Any]:
        """Returns those of its `values` that differ from its preset's."""
        return {key: value for key, value in self.values.items() if value != self._usual.get(key)}


def free_keys(setups: Sequence[Setup]) -> dict[str, None]:
    """Returns the keys that these have in groups such as `options`, with the value of one unset."""
    free = {name for name, field in Settings.model_fields.items() if field.default == {}}
    return {key: None for each in setups for key in each.values if key.partition(".")[0] in free}


def portable(env: str) -> str:
    """Returns an env's id with at most one folder of its file's absolute path."""
    return re.sub(r"^/[^:(]*/(?=[^/:(]*/)", "", env)


@cache
def preset_values(
    preset: str,
    env: str,
    method: str,
    learner: str,
    encoder: str,
    teacher: str | None = None,
    demos: bool = False,
) -> dict[str, Any]:
    """Returns a preset's settings by dotted name. Another kind of encoder counts as a change."""
    named = {"preset": preset, "env": env, "method": method, "learner": learner, "teacher": teacher}
    named |= {"demos": "demos"} if demos else {}
    plain = settings_for(named)
    kind = plain.encoder.kind
    usual = plain if kind == encoder else settings_for(named, {"encoder": {"kind": encoder}})
    return flatten(usual.model_dump()) | {"encoder.kind": kind}
