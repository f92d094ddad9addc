"""Finds how many runs should share a device, from their measured speed. It knows no hardware."""

from collections.abc import Callable, Collection
from statistics import fmean, median

SAMPLE_SECONDS = 1.0
SAMPLES = 5
WORTHWHILE = 1.1
"""By how much more runs must multiply the device's throughput, to be kept."""


class Pace:
    """A run's frames per second while it learns.

    A sample runs from one update to a later one, with new frames between. So it leaves out start-up
    and warm-up, and spans whole rollouts. The median leaves out evaluations and checkpoints.
    """

    def __init__(self) -> None:
        self._updates: int | None = None
        self.learning = False
        self.restart()

    def restart(self) -> None:
        self._samples: list[float] = []
        self._mark: tuple[float, int] | None = None

    def note(self, now: float, frames: int, updates: int) -> None:
        before, self._updates = self._updates, updates
        if not before or updates == before:  # A resumed run's first count is no sign of life.
            return
        self.learning = True
        if self._mark is None:
            self._mark = now, frames
        elif frames > self._mark[1] and now - self._mark[0] >= SAMPLE_SECONDS:
            sample = (frames - self._mark[1]) / (now - self._mark[0])
            self._samples = [*self._samples[1 - SAMPLES :], sample]
            self._mark = now, frames

    @property
    def rate(self) -> float | None:
        return median(self._samples) if len(self._samples) == SAMPLES else None


class Packing:
    """Raises `limit` by half at a time while that pays, then goes back one step and stays there.

    The gain is judged by how much the same runs slow down. For runs alike that is the ratio of
    total frames per second, and it does not mistake the arrival of a cheap method for a gain.
    """

    def __init__(self, fixed: int | None = None) -> None:
        self.limit, self.settled = fixed or 1, fixed is not None
        self._company: set[Pace] = set()
        self._before: dict[Pace, float] = {}
        self._good = self.limit

    def review(self, paces: Collection[Pace], room: Callable[[], int]) -> str | None:
        """Takes the runs at work, and how many more could start. Tells of any finding."""
        if self.settled:
            return None
        if set(paces) != self._company or not all(pace.learning for pace in paces):
            self._company = set(paces)
            for pace in paces:
                pace.restart()
        rates = {pace: rate for pace in paces if (rate := pace.rate)}
        if not paces or len(rates) < len(paces):
            return None
        finding = None
        if len(paces) > self._good and (kept := self._before.keys() & rates.keys()):
            slowdown = fmean(rates[pace] / self._before[pace] for pace in kept)
            gain = slowdown * len(paces) / len(self._before)
            finding = f"{len(paces)} runs do {gain:.2f} times the work of {len(self._before)}"
            if gain < WORTHWHILE:
                self.limit, self.settled = self._good, True
                return f"{finding}, so it keeps to {self.limit}"
        self._good, self._before = len(paces), rates
        self._grow(len(paces), room())
        return finding

    def run_finished(self, pace: Pace, room: int) -> None:
        """Runs too short to time are mostly start-up, which needs only a free core."""
        if not self.settled and not self._before and pace.rate is None:
            self._grow(self.limit, room)

    def _grow(self, count: int, room: int) -> None:
        self.limit = count + min(room, max(1, count // 2))
