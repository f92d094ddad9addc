"""Checks and converts what a user's env gives. Nothing past this point doubts an env.

A value is converted if it has one meaning, and is otherwise refused by name. Arrays are copied in
both directions, so an env may reuse or change its own.
"""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from unswayed.envs.parts import Part
from unswayed.errors import UnswayedError

SEED_LIMIT = 2**31 - 2**16
"""Many envs keep a seed in a signed 32-bit integer, and a vector env adds each env's index."""
LARGEST_REWARD = float(np.finfo(np.float32).max)
SUCCESS_KEYS = ("is_success", "success")
TAKEOVER_KEY = "intervene_action"

Info = Mapping[str, Any]


def reset(env: Any, seed: Any, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
    """Calls `env.reset`, and returns its observation and its info."""
    if isinstance(seed, list):
        seed = [each and each % SEED_LIMIT for each in seed]
    elif seed:
        seed %= SEED_LIMIT
    try:
        result = env.reset(seed=seed, **({"options": options} if options else {}))
    except TypeError as error:
        if "reset() got an unexpected keyword argument" not in str(error):
            raise
        raise UnswayedError(
            f"{error}. Define it as reset(self, *, seed=None, options=None), and call "
            "super().reset(seed=seed) in it."
        ) from error
    if not (isinstance(result, tuple | list) and len(result) == 2 and _is_info(result[1])):
        raise UnswayedError(
            f"reset() must return (observation, info), where info is a dict, and it gave "
            f"{_in_words(result)}. End it with: return observation, {{}}"
        )
    return result[0], result[1] or {}


def step(env: Any, action: Any, count: int | None = None) -> tuple[Any, Any, Any, Any, Info]:
    """Calls `env.step`. Its reward and flags become arrays of `count`, or else Python numbers."""
    result = env.step(action if is_tensor(action) else copy(action))
    if not (isinstance(result, tuple | list) and len(result) == 5):
        raise UnswayedError(
            "step() must return (observation, reward, terminated, truncated, info), and it gave "
            f"{_in_words(result)}. If it has one flag `done`, give that as terminated where the "
            "task ended, and as truncated at a time limit."
        )
    observation, reward, terminated, truncated, info = result
    if not _is_info(info):
        raise UnswayedError(f"the info from step() must be a dict, got {_in_words(info)}")
    reward = _numbers("the reward", reward, count).astype(float)
    if not (usable := np.abs(reward) <= LARGEST_REWARD).all():
        raise UnswayedError(f"the env gave a reward of {reward[~usable][0]}")
    outcome = reward, flags("terminated", terminated, count), flags("truncated", truncated, count)
    reward, terminated, truncated = outcome if count else (each.item() for each in outcome)
    return observation, reward, terminated, truncated, info or {}


def flags(name: str, value: Any, count: int | None) -> np.ndarray:
    """Returns `count` booleans. One flag for a whole vector env holds for each of its envs."""
    values = _numbers(name, [value] * count if count and isinstance(value, bool) else value, count)
    if values.dtype != bool and not np.isin(values, (0, 1)).all():
        raise UnswayedError(f"{name} from step() must be True or False, got {value!r}")
    return values.astype(bool)


def success(info: Info, count: int | None = None) -> np.ndarray | None:
    """Returns whether each env reports success in this step, or None if `info` does not say."""
    for key in SUCCESS_KEYS:
        if key in info:
            values = on_host(info[key])
            # An env may use the key for something else, and nothing is learnt from it.
            if values.dtype.kind in "biuf" and values.size == (count or 1):
                return values.reshape(-1) >= 1
    return None


def takeover(value: Any, shape: tuple[int, ...] | None) -> np.ndarray:
    """Returns a copy of the action that a person put in place of ours."""
    action = np.array(on_host(value))
    usable = action.dtype.kind in "biuf" and action.size == np.prod(shape or ())
    if not (usable and np.isfinite(action).all()):
        raise UnswayedError(
            f"info[{TAKEOVER_KEY!r}] must be an action of shape {shape}, got {_in_words(value)}"
        )
    return action.reshape(shape or ())


def values_of(what: str, value: Any, part: Part, count: int | None = None) -> Any:
    """Returns a copy of one part of an observation. A vector env's tensor stays on its device."""
    shape = (count, *part.shape) if count else tuple(part.shape)
    values: Any = value.detach().clone() if count and is_tensor(value) else np.array(on_host(value))
    dtype = str(values.dtype).removeprefix("torch.")
    if "float" not in dtype and "int" not in dtype and dtype != "bool":
        raise UnswayedError(f"{what} must be numbers, and the env gave {_in_words(value)}")
    if tuple(values.shape) != shape:
        if [n for n in values.shape if n != 1] != [n for n in shape if n != 1]:
            fix = "It must match its camera." if part.kind == "mask" else "Correct its space."
            raise UnswayedError(
                f"{what} should have shape {shape}, and the env gave {tuple(values.shape)}. {fix}"
            )
        values = values.reshape(shape)
    if part.kind == "mask":
        return values > 0.5
    if part.dtype == "uint8" and dtype != "uint8":
        if "float" in dtype or values.min() < 0 or values.max() > 255:
            raise UnswayedError(
                f"{what} should be bytes, and the env gave "
                f"{'floats' if 'float' in dtype else 'numbers beyond them'}. Correct its space."
            )
        return values.byte() if is_tensor(values) else values.astype(np.uint8)
    if part.is_camera and part.dtype != "uint8" and dtype == "uint8":
        return values.float() if is_tensor(values) else values.astype(np.float32)
    return values


def is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def on_host(value: Any) -> np.ndarray:
    """Returns `value` as an array, which holds objects if it is no regular array of numbers."""
    if is_tensor(value):
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() else value).numpy()
    try:
        return np.asarray(value)
    except ValueError:  # It is ragged.
        return np.asarray(None)


def _numbers(name: str, value: Any, count: int | None) -> np.ndarray:
    values = on_host(value)
    if values.dtype.kind not in "biuf" or values.size != (count or 1):
        wanted = f"one number for each of the {count} envs" if count else "one number"
        raise UnswayedError(f"{name} from step() must be {wanted}, got {_in_words(value)}")
    return values.reshape(-1)


def _is_info(value: Any) -> bool:
    return value is None or isinstance(value, Mapping)


def _in_words(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"{len(value)} values"
    kind = type(value).__name__
    return f"{kind} of shape {tuple(value.shape)}" if hasattr(value, "shape") else kind
