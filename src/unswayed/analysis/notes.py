"""The sentences under tables and figures that several of them need."""

from collections.abc import Iterable, Sequence

from unswayed.analysis.marks import footnote
from unswayed.analysis.study import Block, Score

ADAPTED = " An adapted row goes on learning during each episode, so it is not zero-shot."
STOPPED = " A run that stops early may have used fewer frames, and keeps its best policy."
TAUGHT = " A teacher is scored in the scenery of training, and its frames are not counted."
CLONED = " On recordings, a return is minus the error of the actions."
SEEN_BEFORE = ", seen before"


def seen_before(cell: Sequence[Score]) -> bool:
    """Whether any of these runs started from one that had trained on the test condition."""
    return any(score.logged in score.run.seen_before for score in cell)


def _chose_its_policy(cell: Sequence[Score]) -> bool:
    runs = ((score.run.setup.settings, score.logged) for score in cell)
    return any(s.stop_early and s.validate_on == logged for s, logged in runs)


def caveats(blocks: Sequence[Block]) -> str:
    """Returns what a reader must know about the rows of these blocks."""
    runs = {score.run for block in blocks for cell in block.cells.values() for score in cell}
    note = ADAPTED * any(run.adapted for run in runs)
    note += STOPPED * any(run.setup.settings.stop_early for run in runs)
    note += CLONED * any(run.setup.settings.data is not None for run in runs)
    for block in blocks:
        if rows := "; ".join(block.where(seen_before).rows):
            note += f" These rows started from a run that had seen {block.tested} before: {rows}."
        if rows := "; ".join(block.where(_chose_its_policy).rows):
            note += f" These rows chose their policy on {block.tested}, so it is no test: {rows}."
    return note + footnote(row for block in blocks for row in block.rows)


def span(counts: Iterable[int]) -> str:
    """Returns a number that all share, or else their range."""
    low, *others = sorted(set(counts))
    return f"{low:,} to {others[-1]:,}" if others else f"{low:,}"


def counted(count: int | str, what: str) -> str:
    return f"{count} {what}{'' if str(count) == '1' else 's'}"
