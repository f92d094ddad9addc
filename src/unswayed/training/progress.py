"""Shows speed, time left and the latest scores: a bar on a terminal, plain lines elsewhere."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich import progress
from rich.console import Console
from rich.table import Column

LINE_SECONDS = 15.0
SPEED_SAMPLES = 30

Reporter = Callable[[int, Iterable[str]], None]
"""Takes the frames so far and the latest scores, as text."""


@contextmanager
def showing_progress(start: int, budget: int) -> Iterator[Reporter]:
    console = Console()
    terminal = console.is_interactive and console.file.isatty()
    bar = progress.Progress(
        progress.BarColumn(16),
        progress.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=False)),
        console=console,
        refresh_per_second=2,
        disable=not terminal,
    )
    task = bar.add_task("starting", total=budget, completed=start)
    samples = deque([(time.monotonic(), start)], maxlen=SPEED_SAMPLES)
    shown = samples[0][0]
    printed = shown - LINE_SECONDS

    def report(frames: int, scores: Iterable[str]) -> None:
        nonlocal shown, printed
        now = time.monotonic()
        finishing = frames >= budget > samples[-1][1]
        if now - shown < 1 and not finishing:
            return
        shown = now
        # No frames pass while a rollout is learnt from, and the speed must span that time too.
        if frames > samples[-1][1]:
            samples.append((now, frames))
        speed = (frames - samples[0][1]) / (now - samples[0][0])
        left = timedelta(seconds=round(max(0, budget - frames) / speed)) if speed else "?"
        parts = [f"{frames:,}/{budget:,} frames", f"{speed:,.0f}/s", f"{left} left"]
        line = "  ".join([*parts, *scores])
        bar.update(task, completed=frames, description=line)
        if not terminal and (now - printed >= LINE_SECONDS or finishing):
            printed = now
            print(line, flush=True)

    with bar if terminal else nullcontext():
        yield report
