"""Shares an audit's trials between this process and others, each with its own envs."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from unswayed.auditing.subject import Subject
from unswayed.auditing.trials import Played, Trial, play
from unswayed.errors import UnswayedError
from unswayed.training.evaluable import Evaluable

_opened: list[Evaluable] = []
"""In a worker, its agent."""


def played_by_all(
    play_here: Callable[[Trial], Played],
    trials: Sequence[Trial],
    helpers: int,
    subject: Subject,
    episodes: int | None,
    filmed: bool,
) -> Iterator[tuple[Trial, Played]]:
    """Yields each trial as it ends. The helpers begin at one end, and this process at the other."""
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(helpers, context, initializer=_follow_parent)
    try:
        waiting = {t: pool.submit(_play, subject, t, episodes, filmed) for t in trials}
        for trial in reversed(trials):
            for done in [each for each, future in waiting.items() if future.done()]:
                yield done, waiting.pop(done).result()
            if future := waiting.pop(trial, None):
                yield trial, play_here(trial) if future.cancel() else future.result()
    except BrokenProcessPool:
        raise UnswayedError("a worker died, perhaps for lack of memory. Try --workers 1.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leaves Ctrl-C to the parent, and ends with it even if that is killed."""

    def end_with_it() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_it, daemon=True).start()
    os.dup2(2, 1)  # What a policy prints must not spoil the JSON.


def _play(subject: Subject, trial: Trial, episodes: int | None, filmed: bool) -> Played:
    if not _opened:
        _opened.append(subject.open())
    return play(_opened[0], subject, trial, episodes, filmed)
