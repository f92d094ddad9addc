"""Holds each action back until it is due, and notes how late it then is."""

import time
from pathlib import Path

import numpy as np

from unswayed.runs.files import replacing

SLACK = 0.002
"""A step that is later than this moves the schedule, so that no burst of actions follows it."""


class Clock:
    """Attributes:
    late_ms: How late each action was given to the env.
    """

    def __init__(self, rate: float) -> None:
        self._period = 1 / rate
        self._due: float | None = None
        self.late_ms: list[float] = []

    def restart(self) -> None:
        """Makes the next action due whenever it comes, as an episode's first is."""
        self._due = None

    def wait(self) -> None:
        if self._due is not None:
            time.sleep(max(0, self._due - time.monotonic()))
        now = time.monotonic()
        due = now if self._due is None else self._due
        self.late_ms.append(round(1000 * (now - due), 3))
        self._due = (due if now - due < SLACK else now) + self._period

    def logs(self, first: int = 0) -> dict[str, float]:
        """Returns columns of train.csv, over the steps from `first` on."""
        if not (late := self.late_ms[first:]):
            return {}
        median, most, worst = np.quantile(late, [0.5, 0.99, 1], method="higher").tolist()
        return {"late/median_ms": median, "late/p99_ms": most, "late/max_ms": worst}

    def write(self, path: Path) -> None:
        rows = (f"{step},{late}\n" for step, late in enumerate(self.late_ms, 1))
        with replacing(path) as partial:
            partial.write_text("step,late_ms\n" + "".join(rows))
