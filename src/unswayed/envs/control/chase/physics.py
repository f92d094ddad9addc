"""The disc's motion and the reward. The tests hold both to a MuJoCo model of the task."""

from dataclasses import dataclass, field
from math import copysign
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

STEPS = 50
BEST_RETURN = 1000
REACH = 1.15
"""The distance at which the reward has fallen to zero. The view is 2.4 wide."""
START = 0.9
"""The disc and the square start at most this far from the centre, along each axis."""

TICK, TICKS_PER_STEP = 0.02, 5
GEAR, DAMPING = 40, 20  # The disc's mass is 1.

# The walls are soft, as MuJoCo's joint limits are by default.
WALL = 1
WALL_SECONDS = 2 * TICK
WALL_IMPEDANCE, WALL_DEPTH = (0.9, 0.95), 0.001
"""A wall's impedance at first touch and at full depth, and that depth."""


@dataclass
class State:
    """The disc's position and velocity, and the square's position, under MuJoCo's names."""

    qpos: np.ndarray = field(default_factory=lambda: np.zeros(2))
    qvel: np.ndarray = field(default_factory=lambda: np.zeros(2))
    mocap_pos: np.ndarray = field(default_factory=lambda: np.array([[0, 0, 0.01]]))


class Physics:
    def __init__(self) -> None:
        self.data = State()

    def get_state(self) -> np.ndarray:
        return np.concatenate([self.data.qpos, self.data.qvel])

    def step(self, action: np.ndarray) -> None:
        qpos, qvel = self.data.qpos, self.data.qvel
        for axis, push in enumerate(action.clip(-1, 1).tolist()):
            position, velocity = qpos.item(axis), qvel.item(axis)
            for _ in range(TICKS_PER_STEP):
                force = GEAR * push - DAMPING * velocity
                force += _wall_force(position, velocity, force)
                velocity += TICK * (force * (1 / (1 + TICK * DAMPING)))  # Damping is implicit.
                position += TICK * velocity
            qpos[axis], qvel[axis] = position, velocity


class TimeStep(NamedTuple):
    reward: float
    discount: float = 1

    def last(self) -> bool:
        """Returns False, as only the limit on frames ends an episode."""
        return False


class Chase:
    """Implements the part of a dm_control env that `TaskInstance` uses."""

    def __init__(self) -> None:
        self.physics = Physics()
        self.task = SimpleNamespace(random=np.random.RandomState())

    def control_timestep(self) -> float:
        return TICK * TICKS_PER_STEP

    def reset(self) -> None:
        data = self.physics.data
        data.qpos[:], data.qvel[:] = self.task.random.uniform(-START, START, 2), 0
        data.mocap_pos[0, :2] = self.task.random.uniform(-START, START, 2)

    def observe(self) -> np.ndarray:
        """Returns the disc's position and velocity, and the square's position."""
        return np.append(self.physics.get_state(), self.physics.data.mocap_pos[0, :2])

    def step(self, action: np.ndarray) -> TimeStep:
        self.physics.step(action)
        distance = np.hypot(*self.physics.data.mocap_pos[0, :2] - self.physics.data.qpos)
        return TimeStep(BEST_RETURN / STEPS * max(0.0, 1 - distance / REACH))


def _wall_force(position: float, velocity: float, force: float) -> float:
    """Returns the force of a critically damped spring, blended with `force` by its impedance."""
    depth = abs(position) - WALL
    if depth <= 0:
        return 0
    inwards, (least, most) = -copysign(1, position), WALL_IMPEDANCE
    share = min(1, depth / WALL_DEPTH)
    eased = 2 * share**2 if share < 0.5 else 1 - 2 * (1 - share) ** 2
    impedance, rate = least + eased * (most - least), 1 / (most * WALL_SECONDS)
    spring = rate**2 * impedance * depth - 2 * rate * inwards * velocity
    return inwards * max(0, impedance * (spring - inwards * force))
