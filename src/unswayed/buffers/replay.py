"""A replay buffer, which builds n-step returns on demand."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch

from unswayed.buffers.base import CPU, Buffer, floats
from unswayed.engine.stages import Moment, Transitions
from unswayed.nn.observations import Spec


class Replay(Buffer):
    name, sized_by = "replay", "replay_size"
    marks: ClassVar[tuple[str, ...]] = ()
    """More numbers that a subclass keeps for each step, and that a minibatch records."""

    def __init__(
        self,
        spec: Spec,
        capacity: int,
        num_envs: int,
        discount: float,
        n_step: int,
        seed: int,
        device: torch.device = CPU,
        *,
        batch_size: int = 1,
        labelled: bool = False,
    ) -> None:
        """A `labelled` replay keeps a teacher's action, as `label`, beside each executed one."""
        slots = math.ceil(capacity / num_envs) + spec.frame_stack + 1, num_envs
        columns: dict[str, tuple[int, ...]] = dict.fromkeys(self.marks, ())
        columns |= {"label": (spec.action_size,)} if labelled else {}
        super().__init__(spec, slots, columns, seed, device)
        self._recorded = list(columns)
        self.discount, self._n_step, self._batch_size = discount, n_step, batch_size

    def minibatch(
        self, size: int | None, moments: Sequence[Moment], cameras: bool = True
    ) -> Transitions:
        """Uniform over the stored transitions. There must be at least one."""
        size = size or self._batch_size
        start, envs = self._draw(size)
        window, taken = self._window(start, envs, self._n_step)
        steps = taken.sum(1)
        weights = taken * self.discount ** np.arange(self._n_step)
        reward = (weights * self._columns["reward"][window]).sum(1)
        terminated = (taken & self._columns["terminated"][window]).any(1)
        discount = np.where(terminated, 0, self.discount**steps)
        at = start % self._length, envs
        action = self._columns["action"][at]
        valid = np.ones(size)  # Fillers are never stored.
        observations, onward = self._moments(start, envs, moments, steps, cameras)
        onward |= {name: floats(self._columns[name][at]) for name in self._recorded}
        return Transitions(
            observations, floats(action), floats(reward), floats(discount), floats(valid), onward
        )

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
