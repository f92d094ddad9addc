"""Chooses the few runs whose checkpoints a report opens."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from unswayed.analysis.protocol import trained_on
from unswayed.analysis.records import Record
from unswayed.analysis.study import Study
from unswayed.errors import unknown

MOST_AGENTS = 6
CHECKPOINT = "checkpoint.safetensors"


class Request(NamedTuple):
    """What the user says about the agents to look inside."""

    most: int = MOST_AGENTS
    task: str | None = None
    env: str | None = None
    """Code of their own, which is imported only if it is named here."""
    encoder: str | None = None


def choose(study: Study, request: Request, baseline: str | None) -> tuple[dict[str, Record], str]:
    """By row, with the best first, and a note on the choice. All are of one task and scenery."""
    if request.task is not None and request.task not in study.tasks:
        raise unknown("task", request.task, study.tasks)
    if not request.most:
        return {}, "Skipped, as asked."
    groups: dict[tuple[str, str], dict[str, Record]] = defaultdict(dict)
    for row, runs in study.rows.items():
        for run in sorted(runs, key=lambda run: run.settings["seed"]):
            task = run.settings["env"]
            if request.task in (None, task) and (run.folder / CHECKPOINT).is_file():
                group = groups[task, trained_on(run)]
                if run not in group.values():
                    group.setdefault(row, run)
    if not groups:
        return {}, "Skipped: no run has its checkpoint."
    (task, trained), group = max(sorted(groups.items()), key=lambda item: len(item[1]))
    rows = sorted(group, key=lambda row: -fmean(y[-1] for _, y in group[row].curves.values()))
    note = f"On {task}, trained on {trained}: the lowest seed of each row, with no adaptation."
    if len(rows) > request.most:
        note += f" Of {len(rows)} rows, these {request.most} are the baseline and the best."
        baseline = baseline if baseline and baseline in group else next(iter(group))
        kept = [baseline, *(row for row in rows if row != baseline)][: request.most]
        rows = [row for row in rows if row in kept]
    return {row: group[row] for row in rows}, note
