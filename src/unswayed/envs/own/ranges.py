"""Finds an image whose values belie the range of its space, so that scaling would lose them."""

import shlex
from typing import Any

import numpy as np

from unswayed.envs.own.boundary import is_tensor
from unswayed.envs.parts import Part
from unswayed.errors import UnswayedError

GRID_SIDE = 10
"""An image of bytes this small may be a grid of codes, as MiniGrid's is."""
LEAST_SHARE = 1 / 16
"""Values that stay within this share of their range are faint."""
FAINT_FRAMES = 20
"""After a blank start, a picture may take this many frames to fade in."""
FIRST_EXCESS, LATER_EXCESS = 0.1, 0.5
"""Shares of the range by which values may leave it. Noise must not end a long run."""
LATER_PERIOD = 16
"""Once a camera has shown a proper picture, one frame in this many is checked."""


def is_doubtful(part: Part) -> bool:
    """Whether a part is a camera whose space may well give the wrong range."""
    return part.is_camera and (not part.is_bytes or max(part.size) <= GRID_SIDE)


class RangeCheck:
    """Is called with every frame of one camera, and refuses those that scaling would lose."""

    def __init__(self, name: str, part: Part) -> None:
        self._name, self._part = name, part
        self._calls, self._faint, self._first, self._bright = 0, 0, True, False

    def __call__(self, frames: Any) -> None:
        part, first, self._calls = self._part, self._first, self._calls + 1
        if self._bright and (self._calls % LATER_PERIOD or part.kind == "depth" or part.is_bytes):
            return
        values = frames.float() if is_tensor(frames) else frames.astype(np.float32, copy=False)
        span = part.high - part.low
        if part.kind == "depth":  # Its far plane says nothing of the scene before it.
            values = values[(values < part.low + 0.99 * span) & (values > -np.inf)]
        if not len(values):
            return
        least, most = float(values.min()), float(values.max())
        excess = max(part.low - least, most - part.high) / span if part.kind == "image" else 0
        faint = not self._bright and 0 < (most - part.low) / span < LEAST_SHARE
        self._faint += faint
        beyond = (FIRST_EXCESS if first else LATER_EXCESS) < excess < np.inf
        if beyond or (faint and (first or self._faint >= FAINT_FRAMES)):
            hints = " If they are a grid's codes, --observe render gives pixels." * part.is_bytes
            hints += " If the run has been saved, also choose another --out." * (not first)
            raise UnswayedError(
                f"observation {self._name!r} has values from {least:.3g} to {most:.3g}, and its "
                f"space says {part.low:g} to {part.high:g}, so scaling would lose them. State the "
                f"range that matters: --value-range {shlex.quote(self._name)} LOW HIGH.{hints}"
            )
        self._first = False
        self._bright |= (most - part.low) / span >= LEAST_SHARE
