"""Gymnasium's spaces as plain values, which mean the same under each of its versions."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from unswayed.envs.own.link.codec import stand_in


def described(space: Any) -> Any:
    """Returns None for whatever is no space."""
    if isinstance(space, spaces.Dict):
        return "Dict", [(key, described(part)) for key, part in space.spaces.items()]
    if isinstance(space, spaces.Tuple):
        return "Tuple", [described(part) for part in space.spaces]
    if isinstance(space, spaces.Box):
        return "Box", np.asarray(space.low, space.dtype), np.asarray(space.high, space.dtype)
    if isinstance(space, spaces.Discrete):
        return "Discrete", int(space.n), int(space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return "MultiDiscrete", space.nvec, getattr(space, "start", None)
    if isinstance(space, spaces.MultiBinary):
        return "MultiBinary", space.n
    return ("other", type(space).__name__) if isinstance(space, Space) else None


def rebuilt(description: Any) -> Any:
    """A space that no agent can read, such as text, keeps only its name."""
    if description is None:
        return None
    kind, first, *rest = description
    if kind == "Dict":
        return spaces.Dict([(key, rebuilt(part)) for key, part in first])
    if kind == "Tuple":
        return spaces.Tuple(map(rebuilt, first))
    if kind == "Box":
        return spaces.Box(first, rest[0], first.shape, first.dtype)
    if kind == "Discrete":
        return spaces.Discrete(first, start=rest[0])
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(first, first.dtype, start=rest[0])
    if kind == "MultiBinary":
        return spaces.MultiBinary(first)
    return stand_in(first, Space)()
