"""The command that would harden an audited policy."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

from unswayed.auditing.results import TrialScore
from unswayed.auditing.subject import Subject
from unswayed.envs.conditions import Conditions
from unswayed.envs.families import settings_for
from unswayed.envs.family import Family
from unswayed.nn.corruptions import CORRUPTIONS
from unswayed.runs.folder import RunFolder
from unswayed.settings.fields import RECORDED, nested
from unswayed.training.evaluable import Evaluable
from unswayed.training.foreign_agent import ForeignAgent
from unswayed.training.teacher_settings import DYNAMICS, PICTURES

OUT = "runs/hardened"


def hardening(
    subject: Subject, agent: Evaluable, broken: Iterable[TrialScore], family: Family
) -> str:
    """Returns a command line, or a line of Python if the policy or its env is an object."""
    kinds = {score.trial.corruption.kind for score in broken if score.trial.corruption}
    named: dict[str, Any] = {"teacher": subject.path, "env": subject.env}
    if subject.is_ours:
        kinds |= set(agent.settings.dagger.corrupt)
        named |= {"encoder.kind": subject.encoder}
        if (
            subject.path
            and not family.settings.data
            and (first := RunFolder(Path(subject.path)).teacher).is_dir()
        ):
            # The teacher from state is the better one, and the student need not start anew.
            named |= {"teacher": str(first), "start_from": subject.path}
        named |= subject.settings
    named |= {"env_python": agent.conditions.sources.python}
    named = {name: value for name, value in named.items() if value is not None}
    if family.settings.data:
        named |= {"data": family.settings.data}
    elif isinstance(agent, ForeignAgent):
        named |= _as_audited(agent)
    for clean in subject.scenery.values():
        named |= family.training_on(clean)
    named |= {"dagger.corrupt": [kind for kind in CORRUPTIONS if kind in kinds]} if kinds else {}
    named |= {"out": _free_folder()}
    if cloned := agent.settings.teacher == RECORDED:  # Its recordings teach better than it does.
        named = {"data": agent.settings.data} | named
        named.pop("teacher", None)
    if subject.path and isinstance(subject.env, str | None):
        return shlex.join(["unswayed", "distill", *_flags(named)])
    code = {name: repr(value) for name, value in nested(named).items()}
    code |= {} if subject.path or cloned else {"teacher": "policy"}
    code |= {} if isinstance(subject.env, str | None) else {"env": "env"}
    return f"unswayed.Agent({', '.join(f'{n}={value}' for n, value in code.items())}).learn()"


def _free_folder() -> str:
    folders = chain([OUT], (f"{OUT}-{number}" for number in count(2)))
    return next(folder for folder in folders if not Path(folder).exists())


def _as_audited(agent: ForeignAgent) -> dict[str, Any]:
    """Returns the settings under which a student's env shows its teacher what the audit did."""
    s = agent.settings
    usual = Conditions(settings_for({"env": s.env, "teacher": agent.policy.name})).settings
    names = {name for name in DYNAMICS | PICTURES | {"carla"} if not name.startswith("test_")}
    ours, theirs = (each.model_dump(include=names) for each in (s, usual))
    differing = {name: value for name, value in ours.items() if value != theirs[name]}
    state = {"dagger.state": False} if agent.policy.sees_our_frames else {}
    return {"env": s.env} | differing | state


def _flags(named: Mapping[str, Any]) -> Iterator[str]:
    for name, value in named.items():
        group, dot, last = name.replace("_", "-").rpartition(".")
        if name == "carla":
            yield from _flags({f"carla.{key}": each for key, each in value.items()})
        elif isinstance(value, bool):
            yield f"--{group}{dot}{'' if value else 'no-'}{last}"
        else:
            yield from (f"--{group}{dot}{last}", *_words(value))


def _words(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [word for each in value for word in _words(each)]
    return [str(value)]
