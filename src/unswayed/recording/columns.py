"""Converts what a batch of envs shows to the columns of a data set."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from unswayed.datasets.keys import key_of
from unswayed.envs.parts import Part, leaves
from unswayed.errors import UnswayedError
from unswayed.nn.frames import to_bytes

Row = dict[str, np.ndarray]


class Columns:
    def __init__(self, parts: dict[str, Part]) -> None:
        """Refuses the parts that cannot be stored."""
        self._parts, self._names = parts, dict[str, str]()
        for name, part in parts.items():
            if part.kind == "depth":
                raise UnswayedError(
                    f"observation {name!r} is depth, which record cannot store. To leave it out, "
                    "name the other keys with --observe, and record a policy that does without it."
                )
            key = key_of(name, part.is_camera)
            if (first := self._names.setdefault(key, name)) != name:
                raise UnswayedError(
                    f"observations {first!r} and {name!r} would both be stored as {key}. "
                    "Rename one, or leave it out by naming the other keys with --observe."
                )

    def rows(self, raw: Any, envs: np.ndarray) -> Iterator[tuple[Row, Row]]:
        """Yields copies of each of these envs' frames and readings, by key."""
        shown, frames, readings = leaves(raw, bare=next(iter(self._parts))), {}, {}
        for key, name in self._names.items():
            part, values = self._parts[name], torch.as_tensor(shown[name][envs]).detach().cpu()
            if part.is_camera:
                frames[key] = to_bytes(values[:, None], part, part.size).movedim(1, 3).numpy()
            else:
                readings[key] = (
                    values.long() if part.kind == "category" else values.float()
                ).numpy()
        for row in range(len(envs)):
            yield {k: x[row] for k, x in frames.items()}, {k: x[row] for k, x in readings.items()}
