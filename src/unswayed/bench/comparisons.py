"""Runs our code and its reference one after the other, each in a process of its own."""

import multiprocessing
import resource
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from functools import cache
from statistics import median

import torch

from unswayed.bench.cases import Case
from unswayed.bench.timing import Measured
from unswayed.errors import UnswayedError


@dataclass(frozen=True)
class Timing:
    """Milliseconds per call: the median round, the quickest and the slowest."""

    ms: float
    low: float
    high: float
    peak_mb: float
    """Of the whole process, or of the largest that it started."""
    gpu_peak_mb: float

    def __str__(self) -> str:
        gpu = f" and {self.gpu_peak_mb:,.0f} on the GPU" if self.gpu_peak_mb else ""
        return f"{self.ms:,.2f} ms ({self.low:,.2f}-{self.high:,.2f}), {self.peak_mb:,.0f} MB{gpu}"


@dataclass
class Comparison:
    name: str
    reference_name: str
    ours: Timing | None = None
    reference: Timing | None = None
    speedup: float | None = None
    figures: dict[str, float] = field(default_factory=dict)
    note: str = ""
    """Why a side was not measured."""

    def __str__(self) -> str:
        parts = [f"{self.name}: {self.ours or self.note}"]
        if self.ours and self.reference_name:
            parts.append(f"{self.reference_name}: {self.reference or self.note}")
        if self.speedup:
            parts.append(f"{self.speedup:.1f}x faster")
        parts += [f"{name} {value:,.4g}" for name, value in self.figures.items()]
        return ". ".join(parts) + "."


def compare(cases: Iterable[Case]) -> Iterator[Comparison]:
    measure = cache(_in_new_process)  # Cases may share a reference.
    for case in cases:
        result = Comparison(case.name, case.reference_name)
        try:
            result.ours, result.figures = measure(case.ours)
            if case.reference:
                result.reference, figures = measure(case.reference)
                result.figures = result.figures | figures
                result.speedup = result.reference.ms / result.ours.ms
                if "floor ms" in figures:
                    result.figures["times the floor"] = result.ours.ms / figures["floor ms"]
        except UnswayedError as error:
            result.note = str(error)
        yield result


def _in_new_process(case: Callable[[], Measured]) -> tuple[Timing, dict[str, float]]:
    """OpenGL's back end, the allocator's settings and the peak each last for a whole process."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "torch._dynamo"])
    with ProcessPoolExecutor(1, context) as process:
        try:
            return process.submit(_measure, case).result()
        except BrokenProcessPool:
            raise UnswayedError("its process died, perhaps for lack of memory") from None


def _measure(case: Callable[[], Measured]) -> tuple[Timing, dict[str, float]]:
    measured = case()
    ms, low, high = (1000 * summary(measured.seconds) for summary in (median, min, max))
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak = max(usage.ru_maxrss for usage in usages) * (1 if sys.platform == "darwin" else 1024)
    on_gpu = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    return Timing(ms, low, high, peak / 1e6, on_gpu / 1e6), measured.figures
