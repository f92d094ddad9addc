"""Fits an agent's `Spec` to an env's spaces, and says where the two do not match."""

from itertools import product
from math import ceil, prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from unswayed.envs.parts import HUGE, STATE, Part, is_under
from unswayed.envs.protocol import Envs
from unswayed.errors import UnswayedError, unknown
from unswayed.nn.observations import CRITIC, POLICY, TEACHER, Spec
from unswayed.settings.fields import Settings

MOST_CHOICES = 4096
READINGS = ("vector", "category")
WIDEST = 8
"""Frames are squeezed to at most this many times `frame_size` across."""


def spec_of(envs: Envs, s: Settings) -> Spec:
    """Returns the spec of an agent that is to train on these envs."""
    inputs = envs.parts
    least = _least_side(s) if envs.fixed_size else 1
    cameras = {n: _scaled(f.size, s.frame_size, least) for n, f in inputs.items() if f.is_camera}
    vectors = {name: form.length for name, form in inputs.items() if form.kind in READINGS}
    actions = _actions(envs.single_action_space, s.action_range)
    for key in () if s.from_state else s.privileged:
        if not any(is_under(name, [key]) for name in inputs):
            raise unknown("privileged key", key, list(inputs))
    hidden = [name for name in inputs if is_under(name, s.privileged)]
    if pictures := [name for name in hidden if name in cameras]:
        raise UnswayedError(f"privileged takes readings, and {pictures[0]!r} is a camera")
    teachers = [STATE] if s.teacher and STATE in inputs else []
    seen = [name for name in inputs if name in cameras | vectors and name not in teachers]
    groups = {POLICY: [name for name in seen if name not in hidden], CRITIC: seen}
    groups |= {TEACHER: teachers + hidden} if s.teacher else {}
    return Spec(cameras, vectors, s.frame_stack, inputs=inputs, groups=groups, **actions)


def check_fit(spec: Spec, envs: Envs, s: Settings, name: str, whom: str = "agent") -> None:
    """Refuses envs that an agent with this spec could not play."""
    inputs, faults = envs.parts, []
    names = [*spec.cameras, *spec.vectors, *spec.cutouts]
    if len(inputs) == len(names) == 1:
        inputs = dict(zip(names, inputs.values(), strict=True))
    for key in names:
        ours, theirs = spec.inputs[key], inputs.get(key)
        if theirs is None:
            faults.append(f"it has no observation {key!r}")
        elif not _alike(ours, theirs):
            faults.append(f"its {key!r} is {_in_words(theirs)}, not {_in_words(ours)}")
    actions = _actions(envs.single_action_space, s.action_range)
    compared = ["action_low", "action_high", "discrete", "action_table", "action_shape"]
    if any(actions[field] != getattr(spec, field) for field in compared):
        kind = "whole numbers" if spec.discrete else "numbers"
        faults.append(
            f"its actions are {envs.single_action_space}, not {kind} from "
            f"{spec.action_low} to {spec.action_high}"
        )
    if faults:
        raise UnswayedError(f"{name} does not fit the {whom}: {'; '.join(faults)}")


def _alike(ours: Part, theirs: Part) -> bool:
    if ours.is_rgb and theirs.is_rgb:
        (height, width), (their_height, their_width) = ours.size, theirs.size
        return abs(their_width * height / their_height - width) <= 1
    if ours.kind == theirs.kind == "vector":
        return ours.shape == theirs.shape
    return ours == theirs


def _in_words(form: Part) -> str:
    values = "" if form.kind == "vector" else f" from {form.low:g} to {form.high:g}"
    return f"{form.dtype} of shape {tuple(form.shape)}{values}"


def _least_side(s: Settings) -> int:
    """Returns the side that leaves the convolutions three places to tell apart."""
    side = 3
    for stride in reversed(s.encoder.strides if s.encoder.kind == "conv" else (2, 2, 1)):
        side = (side - 1) * stride + 3
    return side


def _scaled(size: list[int], frame_size: int, least: int) -> list[int]:
    """Large frames shrink to `frame_size` in height. Tiny ones grow by a whole factor."""
    scale = min(1, frame_size / size[0])
    if min(size) < least:
        scale = max(frame_size // size[0], scale)
    height, width = (round(side * scale) for side in size)
    width = min(width, WIDEST * frame_size)
    least = min(least, frame_size)
    return [
        new if new >= least else least if old >= least else old * ceil(least / old)
        for new, old in zip((height, width), size, strict=True)
    ]


def _actions(space: Space[Any], action_range: tuple[float, float] | None) -> dict[str, Any]:
    table = None
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        low, high = _bounds(space, action_range)
    elif action_range:
        raise UnswayedError(f"action_range is for continuous actions, and these are {space}")
    elif isinstance(space, spaces.Discrete):
        low, high = [float(space.start)], [float(space.start + space.n - 1)]
    elif isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        table = _combinations(space)
        low, high = [0.0], [len(table) - 1.0]
    else:
        raise UnswayedError(
            f"actions must be a Box of floats, Discrete, MultiDiscrete or MultiBinary, "
            f"got {space}. Give the env one such action space."
        )
    continuous = isinstance(space, spaces.Box)
    return {
        "action_low": low,
        "action_high": high,
        "discrete": not continuous,
        "action_shape": list(space.shape or ()),
        "action_dtype": str(space.dtype) if continuous else "float32",
        "action_table": table,
    }


def _bounds(space: spaces.Box, within: tuple[float, float] | None) -> tuple[list[float], ...]:
    low, high = space.low.ravel(), space.high.ravel()
    if within:
        low, high = np.maximum(low, within[0]), np.minimum(high, within[1])
        if (low > high).any():
            raise UnswayedError(f"action_range {within} is outside the env's actions, {space}")
    if max(np.abs(low).max(), np.abs(high).max()).item() >= HUGE:
        raise UnswayedError(
            f"the actions have no bounds: {space}. State them: --action-range LOW HIGH."
        )
    return low.tolist(), high.tolist()


def _combinations(space: spaces.MultiDiscrete | spaces.MultiBinary) -> list[Any]:
    choices = [range(2)] * prod(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        choices = list(map(range, space.start.flat, (space.start + space.nvec).flat))
    if prod(map(len, choices)) > MOST_CHOICES:
        raise UnswayedError(
            f"the actions {space} have more than {MOST_CHOICES:,} combinations. "
            "Give the env a Discrete space of those that matter."
        )
    return np.reshape(list(product(*choices)), (-1, *space.shape)).tolist()
