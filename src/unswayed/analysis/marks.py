"""Marks the runs whose training used more than pixels and reward."""

import re
from collections.abc import Iterable

from unswayed.runs.folder import Status
from unswayed.settings.fields import Settings

KINDS = ("state", "masks", "teacher", "demos")
ADAPTED_MARK = " (adapted)"
NOTE = (
    " Brackets mark training that used the simulator's state, masks, a teacher or "
    "demonstrations, which the papers' methods do not."
)
_MARK = re.compile(rf" \[({'|'.join(KINDS)})[a-z, ]*\]")


def used_by(s: Settings, status: Status) -> tuple[str, ...]:
    """Returns what a run used. The settings speak for a run whose status is old or lost."""
    implied = {
        "state": s.privileged or s.from_state or s.dagger.state,
        "teacher": s.teacher,
        "demos": s.demos,
    }
    return tuple(kind for kind in KINDS if kind in status.used or implied.get(kind))


def mark(used: tuple[str, ...], is_student: bool = False) -> str:
    """Returns what follows a run's name. That a student had a teacher may go without saying."""
    shown = [kind for kind in used if not (is_student and kind == "teacher")] or used
    return f" [{', '.join(shown)}]" if shown else ""


def marked(labels: Iterable[str]) -> list[str]:
    return list(filter(_MARK.search, labels))


def footnote(labels: Iterable[str]) -> str:
    """Returns the end of the note under a table or a figure that shows these labels."""
    return NOTE if marked(labels) else ""
