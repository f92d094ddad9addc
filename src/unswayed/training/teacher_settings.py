"""The settings that a student takes from its teacher, and a new teacher from its student."""

import os
from pathlib import Path
from typing import Any

from unswayed.envs.families import family_of
from unswayed.envs.ids import is_object
from unswayed.envs.own.family import Own
from unswayed.envs.own.sources import python_not_named
from unswayed.errors import UnswayedError
from unswayed.own_code import PICKLES, is_own
from unswayed.runs.header import read_header
from unswayed.runs.moving import as_here
from unswayed.settings.fields import FROM_STATE, RECORDED, Settings
from unswayed.settings.resolution import Values
from unswayed.settings.section import Role

DYNAMICS = {
    "env",
    "action_repeat",
    "action_range",
    "rate",
    "episode_steps",
    "success_at_end",
    "env_options",
    "reward",
    "visible_state",
}
"""What a teacher and its student share: these say what a step, a state and a success are."""
PICTURES = Settings.names(Role.SCENERY | Role.INPUT) | {"render_size", "grey_footage"}
"""Those that say what a teacher is shown, if it acts on pixels."""


def is_code(teacher: str) -> bool:
    """Whether it is the user's code, which a saved run alone must never import."""
    return is_object(teacher) or (is_own(teacher) and not os.path.exists(teacher))


def is_ours(teacher: str) -> bool:
    """Whether it is the path of one of our runs, checkpoints or policy files."""
    return (
        teacher not in (FROM_STATE, RECORDED)
        and not is_code(teacher)
        and (os.path.isdir(teacher) or Path(teacher).suffix.lower() not in (".onnx", *PICKLES))
    )


def spelt_out(teacher: str) -> str:
    """Makes a path absolute."""
    if not teacher:
        raise UnswayedError(f"the teacher's name is empty. Give {FROM_STATE}, or a policy.")
    if teacher in (FROM_STATE, RECORDED) or is_code(teacher):
        return teacher
    return os.path.abspath(os.path.expanduser(teacher))


def check_python_named(saved: Settings, named: Values) -> None:
    """Refuses to open a saved run's env here, if it ran elsewhere and the caller has not said."""
    if saved.env_python and "env_python" not in named and named.get("env", saved.env) == saved.env:
        raise python_not_named(saved.env_python)


def read_teacher(named: Values, begun: Settings | None) -> dict[str, Any]:
    """Returns what a student takes from the run that teaches it, which may since have gone."""
    if begun and begun.teacher == named["teacher"]:
        return _taken(begun, begun.dagger.state, named)
    path = Path(named["teacher"])
    return taught_by(as_here(read_header(path).config(), path), named)


def taught_by(teacher: Settings, named: Values) -> dict[str, Any]:
    """Returns the settings that lie beneath those that are `named` for the student of a run."""
    return _taken(teacher, teacher.from_state, named)


def for_new_teacher(student: Settings) -> dict[str, Any]:
    """Returns the settings of the run that trains a teacher from state."""
    shared = DYNAMICS | Settings.names(Role.MACHINE | Role.SPEED)
    shared |= {"seed", "read_as", "eval_steps", "eval_envs"}
    shared |= {"num_envs"} if family_of(student.env) is Own else set()
    budget = {"frames": frames} if (frames := student.dagger.teacher_frames) else {}
    return student.model_dump(include=shared) | {"preset": "teacher"} | budget


def _taken(source: Settings, reads_state: bool, named: Values) -> dict[str, Any]:
    family = family_of(source.env)
    if "env" not in named and family.is_code(source.env):
        raise UnswayedError(
            f"the env of {named['teacher']} is {source.env!r}, and a checkpoint alone imports no "
            "code. If you trust it, name it again with --env."
        )
    check_python_named(source, named)
    names = DYNAMICS if reads_state else DYNAMICS | PICTURES
    alike = family_of(named.get("env", source.env)) is family
    return source.model_dump(include=names if alike else set()) | {"dagger": {"state": reads_state}}
