"""Runs a job in a child process, which can be timed, paused and stopped, and is never orphaned."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import psutil

from unswayed.sweeps.jobs import SINGLE_THREADED, Job
from unswayed.sweeps.packing import Pace
from unswayed.sweeps.worker import work
from unswayed.training.interrupts import deferred_signals, exit_soon

if TYPE_CHECKING:
    from unswayed.training.trainer import Trainer

POLL_SECONDS = 0.1


class Child:
    def __init__(self, job: Job, gpus: str | None = None) -> None:
        """`gpus` is its CUDA_VISIBLE_DEVICES."""
        os.environ.update(SINGLE_THREADED)
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["unswayed.sweeps.preload"])
        self.job, self.pace = job, Pace()
        self._counts = context.RawArray("q", 2)
        self._paused = context.RawValue("b", False)
        job.forget_failure()
        self._process = context.Process(target=_main, args=(job, gpus, self._counts, self._paused))
        self._process.start()

    @property
    def paused(self) -> bool:
        return bool(self._paused.value)

    def pause(self, paused: bool) -> None:
        """Unlike a stop, this cuts no episode, so it never changes a result."""
        self._paused.value = paused

    def alive(self) -> bool:
        return self._process.is_alive()

    def ask_to_stop(self) -> None:
        self.pause(False)
        self._process.terminate()

    def kill(self) -> None:
        """With whatever it has started."""
        self._process.kill()
        with suppress(ProcessLookupError):
            os.killpg(cast(int, self._process.pid), signal.SIGKILL)
        self._process.join()

    def read_pace(self) -> None:
        self.pace.note(time.monotonic(), *self._counts)

    def memory_to_come(self) -> int:
        """A replay takes its memory only as it fills."""
        with suppress(psutil.Error):
            return max(0, self.job.memory - psutil.Process(self._process.pid).memory_info().rss)
        return 0

    def record_end(self) -> None:
        """Gives a cause to a run that ended unfinished without leaving one."""
        if self.job.finished() or self.job.failure():
            return
        code = self._process.exitcode or 0
        if code < 0:
            hint = ", as when memory runs out" if code == -signal.SIGKILL else ""
            self.job.fail(f"its process was killed by {signal.Signals(-code).name}{hint}")
        else:
            self.job.fail(f"its process exited with {code}" if code else "a signal stopped it")

    @property
    def saved_and_left(self) -> bool:
        """Whether a signal from elsewhere stopped it."""
        return self._process.exitcode == 0 and not (self.job.finished() or self.job.failure())


def stop(children: Collection[Child]) -> None:
    """Waits while they save. Another Ctrl-C kills them."""
    try:
        while alive := [child for child in children if child.alive()]:
            for child in alive:
                child.ask_to_stop()  # Again and again, as a new child is deaf at first.
            time.sleep(POLL_SECONDS)
    finally:
        for child in children:
            if child.alive():
                child.kill()


def _main(job: Job, gpus: str | None, counts: Any, paused: Any) -> None:
    os.setsid()  # Ctrl-C goes to the sweep alone, which decides what follows.
    if gpus is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
    parent, watched = multiprocessing.parent_process(), list["Trainer"]()
    assert parent
    holding = threading.Lock()

    def hold(*_: object) -> None:
        if holding.acquire(blocking=False):
            while paused.value and parent.is_alive():
                time.sleep(POLL_SECONDS)
            holding.release()

    def watch() -> None:
        while parent.is_alive():
            for trainer in watched:
                counts[:] = trainer.tally.frames, trainer.engine.updates
            if paused.value:
                signal.raise_signal(signal.SIGUSR1)  # Its handler runs in the main thread.
            time.sleep(POLL_SECONDS)
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGUSR1, hold)
    with deferred_signals():
        threading.Thread(target=watch, daemon=True).start()
        work(job, watched.append)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    exit_soon(0)
