"""An episode that is being recorded, and may yet be thrown away."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from unswayed.datasets.encoding import Encoder
from unswayed.errors import UnswayedError

SAMPLED_PIXELS = 64
"""Of each frame, for a camera's statistics."""


class Take:
    """Its frames go straight to videos in a scratch `folder`, and its numbers wait in memory."""

    def __init__(self, folder: Path, rate: Fraction) -> None:
        self._folder, self._rate = folder, rate
        self._encoders: dict[str, Encoder] = {}
        self._rows: dict[str, list[np.ndarray]] = {}
        self._random = np.random.default_rng(0)
        self.length = 0
        self.videos: dict[str, Path] = {}
        self.sizes: dict[str, tuple[int, ...]] = {}

    def add(self, frames: Mapping[str, np.ndarray], numbers: Mapping[str, np.ndarray]) -> None:
        """Adds a row. Frames are RGB bytes of shape (height, width, 3), and both are by key."""
        for key, frame in frames.items():
            size = frame.shape[:2]
            if key not in self._encoders:
                self.videos[key], self.sizes[key] = self._folder / f"{len(self.videos)}.mp4", size
                self._encoders[key] = Encoder(self.videos[key], size, self._rate)
            if size != self.sizes[key]:
                raise UnswayedError(f"the frames of {key} went from {self.sizes[key]} to {size}")
            self._encoders[key].add(frame)
            rows, columns = self._random.integers(size, size=(SAMPLED_PIXELS, 2)).T
            self._rows.setdefault(key, []).append(frame[rows, columns])
        for key, values in numbers.items():
            self._rows.setdefault(key, []).append(np.array(values, ndmin=1))
        self.length += 1

    def finish(self) -> dict[str, np.ndarray]:
        """Closes its videos, and returns its columns. A camera's holds sampled pixels."""
        while self._encoders:
            self._encoders.popitem()[1].finish()
        rows, self._rows = self._rows, {}
        return {key: np.stack(values) for key, values in rows.items()}

    def discard(self) -> None:
        while self._encoders:
            with suppress(av.FFmpegError):  # The disk may be full.
                self._encoders.popitem()[1].finish()
        shutil.rmtree(self._folder, ignore_errors=True)
