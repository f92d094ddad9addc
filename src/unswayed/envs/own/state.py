"""All readings of an env's own observation as one vector, on which a teacher acts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from unswayed.envs.own.boundary import on_host
from unswayed.envs.parts import Part, describe, is_readings
from unswayed.settings.envs import ReadAs

NUMBERS = spaces.Box, spaces.MultiBinary, spaces.Discrete


def readings_among(
    offered: Mapping[str, Space[Any]], read_as: Mapping[str, ReadAs]
) -> dict[str, Part]:
    """Returns the parts that are numbers and no picture, by name."""
    return {
        name: describe(name, space, read_as.get(name))
        for name, space in offered.items()
        if (isinstance(space, spaces.MultiDiscrete) and name not in read_as)
        or (isinstance(space, NUMBERS) and is_readings(space, read_as.get(name)))
    }


def joined(parts: Sequence[Part], values: Sequence[Any], count: int | None) -> np.ndarray:
    """Returns one env's values end to end, or a row for each of `count`. A category is one-hot."""
    rows, flat = (count, -1) if count else (-1,), []
    for part, each in zip(parts, values, strict=True):
        each = each if type(each) is np.ndarray else on_host(each)
        if part.kind == "category":
            each = each[..., None] == np.arange(part.low, part.high + 1)
        flat.append(each.reshape(rows))
    return np.concatenate(flat, axis=-1, dtype=np.float32)
