"""Cameras that a vector env stacks itself, as Atari's does. We take each stack's newest frame."""

import shlex
from typing import Any

import numpy as np
from gymnasium import spaces

from unswayed.errors import UnswayedError

DEEPEST = 8


def is_stack(space: Any) -> bool:
    """Whether a space has the shape of a few grey or RGB frames, and not of one RGB frame."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) < 3:
        return False
    depth, height, width, *channels = space.shape
    stacked = channels == [3] or (not channels and depth not in (1, 3))
    return stacked and depth <= DEEPEST < min(height, width)


def frame_space(stack: spaces.Box) -> spaces.Box:
    """Returns the space of one frame of a stack."""
    return spaces.Box(stack.low[-1], stack.high[-1], dtype=np.uint8)


def check_stack(name: str, before: Any, after: Any) -> None:
    """Refuses a batch of supposed stacks whose frames did not move along by one in a step."""
    if not (before[:, 1:] == after[:, :-1]).all():
        raise UnswayedError(
            f"observation {name!r} has the shape of a stack of frames, but is none. "
            f"If it is RGBA, give --read-as {shlex.quote(name)} channels-first."
        )
