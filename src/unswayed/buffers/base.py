"""What a replay and a rollout share: each frame stored once, and stacks built on demand."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np
import torch

from unswayed.engine.stages import Moment, Transitions
from unswayed.engine.transfers import upload
from unswayed.errors import UnswayedError
from unswayed.memory import available_memory
from unswayed.nn.observations import Observation, Spec

CPU = torch.device("cpu")

Decision = Mapping[str, np.ndarray]
"""Each env's `action`, and whatever else the learner recorded with it."""


def floats(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))


def stored(spec: Spec) -> dict[str, tuple[tuple[int, ...], torch.dtype]]:
    """Returns the shape and the type in which each part of one frame is kept."""
    pictures = {name: (3, *size) for name, size in spec.cameras.items()}
    pictures |= {mask: (4, *spec.cameras[name]) for mask, name in spec.cutouts.items()}
    vectors = {name: ((length,), torch.float32) for name, length in spec.vectors.items()}
    return {name: (shape, torch.uint8) for name, shape in pictures.items()} | vectors


def slot_size(spec: Spec, more_columns: Mapping[str, tuple[int, ...]]) -> int:
    """Returns the bytes of one frame and of the step taken from it."""
    parts = (math.prod(shape) * dtype.itemsize for shape, dtype in stored(spec).values())
    return sum(parts) + sum(dtype.itemsize for dtype in _columns(spec, more_columns).values())


def _columns(spec: Spec, more: Mapping[str, tuple[int, ...]]) -> dict[str, np.dtype[Any]]:
    numbers = {"action": (spec.action_size,), "reward": (), **more}
    return {
        **{name: np.dtype((np.float32, shape)) for name, shape in numbers.items()},
        "terminated": np.dtype(bool),
        "stepped": np.dtype(bool),  # False for an episode's last frame, and for the newest.
        "age": np.dtype(np.int64),  # Steps since the episode began.
    }


class BatchSource(Protocol):
    """Where the minibatches of updates come from."""

    def minibatch(
        self, size: int | None, moments: Sequence[Moment], cameras: bool = True
    ) -> Transitions:
        """Returns the next update's minibatch, or for a `size` that many transitions at random."""


class Buffer(BatchSource):
    """Holds experience as it is collected.

    Each env has a ring of slots, and a slot holds a frame and the step taken from it. Positions
    count up, and a position's slot is its remainder. Cameras and vectors live on `device` when they
    fit there. The small columns stay in NumPy.
    """

    name: ClassVar[str]
    sized_by: ClassVar[str]
    """The settings to lower if it does not fit."""

    def __init__(
        self,
        spec: Spec,
        slots: tuple[int, int],
        more_columns: Mapping[str, tuple[int, ...]],
        seed: int,
        device: torch.device,
    ) -> None:
        self._stack, self._length = spec.frame_stack, slots[0]
        self._rng = np.random.default_rng(seed)
        shapes, self._stacked = stored(spec), {*spec.cameras, *spec.cutouts}
        columns = _columns(spec, more_columns)
        self.nbytes = math.prod(slots) * slot_size(spec, more_columns)
        self.device = self._place(device)
        self._frames = {
            name: torch.empty(*slots, *shape, dtype=dtype, device=self.device)
            for name, (shape, dtype) in shapes.items()
        }
        self._columns = {name: np.zeros(slots, dtype) for name, dtype in columns.items()}
        self._written = np.zeros(slots[1], np.int64)

    @property
    def full(self) -> bool:
        """Whether it must be learnt from before the next action is chosen."""
        return False

    def minibatch(
        self, size: int | None, moments: Sequence[Moment], cameras: bool = True
    ) -> Transitions:
        raise NotImplementedError

    def updated(self) -> None:
        """Is called after each update, so that a rollout can move on to its next minibatch."""

    def taken_over(self, envs: Sequence[int]) -> None:
        """Is told in which envs a person took the step that was just added."""

    def succeeded(self, envs: Sequence[int]) -> None:
        """Is told in which envs that step ended an episode with success."""

    def logs(self) -> dict[str, float]:
        return {}

    def begin(self, first: Observation, which: np.ndarray) -> None:
        """Starts an episode in the envs that `which` marks."""
        self._append(first, np.flatnonzero(which), age=0)

    def add(
        self,
        decision: Decision,
        reward: np.ndarray,
        terminated: np.ndarray,
        arrival: Observation,
        which: np.ndarray,
    ) -> None:
        """Records a step in the envs that `which` marks. `arrival` is the true next frame."""
        envs = np.flatnonzero(which)
        at = (self._written[envs] - 1) % self._length, envs
        step = {**decision, "reward": reward, "terminated": terminated, "stepped": which}
        for name, values in step.items():
            self._columns[name][at] = values[envs]
        self._append(arrival, envs, age=self._columns["age"][at] + 1)

    def state_dict(self) -> dict[str, Any]:
        used = min(int(self._written.max()), self._length)
        return {
            "frames": {name: frames[:used] for name, frames in self._frames.items()},
            "columns": {name: torch.from_numpy(c[:used]) for name, c in self._columns.items()},
            "written": self._written.tolist(),
            "rng": self._rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, saved in state["frames"].items():
            self._frames[name][: len(saved)] = saved
        for name, saved in state["columns"].items():
            self._columns[name][: len(saved)] = saved.numpy()
        self._written[:] = state["written"]
        self._rng.bit_generator.state = state["rng"]

    def _append(self, observation: Observation, envs: np.ndarray, age: np.ndarray | int) -> None:
        if not len(envs):
            return
        slots = self._written[envs] % self._length
        index = upload(torch.from_numpy(slots * len(self._written) + envs), self.device)
        for name, frames in self._frames.items():
            part = observation[name]
            chosen = part if len(envs) == len(part) else part[envs]
            frames.flatten(0, 1).index_copy_(0, index, upload(chosen, self.device))
        self._columns["age"][slots, envs] = age
        self._columns["stepped"][slots, envs] = False
        self._written[envs] += 1

    def _window(self, start: np.ndarray, envs: np.ndarray, steps: int) -> tuple[Any, np.ndarray]:
        """The slots from `start` on, and which of their steps were taken in that same episode."""
        window = (start[:, None] + np.arange(steps)) % self._length, envs[:, None]
        return window, np.logical_and.accumulate(self._columns["stepped"][window], axis=1)

    def _moments(
        self,
        start: np.ndarray,
        envs: np.ndarray,
        moments: Sequence[Moment],
        bootstrap: Any,
        cameras: bool,
    ) -> tuple[dict[Moment, Observation], dict[str, torch.Tensor]]:
        """The observations, and the steps that lead to any numbered ones."""
        ahead: dict[Moment, Any] = {"now": 0, "next": 1, "bootstrap": bootstrap}
        steps = {}
        if numbers := [moment for moment in moments if isinstance(moment, int)]:
            window, taken = self._window(start, envs, max(numbers))
            ahead |= {number: taken[:, :number].sum(1) for number in numbers}
            actions = self._columns["action"][window] * taken[..., None]
            steps = {"actions": floats(actions.swapaxes(0, 1)), "taken": floats(taken.T)}
        return {m: self._observations(start + ahead[m], envs, cameras) for m in moments}, steps

    def _observations(
        self, position: np.ndarray, envs: np.ndarray, cameras: bool = True
    ) -> Observation:
        age = self._columns["age"][position % self._length, envs]
        # Early in an episode its first frame fills the stack, as it did for the policy.
        back = np.minimum(np.arange(self._stack - 1, -1, -1), age[:, None])
        rows = (position[:, None] - back) % self._length * len(self._written) + envs[:, None]
        index = upload(torch.from_numpy(rows), self.device)
        observation = {}
        for name, frames in self._frames.items():
            flat = frames.flatten(0, 1)
            if name not in self._stacked:
                observation[name] = flat.index_select(0, index[:, -1])
            elif cameras:
                stacks = flat.index_select(0, index.flatten())
                observation[name] = stacks.view(len(rows), -1, *flat.shape[2:])
        return observation

    def _place(self, device: torch.device) -> torch.device:
        # Half of the GPU is left for the update.
        if device.type == "cuda" and self.nbytes < torch.cuda.mem_get_info(device)[0] / 2:
            return device
        available = available_memory()
        if self.nbytes > available:
            raise UnswayedError(
                f"the {self.name} needs {self.nbytes / 1e9:,.1f} GB and {available / 1e9:,.1f} GB "
                f"of memory is available. Lower {self.sized_by} or frame_size."
            )
        return CPU
