"""Calls other people's Python policies: a function, or an object with `predict`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces

from unswayed.envs.parts import leaves
from unswayed.errors import UnswayedError

BARE = "observation"
"""The name of a policy's only input, where it gives none."""


@dataclass(frozen=True)
class Input:
    """What a policy says that it takes from one env."""

    shape: tuple[int | None, ...]
    """None stands for any length."""
    dtype: np.dtype[Any]
    depth: int | None = None
    """How many frames it holds, if the policy says."""
    zeros: bool | None = None
    """Whether zeros fill a new episode's stack, if the policy says."""
    unit_range: bool = False
    """Whether its values are from 0 to 1."""


class Model:
    """A policy in one of the forms that we take."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.inputs: dict[str, Input] = {}
        """Empty unless it declares them."""
        self.about: dict[str, Any] = {}

    def check(self, space: Space[Any]) -> None:
        """Refuses an env whose actions are not those that the policy declares."""

    def run(self, observations: Any, began: np.ndarray, space: Space[Any]) -> Sequence[Any]:
        """Returns each env's action, unchecked.

        It takes a batch for each of its `inputs`, or else a list with each env's observation.
        """
        raise NotImplementedError

    def state(self) -> Any:
        return None

    def restore(self, state: Any) -> None:
        pass

    def _other_actions(self, ours: object, space: Space[Any]) -> UnswayedError:
        return UnswayedError(
            f"the policy {self.name} gives actions that are {ours}, and the env's are {space}. "
            "Name the env that it was trained on, with the same wrappers."
        )


class Function(Model):
    def __init__(self, name: str, function: Callable[[Any], Any]) -> None:
        super().__init__(name)
        self._function = function

    def run(self, observations: Any, began: np.ndarray, space: Space[Any]) -> Sequence[Any]:
        results = map(self._function, observations)
        # Many return what `predict` gave them.
        return [each[0] if _is_pair(each) and each[1] is None else each for each in results]


class Predictor(Model):
    """It gets whole batches if it has Stable-Baselines3's arguments and an `observation_space`."""

    def __init__(self, name: str, model: Any) -> None:
        super().__init__(name)
        self._model, self._space = model, getattr(model, "observation_space", None)
        self._takes = set(signature(model.predict).parameters)
        if any(p.kind is p.VAR_KEYWORD for p in signature(model.predict).parameters.values()):
            self._takes |= {"deterministic", "state"}
        wrappers = list(_wrappers(model))
        parts = leaves(self._space, BARE)
        if all(isinstance(part, Space) and part.shape is not None for part in parts.values()):
            zeros = any(type(each).__name__ == "VecFrameStack" for each in wrappers) or None
            self.inputs = {key: _input(part, zeros) for key, part in parts.items()}
        self._batched = bool(self.inputs) and "episode_start" in self._takes
        self._normalisers = [each for each in wrappers if getattr(each, "norm_obs", False)]
        for normaliser in self._normalisers:
            moments = leaves(normaliser.obs_rms, BARE)
            if any(each.mean.shape != parts[key].shape for key, each in moments.items()):
                raise UnswayedError(
                    f"the policy {name} was trained behind a VecNormalize whose observations "
                    "another wrapper then reshapes. Make VecNormalize the outermost wrapper, or "
                    "give a function that does what they both do."
                )
        self._memory: list[Any] = []
        """The recurrent state of the whole batch, or else that of each env."""

    def check(self, space: Space[Any]) -> None:
        ours = getattr(self._model, "action_space", None)
        if isinstance(ours, spaces.Box) and isinstance(space, spaces.Box):
            ours = spaces.Box(ours.low, ours.high, dtype=space.dtype.type)
        if isinstance(ours, Space) and ours != space:
            raise self._other_actions(self._model.action_space, space)

    def run(self, observations: Any, began: np.ndarray, space: Space[Any]) -> Sequence[Any]:
        if self._batched:
            calls = [(_nested(self._space, iter(observations.values())), began)]
        else:
            if self.inputs:
                rows = zip(*observations.values(), strict=True)
                observations = [_nested(self._space, iter(row)) for row in rows]
            calls = list(zip(observations, began[:, None], strict=True))
        memory = self._memory if len(self._memory) == len(calls) else [None] * len(calls)
        results = [self._predict(*call, state) for call, state in zip(calls, memory, strict=True)]
        actions, self._memory = map(list, zip(*results, strict=True))
        if self._batched and np.shape(actions[0])[:1] != began.shape:
            raise UnswayedError(
                f"the policy {self.name} gave shape {np.shape(actions[0])} for a batch of "
                f"{len(began)} observations. Its predict must give an action for each."
            )
        return actions[0] if self._batched else actions

    def state(self) -> Any:
        return _savable(self._memory)

    def restore(self, state: Any) -> None:
        self._memory = _restored(state)

    def _predict(self, observation: Any, began: np.ndarray, state: Any) -> tuple[Any, Any]:
        for normaliser in self._normalisers:
            observation = normaliser.normalize_obs(observation)
        state = None if began.all() else state
        offered = {"deterministic": True, "state": state, "episode_start": began}
        given = {key: value for key, value in offered.items() if key in self._takes}
        result = self._model.predict(observation, **given)
        if not _is_pair(result) or ("state" not in given and all(map(np.isscalar, result))):
            return result, None
        return result[0], result[1] if "state" in given else None


def _input(space: Space[Any], zeros: bool | None) -> Input:
    bounds = (space.low.min(), space.high.max()) if isinstance(space, spaces.Box) else None
    dtype = np.dtype(space.dtype)
    return Input(space.shape or (), dtype, None, zeros, dtype.kind == "f" and bounds == (0, 1))


def _wrappers(model: Any) -> Iterator[Any]:
    """Yields the wrappers of the env that a model of Stable-Baselines3 still holds."""
    env = getattr(model, "env", None)
    while hasattr(env, "venv"):
        yield env
        env = env.venv  # type: ignore[union-attr]


def _nested(space: Any, parts: Iterator[Any]) -> Any:
    """Returns the parts in the form of their space, which undoes `leaves`."""
    if isinstance(space, Mapping):
        return {key: _nested(each, parts) for key, each in space.items()}
    if isinstance(space, tuple | spaces.Tuple):
        return tuple(_nested(each, parts) for each in space)
    return next(parts)


def _is_pair(result: Any) -> bool:
    return isinstance(result, tuple) and len(result) == 2


def _savable(state: Any) -> Any:
    """Returns a copy in which each value names its kind, as a checkpoint has no array or tuple."""
    match state:
        case np.ndarray():
            return ["array", torch.from_numpy(state.copy())]
        case torch.Tensor():
            return ["tensor", state.detach().cpu().clone(), str(state.device)]
        case Mapping():
            return ["dict", [_savable(item) for item in state.items()]]
        case tuple() | list():
            return ["tuple" if isinstance(state, tuple) else "list", list(map(_savable, state))]
        case None | str() | int() | float() | np.generic():
            return ["value", state.item() if isinstance(state, np.generic) else state]
    raise UnswayedError(
        f"cannot save the policy's recurrent state, which holds a {type(state).__name__}. Let "
        "predict return arrays, tensors or numbers, alone or in tuples, lists and dicts."
    )


def _restored(saved: Any) -> Any:
    match saved:
        case ["array", tensor]:
            return tensor.numpy().copy()
        case ["tensor", tensor, device]:
            return tensor.to(device, copy=True)
        case ["value", value]:
            return value
    kind, items = saved
    return {"dict": dict, "tuple": tuple, "list": list}[kind](map(_restored, items))
