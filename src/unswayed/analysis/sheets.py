"""A report's numbers as CSV, one number to a cell."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import Any

from unswayed.analysis.measures import (
    GAP,
    RETURN,
    SUCCESS,
    SUCCESS_GAP,
    Measure,
    reports_success,
)
from unswayed.analysis.published import published_beside
from unswayed.analysis.ranking import Ranking
from unswayed.analysis.statistics import Estimate
from unswayed.analysis.study import Score, Study
from unswayed.analysis.tables import as_csv

KEYS = ("trained_on", "tested_on", "method", "task")
EXTRAS = ("used", "teacher_return")
UNKNOWN = Estimate(nan)


def sheets(study: Study, rankings: Sequence[Ranking]) -> dict[str, str]:
    scores: list[Any] = []
    returns: list[Any] = []
    curves: list[Any] = []
    for block, row, task in study.cells():
        key, cell = (block.trained, block.tested, row, task), block.cells[row, task]
        has_success, used = reports_success(cell), " ".join(cell[0].run.used)
        for score in cell:
            run = score.run
            about = run.seed, run.name, run.frames, score.episodes
            success = _shares(SUCCESS.estimate([score]) if has_success else None)
            scores.append((*key, *about, score.final, used, run.teacher_return, *success))
        gap = (nan, nan) if block.seen else _mean_and_sd(GAP, cell)
        teacher = (RETURN.of_teachers(cell) or UNKNOWN).value
        means = *_mean_and_sd(RETURN, cell), *gap, used, teacher, cell[0].run.frames
        success = _shares(SUCCESS.estimate(cell) if has_success else None)
        success += _shares(SUCCESS_GAP.estimate(cell) if has_success and not block.seen else None)
        returns.append((*key, len(cell), *means, *success))
        frames, mean, _, high = RETURN.band(cell)
        rates = zip(*SUCCESS.band(cell)[1:], strict=True) if has_success else [None] * len(frames)
        for *point, rate in zip(frames, mean, high - mean, rates, strict=True):
            curves.append((*key, len(cell), *point, *_shares(rate)))
    published = [
        (block.trained, block.tested, p.method, p.task, p.frames, p.mean, p.deviation, p.source)
        for block in study.blocks
        for p in published_beside(block)
        if study.shows_published
    ]
    rate_names = _with_ends("success")
    about_run = "seed", "run", "frames", "episodes", "return", *EXTRAS, *rate_names
    about_row = "runs", "mean", "sd", "gap", "gap_sd", *EXTRAS, "frames", *rate_names
    about_rank = "tasks", "runs", "baseline", *_with_ends("iqm"), *_with_ends("p_beats")
    return {
        "scores.csv": as_csv((*KEYS, *about_run), scores),
        "returns.csv": as_csv((*KEYS, *about_row, *_with_ends("success_gap")), returns),
        "curves.csv": as_csv((*KEYS, "runs", "frames", "mean", "sd", *rate_names), curves),
        "ranking.csv": as_csv((*KEYS[:3], *about_rank, *rate_names), _ranks(rankings)),
        "published.csv": as_csv((*KEYS, "frames", "mean", "sd", "source"), published),
        "left-out.csv": as_csv(("run", "why"), study.left_out.items()),
    }


def _with_ends(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]


def _mean_and_sd(measure: Measure, cell: Sequence[Score]) -> tuple[float, float]:
    mean, _, high = measure.estimate(cell)
    return mean, high - mean


def _shares(percents: Sequence[float] | None) -> list[float]:
    return [percent / 100 for percent in percents or UNKNOWN]


def _ranks(rankings: Sequence[Ranking]) -> Iterator[tuple[Any, ...]]:
    for block, tasks, baseline, ranks in rankings:
        for row, runs, iqm, improvement, success in ranks:
            about = (block.trained, block.tested, row, len(tasks), runs, baseline)
            yield (*about, *iqm, *(improvement or UNKNOWN), *_shares(success))
