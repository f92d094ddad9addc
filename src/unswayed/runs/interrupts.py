"""Holds Ctrl-C and SIGTERM back until the run is at a point where it can be saved."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

IMPATIENCE_SECONDS = 1.0
"""A second Ctrl-C stops at once. Sooner than this, it is a launcher's copy of the first."""

_in_force: list[Callable[[], None]] = []


class Interrupted(KeyboardInterrupt):
    """Raised between steps, with the run in a state that can be resumed."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


@contextmanager
def deferred_signals() -> Iterator[Callable[[], None]]:
    """Gives a function that raises `Interrupted` if a signal has come.

    Within another such block, it also answers for a signal that came before it began.
    """
    # Only the main thread may handle signals.
    main = threading.current_thread() is threading.main_thread()
    if main and _in_force:
        yield _in_force[0]
        return
    received: list[tuple[int, float]] = []

    def note(number: int, _: object) -> None:
        received.append((number, time.monotonic()))
        if number == signal.SIGINT and received[-1][1] - received[0][1] > IMPATIENCE_SECONDS:
            raise KeyboardInterrupt

    def check() -> None:
        if received:
            raise Interrupted(received[0][0])

    if not main:
        yield check
        return
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM)}
    _in_force.append(check)
    try:
        yield check
    finally:
        _in_force.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
