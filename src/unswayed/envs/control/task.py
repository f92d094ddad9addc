"""The interface between `ControlBatch` and a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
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

    def draw_one(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns those of one copy, at a part of the cost."""


@dataclass(frozen=True)
class Task(ABC):
    action_repeat: int
    frames: int
    """The length of an episode, in simulator frames."""

    @property
    def best_return(self) -> float | None:
        """The highest return that an episode can have, if that is known."""
        return None

    @property
    def keeps_floor(self) -> bool:
        """Whether a background leaves some floor showing, which `+floor` then replaces."""
        return False

    @abstractmethod
    def load(self) -> Any:
        """Returns a new copy of the task, with the interface of a dm_control env."""

    @abstractmethod
    def action_bounds(self, env: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the lowest and the highest action of an env from `load`."""

    @abstractmethod
    def state_reader(self, env: Any, visible: bool) -> Callable[[Any], np.ndarray]:
        """Returns what reads a teacher's vector from any copy. `env` has not been reset yet.

        If `visible`, the vector leaves out what no picture shows.
        """

    @abstractmethod
    def open_camera(
        self,
        instances: Sequence["TaskInstance"],
        size: int,
        composited: bool,
        changes: Sequence[str],
        device: str,
    ) -> Camera:
        """Returns a camera. If `composited`, it leaves out what a background replaces.

        `changes` are all that an episode may have.
        """
