"""A report's numbers as CSV, one number to a cell."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import Any

from unswayed.analysis.published import published_beside
from unswayed.analysis.ranking import Ranking
from unswayed.analysis.statistics import deviation
from unswayed.analysis.study import Study
from unswayed.analysis.tables import as_csv

KEYS = ("trained_on", "tested_on", "method", "task")
EXTRAS = ("used", "teacher_return")


def sheets(study: Study, rankings: Sequence[Ranking]) -> dict[str, str]:
    scores: list[Any] = []
    returns: list[Any] = []
    curves: list[Any] = []
    for block, row, task in study.cells():
        key, cell = (block.trained, block.tested, row, task), block.cells[row, task]
        for seed, score in sorted(cell.items()):
            run, s = score.run, score.run.setup.settings
            used, taught = " ".join(run.used), run.teacher_return
            about = seed, run.name, s.frames, s.eval_episodes
            scores.append((*key, *about, score.final, used, taught))
        finals, gaps = block.finals(row, task), study.gaps(block, row, task)
        gap = (nan, nan) if block.seen else (gaps.mean(), float(deviation(gaps)))
        teachers = block.teacher_returns(row, task)
        extras = used, teachers.mean() if len(teachers) else nan
        returns.append((*key, len(cell), finals.mean(), float(deviation(finals)), *gap, *extras))
        frames, values = block.curves(row, task)
        points = zip(frames, values.mean(0), deviation(values), strict=True)
        curves += [(*key, len(cell), *point) for point in points]
    published = [
        (block.trained, block.tested, p.method, p.task, p.frames, p.mean, p.deviation, p.source)
        for block in study.blocks
        for p in published_beside(block)
    ]
    estimates = (f"{name}{end}" for name in ("iqm", "p_beats") for end in ("", "_low", "_high"))
    return {
        "scores.csv": as_csv(
            (*KEYS, "seed", "run", "frames", "episodes", "return", *EXTRAS), scores
        ),
        "returns.csv": as_csv((*KEYS, "runs", "mean", "sd", "gap", "gap_sd", *EXTRAS), returns),
        "curves.csv": as_csv((*KEYS, "runs", "frames", "mean", "sd"), curves),
        "ranking.csv": as_csv(
            (*KEYS[:3], "tasks", "runs", "baseline", *estimates), _ranks(rankings)
        ),
        "published.csv": as_csv((*KEYS, "frames", "mean", "sd", "source"), published),
        "left-out.csv": as_csv(("run", "why"), study.left_out.items()),
    }


def _ranks(rankings: Sequence[Ranking]) -> Iterator[tuple[Any, ...]]:
    for block, tasks, baseline, ranks in rankings:
        for row, runs, iqm, improvement in ranks:
            about = (block.trained, block.tested, row, len(tasks), runs, baseline)
            yield (*about, *iqm, *(improvement or (nan,) * 3))
