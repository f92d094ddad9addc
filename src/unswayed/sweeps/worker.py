"""Takes one job to its end, in a process of its own. Every back end comes here."""

import os
import platform
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from unswayed.errors import UnswayedError
from unswayed.sweeps.jobs import NOTES, Job
from unswayed.sweeps.names import digest
from unswayed.training.interrupts import Interrupted, Waiting, deferred_signals

if TYPE_CHECKING:
    from unswayed.training.trainer import Trainer

Observer = Callable[["Trainer"], None]


def work(job: Job, observe: Observer = lambda _: None) -> None:
    """Leaves the run finished, or failed with its cause noted, or saved on SIGTERM."""
    with deferred_signals() as check, ExitStack() as locks:
        _write_to(job.log)
        try:
            for path in _lock_files(job):
                locks.enter_context(_wait_for(path, check))
            if not job.finished():
                job.forget_failure()
                _train(job, observe, check)
        except Interrupted:
            print("Stopped. It resumes from its checkpoint.")
        except Exception as error:
            traceback.print_exc()
            known = isinstance(error, UnswayedError)
            job.fail(str(error) if known else f"{type(error).__name__}: {error}")
        sys.stdout.flush()


def _train(job: Job, observe: Observer, check: Callable[[], None]) -> None:
    import torch

    from unswayed.agent import Agent

    os.chdir(job.working_folder)
    # The first weights and the choice of kernels depend on it too.
    torch.set_num_threads(job.threads)
    check()
    with Waiting():  # An env can hang as it is built, too.
        agent = Agent(**job.settings, out=job.folder)
    with agent:
        where = f"{platform.node()} ({agent.plan}), process {os.getpid()}, {time.ctime()}"
        print(f"From frame {agent.frames:,} on {where}", flush=True)
        with Waiting():
            observe(agent.trainer)
        check()
        agent.learn(progress=True)


def _write_to(log: Path) -> None:
    with log.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)


def _lock_files(job: Job) -> list[Path]:
    """A job of an earlier command may still have the run, and another job may have its server."""
    server = [job.out / NOTES / f"server-{digest(job.server)}"] if job.server else []
    return [job.note("lock"), *server]


def _wait_for(path: Path, check: Callable[[], None]) -> ExitStack:
    held = ExitStack()
    while True:
        check()
        with suppress(Timeout):
            held.enter_context(FileLock(path, timeout=0.5))
            return held
