"""What a batch asks of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from unswayed.envs.control.simulator import Simulator


class Camera(Protocol):
    """Draws several copies of a task."""

    def refresh(self, changed: Sequence[int]) -> None:
        """Takes up what a reset changed in these copies."""

    def draw(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """For each copy, an RGB picture (size, size, 3) and a mask of where a background shows."""


@dataclass(frozen=True)
class Task(ABC):
    action_repeat: int
    frames: int
    """The length of an episode."""

    @abstractmethod
    def load(self) -> Any:
        """A new copy, with the interface of a dm_control env."""

    @abstractmethod
    def action_bounds(self, env: Any) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest action of such a copy."""

    @abstractmethod
    def open_camera(
        self,
        simulators: Sequence["Simulator"],
        size: int,
        composited: bool,
        changes: Sequence[str],
        device: str,
    ) -> Camera:
        """If the pictures are to be `composited`, it leaves out what a background replaces."""
