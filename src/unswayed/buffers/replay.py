"""A replay buffer that stores each frame once, and builds stacks and n-step returns on demand."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import psutil
import torch

from unswayed.engine.stages import Moment, Transitions
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Observation, Spec

CPU = torch.device("cpu")


class Replay:
    """Each env has a ring of slots, and a slot holds a frame and the step taken from it.

    Positions count up for ever; a position's slot is its remainder. Cameras and vectors live on
    `device` when they fit there. The small columns stay in NumPy, where windows are worked out.
    """

    def __init__(
        self,
        spec: Spec,
        capacity: int,
        num_envs: int,
        discount: float,
        n_step: int,
        seed: int,
        device: torch.device = CPU,
    ) -> None:
        self._stack, self._discount, self._n_step = spec.frame_stack, discount, n_step
        self._length = math.ceil(capacity / num_envs) + spec.frame_stack + 1
        self._rng = np.random.default_rng(seed)
        slots = (self._length, num_envs)
        shapes = {name: ((3, *size), torch.uint8) for name, size in spec.cameras.items()}
        shapes |= {name: ((length,), torch.float32) for name, length in spec.vectors.items()}
        columns = {
            "action": np.dtype((np.float32, (spec.action_size,))),
            "reward": np.dtype(np.float32),
            "terminated": np.dtype(bool),
            "stepped": np.dtype(bool),  # False for an episode's last frame, and for the newest.
            "age": np.dtype(np.int64),  # Steps since the episode began.
        }
        self.nbytes = math.prod(slots) * (
            sum(math.prod(shape) * dtype.itemsize for shape, dtype in shapes.values())
            + sum(dtype.itemsize for dtype in columns.values())
        )
        self.device = _place(self.nbytes, device)
        self._frames = {
            name: torch.empty(*slots, *shape, dtype=dtype, device=self.device)
            for name, (shape, dtype) in shapes.items()
        }
        self._columns = {name: np.zeros(slots, dtype) for name, dtype in columns.items()}
        self._written = np.zeros(num_envs, np.int64)

    def begin(self, first: Observation, which: np.ndarray) -> None:
        """Starts an episode in the envs that `which` marks."""
        self._append(first, np.flatnonzero(which), age=0)

    def add(
        self,
        action: np.ndarray,
        reward: np.ndarray,
        terminated: np.ndarray,
        arrival: Observation,
        which: np.ndarray,
    ) -> None:
        """Records a step in the envs that `which` marks. `arrival` is the true next frame."""
        envs = np.flatnonzero(which)
        at = (self._written[envs] - 1) % self._length, envs
        step = {"action": action, "reward": reward, "terminated": terminated, "stepped": which}
        for name, values in step.items():
            self._columns[name][at] = values[envs]
        self._append(arrival, envs, age=self._columns["age"][at] + 1)

    def sample(self, size: int, moments: Iterable[Moment]) -> Transitions:
        """Uniform over the stored transitions. There must be at least one."""
        start, envs = self._draw(size)
        window = (start[:, None] + np.arange(self._n_step)) % self._length, envs[:, None]
        # A window ends early at its episode's end, or at the newest frame.
        taken = np.logical_and.accumulate(self._columns["stepped"][window], axis=1)
        steps = taken.sum(1)
        weights = taken * self._discount ** np.arange(self._n_step)
        reward = (weights * self._columns["reward"][window]).sum(1)
        terminated = (taken & self._columns["terminated"][window]).any(1)
        discount = np.where(terminated, 0, self._discount**steps)
        action = self._columns["action"][start % self._length, envs]
        valid = np.ones(size)  # Fillers are never stored.
        positions = {"now": start, "next": start + 1, "bootstrap": start + steps}
        return Transitions(
            {moment: self._observations(positions[moment], envs) for moment in moments},
            *(torch.tensor(x, dtype=torch.float32) for x in (action, reward, discount, valid)),
        )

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
        rows, columns = torch.from_numpy(slots), torch.from_numpy(envs)
        for name, frames in self._frames.items():
            frames[rows, columns] = observation[name][columns].to(self.device)
        self._columns["age"][slots, envs] = age
        self._columns["stepped"][slots, envs] = False
        self._written[envs] += 1

    def _draw(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions and envs of steps whose whole stack is still stored."""
        oldest = np.maximum(self._written - self._length, 0)
        ends = np.cumsum(self._written - oldest)
        found = np.empty((2, 0), np.int64)
        while found.shape[1] < size:
            drawn = self._rng.integers(ends[-1], size=2 * size)
            envs = np.searchsorted(ends, drawn, side="right")
            position = self._written[envs] - (ends[envs] - drawn)
            at = position % self._length, envs
            history = np.minimum(self._columns["age"][at], self._stack - 1)
            usable = self._columns["stepped"][at] & (position - history >= oldest[envs])
            found = np.hstack([found, [position[usable], envs[usable]]])
        return found[0, :size], found[1, :size]

    def _observations(self, position: np.ndarray, envs: np.ndarray) -> Observation:
        age = self._columns["age"][position % self._length, envs]
        # Early in an episode its first frame fills the stack, as it did for the policy.
        back = np.minimum(np.arange(self._stack - 1, -1, -1), age[:, None])
        rows = (position[:, None] - back) % self._length * len(self._written) + envs[:, None]
        index = torch.from_numpy(rows).to(self.device)
        observation = {}
        for name, frames in self._frames.items():
            flat = frames.flatten(0, 1)
            if flat.dim() == 4:
                stacks = flat.index_select(0, index.flatten())
                observation[name] = stacks.view(len(rows), -1, *flat.shape[2:])
            else:
                observation[name] = flat.index_select(0, index[:, -1])
        return observation


def _place(nbytes: int, device: torch.device) -> torch.device:
    # Half of the GPU is left for the update.
    if device.type == "cuda" and nbytes < torch.cuda.mem_get_info(device)[0] / 2:
        return device
    available = psutil.virtual_memory().available
    if nbytes > available:
        raise UnswayedError(
            f"the replay needs {nbytes / 1e9:,.1f} GB and {available / 1e9:,.1f} GB of memory is "
            "available. Lower replay_size or frame_size."
        )
    return CPU
