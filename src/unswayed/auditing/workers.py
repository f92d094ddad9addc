"""Shares an audit's trials between this process and others, each with its own envs."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import Empty
from typing import Any

from unswayed.auditing.subject import Subject
from unswayed.auditing.trials import Played, Trial, play
from unswayed.errors import UnswayedError

CLOSING_SECONDS = 5


class Helpers:
    """They start at once, so that they are ready by the time that the trials are known."""

    def __init__(self, count: int, subject: Subject, episodes: int | None, filmed: bool) -> None:
        context = multiprocessing.get_context("spawn")
        self._plans, self._done = context.Queue(), context.Queue()
        self._taken = context.Value("i", 0)
        self._helped = False
        shared = subject, episodes, filmed, self._plans, self._taken, self._done
        self._processes = [context.Process(target=_help, args=shared) for _ in range(count)]
        for process in self._processes:
            process.start()

    def share(
        self, trials: Sequence[Trial], play_here: Callable[[Trial], Played]
    ) -> Iterator[tuple[Trial, Played]]:
        """Yields each trial as it ends. Whoever is free takes the next, this process too."""
        for _ in self._processes:
            self._plans.put(trials)
        mine = _taking(trials, self._taken)
        for _ in trials:
            trial = next(mine, None) if self._done.empty() else None
            yield (trial, play_here(trial)) if trial else self._received()

    def close(self) -> None:
        for process in self._processes:
            process.join(CLOSING_SECONDS if self._helped else 0)
            process.kill()
        self._plans.cancel_join_thread()

    def _received(self) -> tuple[Trial, Played]:
        while not any(process.exitcode for process in self._processes):
            with suppress(Empty):
                if isinstance(result := self._done.get(timeout=1), UnswayedError):
                    raise result
                self._helped = True
                return result
        raise UnswayedError("a worker died, perhaps for lack of memory. Try --workers 1.")


def _taking(trials: Sequence[Trial], taken: Any) -> Iterator[Trial]:
    """Yields trials that no other process has. `taken` is their shared count."""
    while True:
        with taken.get_lock():
            index, taken.value = taken.value, taken.value + 1
        if index >= len(trials):
            return
        yield trials[index]


def _help(
    subject: Subject, episodes: int | None, filmed: bool, plans: Any, taken: Any, done: Any
) -> None:
    def end_with_the_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    os.dup2(2, 1)  # What a policy prints must not spoil the JSON.
    try:
        with subject.open() as agent:
            for trial in _taking(plans.get(), taken):
                done.put((trial, play(agent, subject, trial, episodes, filmed)))
    except UnswayedError as error:
        done.put(UnswayedError(str(error)))
