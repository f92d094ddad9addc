"""Runs our code and its reference one after the other, each in a process of its own."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Literal

from unswayed.bench import cases, highway
from unswayed.bench.timing import Timings
from unswayed.errors import UnswayedError

Part = Literal["env", "highway", "update", "learners", "methods"]


@dataclass(frozen=True)
class Timing:
    """Milliseconds per call: the median round, the quickest and the slowest."""

    ms: float
    low: float
    high: float

    @classmethod
    def of(cls, seconds: list[float]) -> "Timing":
        return cls(*(1000 * summary(seconds) for summary in (median, min, max)))

    def __str__(self) -> str:
        return f"{self.ms:,.2f} ms ({self.low:,.2f}-{self.high:,.2f})"


@dataclass(frozen=True)
class Comparison:
    name: str
    ours: Timing
    reference_name: str
    reference: Timing | None = None
    speedup: float | None = None
    note: str = ""
    """Why the reference was not measured."""


def compare(part: Part, device: str) -> Iterator[Comparison]:
    if part == "env":
        return _compare(cases.our_env, cases.opengl_env, "dm_control with software OpenGL")
    if part == "highway":
        return _compare(highway.ours, highway.opengl, "MuJoCo with software OpenGL")
    case, reference_name = {
        "update": (cases.paper_training, "plain float32"),
        "learners": (cases.learners, "Stable-Baselines3"),
        "methods": (cases.methods, "plain float32"),
    }[part]
    return _compare(partial(case, device, False), partial(case, device, True), reference_name)


def _compare(
    ours: Callable[[], Timings], reference: Callable[[], Timings], reference_name: str
) -> Iterator[Comparison]:
    timings = _in_new_process(ours)
    try:
        references = _in_new_process(reference)
    except UnswayedError as error:
        for name, timing in timings.items():
            yield Comparison(name, timing, reference_name, note=str(error))
        return
    for name, timing in timings.items():
        yield Comparison(
            name, timing, reference_name, references[name], references[name].ms / timing.ms
        )


def _in_new_process(case: Callable[[], Timings]) -> dict[str, Timing]:
    """OpenGL's back end and the allocator's settings each last for a whole process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return {name: Timing.of(seconds) for name, seconds in process.submit(case).result().items()}
