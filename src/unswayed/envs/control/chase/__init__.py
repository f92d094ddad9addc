"""`demo/chase`: push a disc onto a square. It needs NumPy alone, so it runs in every install."""

from collections.abc import Callable, Sequence

import numpy as np

from unswayed.envs.control.chase.physics import BEST_RETURN, STEPS, Chase
from unswayed.envs.control.chase.pictures import ChaseCamera
from unswayed.envs.control.instance import TaskInstance
from unswayed.envs.control.task import Task


class ChaseTask(Task):
    @property
    def best_return(self) -> float:
        return float(BEST_RETURN)

    def load(self) -> Chase:
        return Chase()

    def action_bounds(self, env: Chase) -> tuple[np.ndarray, np.ndarray]:
        return -np.ones(2), np.ones(2)

    def state_reader(self, env: Chase, visible: bool) -> Callable[[Chase], np.ndarray]:
        return Chase.observe

    def open_camera(
        self,
        instances: Sequence[TaskInstance],
        size: int,
        composited: bool,
        changes: Sequence[str],
        device: str,
    ) -> ChaseCamera:
        return ChaseCamera(instances, size, composited)


DEMOS: dict[str, Task] = {"demo/chase": ChaseTask(action_repeat=1, frames=STEPS)}
