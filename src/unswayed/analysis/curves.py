"""Turns a run's logs into curves, and refuses those that are not whole."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from unswayed.analysis.setups import Setup
from unswayed.errors import UnswayedError
from unswayed.runs.folder import RunFolder, Status
from unswayed.runs.tables import Log

Curve = tuple[np.ndarray, np.ndarray]
"""Frames, and the returns at them."""

DIGITS = 8
"""A return that keeps this many is whole enough. A spreadsheet keeps more."""


class _Episodes(NamedTuple):
    """The columns of eval.csv."""

    frames: np.ndarray
    conditions: np.ndarray
    returns: np.ndarray
    updated: bool
    adapted: bool
    may_be_cut: bool


def evaluation_curves(
    folder: RunFolder, setup: Setup, status: Status
) -> tuple[dict[str, Curve], bool]:
    """Returns each condition's mean returns, and whether the agent adapted as it was evaluated."""
    file = folder.eval_log
    try:
        log = _episodes(Log(file), setup.conditions) if file.exists() else None
    except UnswayedError as error:
        raise UnswayedError(f"unreadable: {error}") from None
    if not log or not len(log.frames):
        raise UnswayedError("unfinished: not evaluated yet")
    s, curves = setup.settings, {}
    if (last := log.frames.max()) < s.frames and not (s.stop_early and status.finished):
        raise UnswayedError(f"unfinished: last evaluated at {last:,.0f} of {s.frames:,} frames")
    for name in setup.conditions:
        own = log.conditions == name
        final = log.returns[own & (log.frames == last)]
        if len(final) != s.eval_episodes:
            raise UnswayedError(
                f"incomplete: its last evaluation has {len(final)} of {s.eval_episodes} "
                f"episodes on {name}"
            )
        mean = (status.returns or {}).get(name, final.mean())
        if abs(final.mean() - mean) > max(1, np.abs(final).max()) / 10**DIGITS:
            raise UnswayedError(
                f"incomplete: eval.csv is cut off or edited, as the run scored {mean:.10g} on "
                f"{name} and the file gives {final.mean():.10g}"
            )
        frames, which, counts = np.unique(log.frames[own], return_inverse=True, return_counts=True)
        curves[name] = frames, np.bincount(which, log.returns[own]) / counts
    if log.may_be_cut and not status.returns:
        raise UnswayedError(
            "incomplete: eval.csv may be cut off in its last number. If it is whole, end the line."
        )
    if not status.finished:
        raise UnswayedError("unfinished: it was stopped, or is still running")
    if status.updates == 0 or not log.updated:
        raise UnswayedError("untrained: its budget ended before its first update")
    return curves, log.adapted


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
    updated = "updates" not in log or log.numbers("updates").any()
    adapted = "adapted" in log and (log.numbers("adapted") > 0).any()
    end = log.last_cell
    cut = end and len(end) <= DIGITS and end.strip() == log.texts("return")[-1]
    conditions = np.array([found[text] for text in logged])
    return _Episodes(frames, conditions, returns, bool(updated), bool(adapted), bool(cut))
