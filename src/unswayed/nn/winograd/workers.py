"""Spreads samples over as many threads as torch may use."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor


def shares(samples: int, chunk: int) -> list[list[slice]]:
    """Returns each thread's chunks. They are fixed in advance, so sums always round alike."""
    threads = torch.get_num_threads()
    bounds = (samples * thread // threads for thread in range(threads + 1))
    return [
        [slice(first, min(first + chunk, stop)) for first in range(start, stop, chunk)]
        for start, stop in pairwise(bounds)
    ]


def in_parallel[T](function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    return list(_workers(torch.get_num_threads(), os.getpid()).map(function, items))


def totals(found: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """Adds up the threads' lists, entry by entry."""
    return [sum(parts[1:], parts[0]) for parts in zip(*found, strict=True)]


@cache
def _workers(count: int, process: int) -> ThreadPoolExecutor:
    """Returns a pool in which torch starts no further threads. A forked process gets a new one."""
    all_started = threading.Barrier(count)

    def go_single(_: int) -> None:
        torch.get_num_threads()  # Torch's set-up for a new thread would undo the next line.
        torch.set_num_threads(1)
        all_started.wait()

    pool = ThreadPoolExecutor(count)
    list(pool.map(go_single, range(count)))
    torch.set_num_threads(count)  # The workers also changed the default for threads to come.
    return pool
