"""Fits an agent's `Spec` to an env's spaces, and says where two do not match."""

from itertools import product
from math import ceil, prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import VectorEnv

from unswayed.envs.own.inputs import HUGE, bare_name, describe, leaves
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Spec
from unswayed.settings import Settings

MOST_CHOICES = 4096
WIDEST = 8
"""Frames are squeezed to at most this many times `frame_size` across."""


def spec_of(envs: VectorEnv[Any, Any, Any], s: Settings) -> Spec:
    space = envs.single_observation_space
    inputs = {name: describe(name, part) for name, part in leaves(space, bare_name(space)).items()}
    cameras = {name: _scaled(form.size, s) for name, form in inputs.items() if form.is_camera}
    if not cameras:
        raise UnswayedError(f"the observations hold no camera: {space}")
    vectors = {name: form.length for name, form in inputs.items() if not form.is_camera}
    actions = _actions(envs.single_action_space)
    return Spec(cameras, vectors, s.frame_stack, inputs=inputs, **actions)


def _scaled(size: list[int], s: Settings) -> list[int]:
    return [round(side * min(1, s.frame_size / size[0])) for side in size]


def _actions(space: Space[Any]) -> dict[str, Any]:
    shape = {"action_shape": list(space.shape or ())}
    if isinstance(space, spaces.Discrete):
        low, high = float(space.start), float(space.start + space.n - 1)
        return shape | {"action_low": [low], "action_high": [high], "discrete": True}
    if isinstance(space, spaces.Box):
        bounds = {
            "action_low": space.low.ravel().tolist(),
            "action_high": space.high.ravel().tolist(),
        }
        return shape | bounds | {"action_dtype": str(space.dtype)}
    raise UnswayedError(f"actions must be Discrete or a bounded Box, got {space}")
