"""Shares the cores among a user's runs. Oversubscribed, an update can take 100 times longer."""

import os
import platform
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
from platformdirs import user_cache_path

RECOUNT_SECONDS = 1.0


def usable_cores() -> list[int]:
    return sorted(getattr(psutil.Process(), "cpu_affinity", lambda: range(os.cpu_count() or 1))())


@contextmanager
def thread_share(fixed: int | None) -> Iterator[Callable[[], None]]:
    """Gives a function to call often, which follows the other runs as they start and end."""
    cores = usable_cores()
    # Runs that a scheduler has pinned to other cores are no rivals.
    group = f"{platform.node()}-{zlib.crc32(str(cores).encode())}"
    folder = user_cache_path("unswayed") / "running" / group
    ours = folder / f"{_identity(os.getpid())}_{uuid.uuid4().hex}"
    most, counted = torch.get_num_threads(), -RECOUNT_SECONDS

    def adjust() -> None:
        nonlocal counted
        if time.monotonic() - counted >= RECOUNT_SECONDS:
            counted = time.monotonic()
            threads = fixed or max(1, min(most, len(cores) // max(1, _count_runs(folder))))
            if threads != torch.get_num_threads():
                torch.set_num_threads(threads)

    with suppress(OSError):  # A read-only home must not stop a run.
        folder.mkdir(parents=True, exist_ok=True)
        ours.touch()
    try:
        adjust()
        yield adjust
    finally:
        torch.set_num_threads(most)
        with suppress(OSError):
            ours.unlink()


def _identity(pid: int) -> str | None:
    """Tells a live process from an earlier one with its number."""
    try:
        return f"{pid}_{psutil.Process(pid).create_time():.0f}"
    except psutil.Error:
        return None


def _count_runs(folder: Path) -> int:
    count = 0
    for mark in folder.glob("*_*_*"):
        if mark.name.rpartition("_")[0] == _identity(int(mark.name.partition("_")[0])):
            count += 1
        else:
            mark.unlink(missing_ok=True)
    return count
