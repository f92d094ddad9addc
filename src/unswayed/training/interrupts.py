"""Holds Ctrl-C, SIGTERM and SIGHUP back until the run is at a point where it can be saved.

An env that hangs would never reach such a point. So calls to envs are marked with `Waiting`, and
once a signal has come, a thread times them. It first interrupts a call that takes too long. If
that fails, as it does within C code, it saves the run itself and ends the process.
"""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn, cast

STOP_SIGNALS = [
    number for number in signal.Signals if number.name in {"SIGINT", "SIGTERM", "SIGHUP"}
]
IMPATIENCE_SECONDS = 1.0
"""A second Ctrl-C stops at once. Sooner than this, it is a launcher's copy of the first."""
POLL_SECONDS = 0.1
INTERRUPT_SECONDS, ABANDON_SECONDS = 6.0, 9.0
"""How long one call to an env may take, once a signal has come."""
EXIT_SECONDS = 7


class Interrupted(KeyboardInterrupt):
    """Raised between steps or within a call to an env, where the run can be saved."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class Aborted(KeyboardInterrupt):
    """Raised by a second Ctrl-C, at any point, so the run cannot be saved."""


class Waiting:
    """Marks a block that may hang in an env, and during which the run can be saved."""

    def __enter__(self) -> None:
        if _watch and _watch.waiting is None and _watch.thread == threading.get_ident():
            _watch.waiting = self

    def __exit__(self, *_: object) -> None:
        if _watch and _watch.waiting is self:
            with _watch.rescuing:
                _watch.waiting = None


class _Watch:
    def __init__(self, number: int | None) -> None:
        self.number = number
        """The first signal that came."""
        self.thread = threading.get_ident()
        self.waiting: Waiting | None = None
        self.rescues: list[Callable[[], None]] = []
        self.rescuing = threading.RLock()
        self._overdue: Waiting | None = None
        self._first_handled: float | None = None
        self._over = threading.Event()

    def check(self) -> None:
        if self.number:
            with self.rescuing:
                self.waiting = None  # An interruption may have skipped the end of its block.
            raise Interrupted(self.number)

    @contextmanager
    def on_duty(self) -> Iterator[None]:
        global _watch
        with ExitStack() as self._undo:
            for number in STOP_SIGNALS:
                if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                    before = signal.signal(number, self._handle)
                    self._undo.callback(signal.signal, number, before or signal.SIG_DFL)
            # Handlers wait for the main thread, and this socket hears of a signal at once.
            heard, told = map(self._undo.enter_context, socket.socketpair())
            told.setblocking(False)
            descriptor = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
            self._undo.callback(signal.set_wakeup_fd, descriptor)
            thread = threading.Thread(target=self._time_calls, args=[heard], daemon=True)
            thread.start()
            try:
                _watch = self
                if self.number:
                    self._hush()
                yield
            finally:
                _watch = None
                self._over.set()
                told.shutdown(socket.SHUT_WR)
                thread.join()

    def _handle(self, number: int, _: object) -> None:
        self.number = self.number or number
        if self._first_handled is None:
            self._first_handled = time.monotonic()
            self._hush()
        waited = time.monotonic() - self._first_handled
        impatient = number == signal.SIGINT and waited > IMPATIENCE_SECONDS
        if self.waiting and (impatient or self.waiting is self._overdue):
            self._overdue = None
            raise Interrupted(self.number)
        if impatient:
            raise Aborted

    def _hush(self) -> None:
        """A vector env warns at length about the workers that the same signal has ended."""
        if not self._over.is_set():
            warnings.filterwarnings("ignore", module=r"gymnasium\.vector\.")
            self._undo.callback(_drop_filter, warnings.filters[0])

    def _time_calls(self, heard: socket.socket) -> None:
        while not self.number and (byte := heard.recv(1)):
            if byte[0] in STOP_SIGNALS:
                self.number = self.number or byte[0]
        call, polls = None, 0  # Polls are counted, as a suspended process is not a stuck one.
        while not self._over.wait(POLL_SECONDS):
            call, polls = self.waiting, polls + 1 if self.waiting is call else 0
            if call and polls == round(INTERRUPT_SECONDS / POLL_SECONDS):
                self._overdue = call
                signal.pthread_kill(self.thread, signal.SIGTERM)
            if call and polls == round(ABANDON_SECONDS / POLL_SECONDS):
                self._abandon(call)

    def _abandon(self, call: Waiting) -> None:
        with self.rescuing:  # Holds the main thread in its block, should the call return now.
            if self.waiting is not call or not self.number:
                return
            try:
                for rescue in self.rescues:
                    rescue()
            finally:
                # Ctrl-C at a prompt or in a notebook is no request to end the interpreter.
                if self.number != signal.SIGINT or not hasattr(sys, "ps1"):
                    _exit(128 + self.number)


_watch: _Watch | None = None


@contextmanager
def deferred_signals(
    rescue: Callable[[], None] = lambda: None, after: BaseException | None = None
) -> Iterator[Callable[[], None]]:
    """Gives a function that raises `Interrupted` if a signal has come.

    Within another such block, it also answers for a signal that came before it began.

    Args:
        rescue: Called from another thread before the process is ended, if an env stays stuck.
        after: What ended an earlier block. If that was a signal, it still counts.
    """
    if threading.current_thread() is not threading.main_thread():
        yield lambda: None  # Only the main thread may handle signals.
        return
    with ExitStack() as stack:
        watch = _watch or _Watch(signal_behind(after))
        if watch is not _watch:
            stack.enter_context(watch.on_duty())
        watch.rescues.append(rescue)
        stack.callback(watch.rescues.pop)
        yield watch.check


def signal_behind(error: BaseException | None) -> int | None:
    """The signal that led to `error`, if one did."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return getattr(error, "number", signal.SIGINT) if error else None


def exit_soon(status: int) -> None:
    """Bounds the process's exit, which an env's threads, workers or `__del__` can hold up."""
    timer = threading.Timer(EXIT_SECONDS, _exit, [status])
    timer.daemon = True
    timer.start()
    if hasattr(signal, "alarm"):
        signal.alarm(EXIT_SECONDS + 4)  # No thread runs in the interpreter's last moments.


def _exit(status: int) -> NoReturn:
    try:
        for child in multiprocessing.active_children():
            child.kill()
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
    finally:
        os._exit(status)


def _drop_filter(entry: Any) -> None:
    """A signal can land inside another `catch_warnings`, so one of ours would not nest."""
    with suppress(ValueError):
        cast(list[Any], warnings.filters).remove(entry)


def _leave_the_watch() -> None:
    """A forked worker of an env must answer signals itself, or it could not be terminated."""
    global _watch
    if watch := _watch:
        _watch = None
        signal.set_wakeup_fd(-1)
        for number in STOP_SIGNALS:
            usual: Any = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
            if signal.getsignal(number) == watch._handle:
                signal.signal(number, usual)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_watch)
