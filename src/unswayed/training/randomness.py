"""A run's own stream of torch randomness."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class RandomStream:
    """Compiled and captured code draws from the device's default generator, so this borrows it.

    Nothing that a program draws outside `in_use` can change the run, or be changed by it.
    """

    def __init__(self, device: torch.device, seed: int) -> None:
        self._kind = device.type
        if device.type == "cuda":
            torch.cuda.init()
            self._generator = torch.cuda.default_generators[device.index]
        else:
            self._generator = torch.default_generator
        self._idle_state: Tensor | None = torch.Generator(device).manual_seed(seed).get_state()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        outside = self._generator.get_state()
        self._generator.set_state(self.state_dict()[self._kind])
        self._idle_state = None
        try:
            yield
        finally:
            self._idle_state = self._generator.get_state()
            self._generator.set_state(outside)

    def state_dict(self) -> dict[str, Tensor]:
        idle = self._idle_state
        return {self._kind: self._generator.get_state() if idle is None else idle}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """A state from another kind of device does not fit, and the stream starts afresh."""
        if self._kind in state:
            self._idle_state = state[self._kind].clone()
