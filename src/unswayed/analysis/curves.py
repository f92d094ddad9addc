"""Turns a run's logs into curves, and refuses those that are not whole."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from unswayed.analysis.setups import Setup
from unswayed.analysis.statistics import deviation
from unswayed.errors import UnswayedError
from unswayed.runs.folder import RunFolder, Status
from unswayed.runs.tables import Log
from unswayed.settings.fields import Settings

Curve = tuple[np.ndarray, np.ndarray]
"""Frames, and the returns at them."""

DIGITS = 8
"""A return that keeps this many is whole enough. A spreadsheet keeps more."""
LATE = 1.05
"""An evaluation waits for a step or an episode to end, so it may come this much after its frame."""


class Evaluations(NamedTuple):
    """A run's evaluations in one condition, up to the one that gives its score."""

    frames: np.ndarray
    returns: np.ndarray
    """The mean of each evaluation."""
    successes: np.ndarray
    episodes: np.ndarray
    reports_success: bool
    standard_error: float
    """Of the last mean, over its episodes."""


class _Episodes(NamedTuple):
    """The columns of eval.csv."""

    frames: np.ndarray
    conditions: np.ndarray
    returns: np.ndarray
    successes: np.ndarray
    """NaN where the env said nothing."""
    updated: np.ndarray
    adapted: bool
    may_be_cut: bool


def read_evaluations(
    folder: RunFolder, setup: Setup, status: Status, at: int | None
) -> tuple[dict[str, Evaluations], bool]:
    """Returns each condition's evaluations, and whether the agent adapted during them.

    They end with the run's budget, or with the evaluation `at` that frame.
    """
    file = folder.eval_log
    try:
        log = _episodes(Log(file), setup.conditions) if file.exists() else None
    except UnswayedError as error:
        raise UnswayedError(f"unreadable: {error}") from None
    if not log or not len(log.frames):
        raise UnswayedError("unfinished: not evaluated yet")
    s, found = setup.settings, {}
    end = _end(np.unique(log.frames), s, status, at)
    is_last = end == log.frames.max()
    means = status.returns or {} if is_last else {}
    for name in setup.conditions:
        own = (log.conditions == name) & (log.frames <= end)
        final = log.returns[own & (log.frames == end)]
        # Recordings may have fewer episodes than were asked for.
        if len(final) != s.eval_episodes and not (s.data and len(final)):
            raise UnswayedError(
                f"incomplete: its {'last' if is_last else 'chosen'} evaluation has {len(final)} of "
                f"{s.eval_episodes} episodes on {name}"
            )
        mean = means.get(name, final.mean())
        if abs(final.mean() - mean) > max(1, np.abs(final).max()) / 10**DIGITS:
            raise UnswayedError(
                f"incomplete: eval.csv is cut off or edited, as the run scored {mean:.10g} on "
                f"{name} and the file gives {final.mean():.10g}"
            )
        frames, which, counts = np.unique(log.frames[own], return_inverse=True, return_counts=True)
        found[name] = Evaluations(
            frames,
            np.bincount(which, log.returns[own]) / counts,
            np.bincount(which, log.successes[own] > 0),
            counts,
            bool(np.isfinite(log.successes[own]).any()),
            float(deviation(final)) / len(final) ** 0.5,
        )
    if is_last and log.may_be_cut and not means:
        raise UnswayedError(
            "incomplete: eval.csv may be cut off in its last number. If it is whole, end the line."
        )
    if not (status.finished or at):
        raise UnswayedError("unfinished: it was stopped, or is still running")
    if (status.finished and status.updates == 0) or not log.updated[log.frames <= end].any():
        raise UnswayedError("untrained: it was evaluated before its first update")
    return found, log.adapted


def _end(frames: np.ndarray, s: Settings, status: Status, at: int | None) -> float:
    """Returns which of the `frames` of a run's evaluations gives its score."""
    last, stopped_early = frames[-1], s.stop_early and status.finished
    if at is None or at == s.frames:
        if last < s.frames and not stopped_early:
            raise UnswayedError(f"unfinished: last evaluated at {last:,.0f} of {s.frames:,} frames")
        return last
    if stopped_early and last < at < s.frames:
        return last
    if len(due := frames[(at <= frames) & (frames <= at * LATE)]):
        return due[0]
    nearest = frames[np.abs(frames - at).argmin()]
    raise UnswayedError(f"not evaluated at {at:,} frames: the nearest is at {nearest:,.0f}")


def training_curve(folder: RunFolder) -> Curve | None:
    """Returns the mean return in each row of train.csv, or None if fewer than two can be read."""
    try:
        log = Log(folder.train_log)
        frames, returns = log.counts("frames"), log.numbers("return")
    except UnswayedError:
        return None
    whole = np.flatnonzero(np.isfinite(frames + returns))
    rows = whole[np.argsort(frames[whole], kind="stable")]
    return (frames[rows], returns[rows]) if len(rows) > 1 else None


def _episodes(log: Log, names: Collection[str]) -> _Episodes:
    frames, returns, logged = log.counts("frames"), log.numbers("return"), log.texts("condition")
    if not (whole := np.isfinite(frames + returns)).all():
        raise UnswayedError(f"row {whole.argmin() + 1} of eval.csv lacks a value")
    spellings = {name.strip().casefold(): name for name in names}
    found = {n: n if n in names else spellings.get(n.casefold()) for n in dict.fromkeys(logged)}
    if strange := [text for text, name in found.items() if name is None]:
        raise UnswayedError(f"eval.csv has the condition {strange[0]!r}, which its settings lack")
    updated = log.numbers("updates") != 0 if "updates" in log else np.full(len(frames), True)
    successes = log.numbers("success") if "success" in log else np.full(len(frames), np.nan)
    adapted = "adapted" in log and (log.numbers("adapted") > 0).any()
    end = log.last_cell
    cut = end and len(end) <= DIGITS and end.strip() == log.texts("return")[-1]
    conditions = np.array([found[text] for text in logged])
    return _Episodes(frames, conditions, returns, successes, updated, bool(adapted), bool(cut))
