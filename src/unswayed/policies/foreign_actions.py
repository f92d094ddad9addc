"""Checks what another's policy gives, and converts it to the env's actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from unswayed.envs.own.boundary import NUMERIC, on_host
from unswayed.errors import UnswayedError


def checked_actions(name: str, outputs: Sequence[Any], space: Space[Any]) -> np.ndarray:
    """Returns a batch of actions. Continuous ones are clipped, and logits give their argmax."""

    def refusal(fault: str) -> UnswayedError:
        return UnswayedError(f"the policy {name} gave {fault}. It must give an action in {space}.")

    # A batch of arrays is all of one kind, so its first row stands for the rest.
    for output in outputs[:1] if isinstance(outputs, np.ndarray) else outputs:
        values = on_host(output)
        if values.dtype.kind not in NUMERIC:
            raise refusal("None" if output is None else f"a {type(output).__name__}")
        if not (has_shape(values, space) or is_logits(values, space)):
            raise refusal(f"shape {values.shape} where an action has shape {space.shape}")
    if not isinstance(outputs, np.ndarray):
        outputs = [on_host(output).ravel() for output in outputs]
    if (actions := on_host(outputs)).dtype.kind not in NUMERIC:
        raise refusal("logits for some envs and actions for others")
    if np.isnan(actions).any():
        raise refusal("NaN")
    if not has_shape(values, space):
        starts, counts = _choices(space)
        logits = np.split(actions.reshape(len(actions), -1), np.cumsum(counts)[:-1], axis=1)
        actions = starts + np.stack([each.argmax(1) for each in logits], axis=1)
    actions = actions.reshape(len(actions), *space.shape or ())
    if isinstance(space, spaces.Box):
        if np.isinf(actions).any():
            raise refusal("an infinite number")
        return np.clip(actions, space.low, space.high).astype(space.dtype)
    starts, counts = _choices(space)
    steps = actions.reshape(len(actions), -1) - starts
    if (wrong := ((steps < 0) | (steps >= counts) | (steps != steps.round())).any(1)).any():
        raise refusal(f"the action {actions[wrong][0]}")
    return actions.astype(space.dtype)


def has_shape(values: np.ndarray, space: Space[Any]) -> bool:
    """Whether they have the shape of one action, or are that flattened or in a batch of one."""
    shape, wanted = ([n for n in each if n != 1] for each in (values.shape, space.shape or ()))
    return shape in (wanted, [np.prod(wanted)])


def is_logits(values: np.ndarray, space: Space[Any]) -> bool:
    """Whether they are a score for each choice. Those of several choices come end to end."""
    if values.dtype.kind != "f" or not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return False  # A binary action's scores may be logits or probabilities.
    return values.squeeze().shape == (_choices(space)[1].sum(),)


def _choices(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first value of each discrete choice in an action, and how many values it has."""
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(1, int), np.full(1, 2)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(space.start).astype(int), np.ravel(counts).astype(int)
