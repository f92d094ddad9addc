"""Chooses the few runs whose checkpoints a report opens."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from unswayed.analysis.records import Record
from unswayed.analysis.study import Study
from unswayed.errors import unknown

MOST_AGENTS = 6


class Request(NamedTuple):
    """The command's flags that say which checkpoints to open."""

    most: int = MOST_AGENTS
    task: str | None = None
    env: str | None = None
    """The user's own code, which is imported only if it is named here."""
    encoder: str | None = None
    env_python: str | None = None


def choose(study: Study, request: Request) -> tuple[dict[str, Record], str]:
    """Returns a run for each row, the best first, and a note. All share a task and a scenery."""
    if request.task is not None and request.task not in study.tasks:
        raise unknown("task", request.task, study.tasks)
    if not request.most:
        return {}, "Skipped, as asked."
    groups: dict[tuple[str, str], dict[str, Record]] = defaultdict(dict)
    for row, runs in study.rows.items():
        for run in sorted(runs, key=lambda run: run.seed):
            task = run.setup.task
            files = run.folder.checkpoint, run.folder.policy
            wanted = request.task in (None, task) and not run.setup.settings.from_state
            if wanted and any(file.is_file() for file in files):
                groups[task, run.setup.trained_on].setdefault(row, run)
    if not groups:
        blind = all(run.setup.settings.from_state for run in study.runs)
        return {}, f"Skipped: no run has {'a camera' if blind else 'its checkpoint'}."
    (task, trained), group = max(sorted(groups.items()), key=lambda item: len(item[1]))
    rows = sorted(
        group, key=lambda row: -fmean(e.returns[-1] for e in group[row].evaluations.values())
    )
    note = f"On {task}, trained on {trained}: the lowest seed of each row, with no adaptation."
    if study.at:
        note += f" These are their last checkpoints, and not those at {study.at:,} frames."
    if len(rows) > request.most:
        note += f" Of {len(rows)} rows, these {request.most} are the baseline and the best."
        baseline = study.baseline if study.baseline in group else next(iter(group))
        kept = [baseline, *(row for row in rows if row != baseline)][: request.most]
        rows = [row for row in rows if row in kept]
    return {row: group[row] for row in rows}, note
