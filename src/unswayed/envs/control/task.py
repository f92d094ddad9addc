"""The interface between `ControlBatch` and a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from unswayed.envs.control.instance import TaskInstance


class Camera(Protocol):
    """Draws several copies of a task."""

    def refresh(self, changed: Sequence[int]) -> None:
        """Updates the drawing of these copies after they were reset."""

    def draw(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """Returns each copy's RGB picture (size, size, 3) and a mask of its background."""


@dataclass(frozen=True)
class Task(ABC):
    action_repeat: int
    frames: int
    """The length of an episode, in simulator frames."""

    @abstractmethod
    def load(self) -> Any:
        """Returns a new copy of the task, with the interface of a dm_control env."""

    @abstractmethod
    def action_bounds(self, env: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the lowest and the highest action of an env from `load`."""

    @abstractmethod
    def open_camera(
        self,
        instances: Sequence["TaskInstance"],
        size: int,
        composited: bool,
        changes: Sequence[str],
        device: str,
    ) -> Camera:
        """Returns a camera. If `composited`, it leaves out what a background replaces."""
