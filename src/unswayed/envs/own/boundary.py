"""Checks and converts what a user's env gives. Nothing past this point doubts an env.

A value is converted if it has one meaning, and is otherwise refused by name. Arrays are copied in
both directions, so an env may reuse or change its own.
"""

from collections.abc import Mapping
from copy import copy, deepcopy
from decimal import Decimal
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces

from unswayed.envs.own.failures import raised_by_gymnasium
from unswayed.envs.parts import Part
from unswayed.errors import UnswayedError

SEED_LIMIT = 2**31 - 2**16
"""Many envs keep a seed in a signed 32-bit integer, and a vector env adds each env's index."""
LARGEST_REWARD = float(np.finfo(np.float32).max)
SUCCESS_KEYS = (("is_success",), ("success",), ("succeed", "next.success"))
"""The first group that an env uses counts. gym-hil has its task's verdict and its operator's."""
TAKEOVER_KEYS = TAKEN_ACTION, TOOK_OVER, EXECUTED_ACTION = (
    "intervene_action",
    "is_intervention",
    "teleop_action",
)
"""HIL-SERL gives the first only in a takeover. gym-hil gives the other two in every step."""
NUMERIC = "biuf"
"""NumPy's kinds of real numbers."""

BAD_RESET = (
    "reset() must return (observation, info), where info is a dict, and it gave {}. "
    "End it with: return observation, {{}}"
)
BAD_STEP = (
    "step() must return (observation, reward, terminated, truncated, info), and it gave {}. If it "
    "has one flag `done`, give that as terminated where the task ended, and as truncated at a time "
    "limit."
)

Info = Mapping[str, Any]


def reset(env: Any, seed: Any, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
    """Calls `env.reset`, and returns its observation and its info."""
    if isinstance(seed, list):
        seed = [each and each % SEED_LIMIT for each in seed]
    elif seed:
        seed %= SEED_LIMIT
    try:
        result = env.reset(seed=seed, **({"options": deepcopy(options)} if options else {}))
    except (TypeError, ValueError, AssertionError) as error:
        if "reset() got an unexpected keyword argument" in str(error):
            raise UnswayedError(
                f"{error}. Define it as reset(self, *, seed=None, options=None), and call "
                "super().reset(seed=seed) in it."
            ) from error
        if _could_not_unpack(error):
            raise UnswayedError(BAD_RESET.format(f"something else ({error})")) from error
        raise
    if not (isinstance(result, tuple | list) and len(result) == 2 and _is_info(result[1])):
        raise UnswayedError(BAD_RESET.format(_in_words(result)))
    return result[0], result[1] or {}


def step(env: Any, action: Any, count: int | None = None) -> tuple[Any, Any, Any, Any, Info]:
    """Calls `env.step`. Its reward and flags become arrays of `count`, or else Python numbers."""
    try:
        result = env.step(copied(action))
    except (TypeError, ValueError) as error:
        if _could_not_unpack(error):
            raise UnswayedError(BAD_STEP.format(f"something else ({error})")) from error
        raise
    if not (isinstance(result, tuple | list) and len(result) == 5):
        raise UnswayedError(BAD_STEP.format(_in_words(result)))
    observation, reward, terminated, truncated, info = result
    if not _is_info(info):
        raise UnswayedError(f"the info from step() must be a dict, got {_in_words(info)}")
    flags = _flags("terminated", terminated, count), _flags("truncated", truncated, count)
    return observation, _rewards(reward, count), *flags, info or {}


def success(info: Info, count: int = 1) -> np.ndarray | None:
    """Returns whether each env reports success in this step, or None if `info` does not say."""
    for keys in SUCCESS_KEYS:
        said = [_said(info[key], count) for key in keys if key in info]
        if verdicts := [each for each in said if each is not None]:
            return reduce(np.logical_or, verdicts)
    return None


def _said(value: Any, count: int) -> np.ndarray | None:
    """Returns whether an entry of `info` says yes, for each env."""
    values = on_host(_without_gaps(value))
    # An env may use the key for something else, which is no reason to stop a run.
    usable = values.dtype.kind in NUMERIC and values.size == count
    return values.reshape(-1) >= 1 if usable else None


def _without_gaps(values: Any) -> Any:
    """Gymnasium batches NumPy's booleans as objects, with None for an env that said nothing."""
    if getattr(values, "dtype", None) == np.dtype(object):
        return [0 if each is None else each for each in values.flat]
    return values


def takeover(info: Info, shape: tuple[int, ...] | None) -> np.ndarray | None:
    """Returns a copy of the action that a person put in place of ours in one env, if any did."""
    key = TAKEN_ACTION
    if info.get(key) is None:
        if TOOK_OVER not in info or not _said(info[TOOK_OVER], 1):
            return None
        key = EXECUTED_ACTION
    if (value := info.get(key)) is None:
        raise UnswayedError(
            f"info[{TOOK_OVER!r}] says that a person took over, but not what they did. Give the "
            f"action that was executed as info[{key!r}]."
        )
    action = np.array(on_host(value))
    usable = action.dtype.kind in NUMERIC and action.size == np.prod(shape or ())
    if not (usable and np.isfinite(action).all()):
        raise UnswayedError(
            f"info[{key!r}] must be an action of shape {shape}, got {_in_words(value)}"
        )
    return action.reshape(shape or ())


def entry_of(info: Info, key: str, env: int) -> Info:
    """Returns one env's share of one key of a vector env's info, as that env would give it."""
    try:
        values, given = info.get(key), info.get(f"_{key}")
        if values is None or (given is not None and not given[env]):
            return {}
        if not isinstance(values, Mapping):
            return {key: values[env]}
        return {key: {k: v for name in values for k, v in entry_of(values, name, env).items()}}
    except (TypeError, IndexError):
        raise UnswayedError(f"info[{key!r}] must have an entry for each env") from None


def values_of(what: str, value: Any, part: Part, count: int | None = None) -> Any:
    """Returns a copy of one part of an observation. A vector env's tensor stays on its device."""
    shape = (count, *part.shape) if count else tuple(part.shape)
    values = copied(value if count and is_tensor(value) else on_host(value))
    kind, size = _kind(values), values.dtype.itemsize
    if kind not in NUMERIC:
        raise UnswayedError(f"{what} must be numbers, and the env gave {_in_words(value)}")
    if values.shape != shape:
        if [n for n in values.shape if n != 1] != [n for n in shape if n != 1]:
            fix = "It must match its camera." if part.kind == "mask" else "Correct its space."
            raise UnswayedError(
                f"{what} should have shape {shape}, and the env gave {tuple(values.shape)}. {fix}"
            )
        values = values.reshape(shape)
    if part.kind == "mask":
        return values > 0.5
    gave_bytes = (kind, size) == ("u", 1)
    if part.dtype == "uint8" and not gave_bytes:
        if kind == "f" or int(values.min()) < 0 or int(values.max()) > 255:
            raise UnswayedError(
                f"{what} should be bytes, and the env gave "
                f"{'floats' if kind == 'f' else 'numbers beyond them'}. Correct its space."
            )
        return values.byte() if is_tensor(values) else values.astype(np.uint8)
    if gave_bytes and part.dtype != "uint8" and part.is_camera:
        return values.float() if is_tensor(values) else values.astype(np.float32)
    return values


def is_tensor(value: Any) -> bool:
    return hasattr(value, "detach")


def copied(value: Any) -> Any:
    """Returns a copy of an array, a tensor or a number, on the same device."""
    return value.detach().clone() if is_tensor(value) else copy(value)


def copied_whole(observation: Any, space: Any, row: int | None = None) -> Any:
    """Returns a copy of an observation with its nesting, or of one env's `row` in a batch."""
    if isinstance(space, spaces.Dict) and isinstance(observation, Mapping):
        keys = [key for key in observation if row is None or key in space.spaces]
        return {key: copied_whole(observation[key], space.spaces.get(key), row) for key in keys}
    if isinstance(space, spaces.Tuple):
        return tuple(copied_whole(*pair, row) for pair in zip(observation, space, strict=False))
    value = observation if row is None else observation[row]
    return copied(value) if is_tensor(value) else deepcopy(value)


def on_host(value: Any) -> np.ndarray:
    """Returns `value` as an array that torch can take, or else as one that is not `NUMERIC`."""
    if is_tensor(value):
        value = value.detach().cpu()
        narrow = value.is_floating_point() and value.dtype.itemsize < 4  # NumPy has no bfloat16.
        return (value.float() if narrow else value).numpy()
    if isinstance(value, list | tuple) and any(map(is_tensor, value)):
        value = [on_host(each) for each in value]
    try:
        values = np.asarray(value)
    except ValueError:  # It is ragged.
        return np.asarray(None)
    dtype = values.dtype
    if dtype.kind == "O" and all(isinstance(x, Real | Decimal | np.bool_) for x in values.flat):
        return values.astype(float)
    if dtype.kind == "f" and dtype.itemsize > 8:
        return values.astype(float)
    return values if dtype.isnative else values.astype(dtype.newbyteorder())


def _rewards(value: Any, count: int | None) -> Any:
    if not count and isinstance(value, float) and abs(value) <= LARGEST_REWARD:
        return float(value)  # The usual case, for which an array would cost more than all else.
    rewards = _numbers("the reward", value, count).astype(float)
    if not (usable := np.abs(rewards) <= LARGEST_REWARD).all():
        raise UnswayedError(f"the env gave a reward of {rewards[~usable][0]}")
    return rewards if count else rewards.item()


def _flags(name: str, value: Any, count: int | None) -> Any:
    if isinstance(value, bool | np.bool_):  # One flag holds for all of a vector env.
        return np.full(count, value) if count else bool(value)
    values = _numbers(name, value, count)
    if values.dtype != bool and not np.isin(values, (0, 1)).all():
        raise UnswayedError(f"{name} from step() must be True or False, got {value!r}")
    return values.astype(bool) if count else bool(values[0])


def _numbers(name: str, value: Any, count: int | None) -> np.ndarray:
    values = on_host(value)
    if values.dtype.kind not in NUMERIC or values.size != (count or 1):
        wanted = f"one number for each of the {count} envs" if count else "one number"
        raise UnswayedError(f"{name} from step() must be {wanted}, got {_in_words(value)}")
    return values.reshape(-1)


def _kind(values: Any) -> str:
    """Returns NumPy's letter for the dtype of an array or a tensor."""
    if not is_tensor(values):
        return str(values.dtype.kind)
    if values.is_complex():
        return "c"
    name = str(values.dtype).removeprefix("torch.")
    return "f" if values.is_floating_point() else name[0]


def _could_not_unpack(error: Exception) -> bool:
    """Whether a wrapper of Gymnasium's met a malformed result before we could."""
    signs = ("unpack", "not a tuple", "second element returned")
    return any(sign in str(error) for sign in signs) and raised_by_gymnasium(error)


def _is_info(value: Any) -> bool:
    return value is None or isinstance(value, dict | Mapping)


def _in_words(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"{len(value)} values"
    kind = type(value).__name__
    return f"{kind} of shape {tuple(value.shape)}" if hasattr(value, "shape") else kind
