"""What the driving task needs of a simulator."""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from unswayed.envs.driving.weather import Weather

TICK_SECONDS = 0.05
CAMERA_YAWS = (-120, -60, 0, 60, 120)
"""Degrees to the right of straight ahead. The pictures are joined in this order."""
FIELD_OF_VIEW = 60
CAMERA_FORWARD, CAMERA_HEIGHT = 1.6, 1.7
LANES, LANE_WIDTH = 4, 3.5
TRAFFIC, TRAFFIC_REACH = 10, 40
"""Other cars, and within how many metres they start."""

Place = Literal["highway", "town", "bridge"]
SPOTS = 4
"""Fixed states in each place, for comparing latents."""


class Control(NamedTuple):
    """Python floats. Steer is in [-1, 1] and positive to the right; the pedals are in [0, 1]."""

    steer: float
    throttle: float
    brake: float


class Tick(NamedTuple):
    """The car, after one tick."""

    speed: float
    """Along its lane, in m/s."""
    offset: float
    """From the nearest lane's centre, in metres."""
    impulse: float
    """Of this tick's collisions, in N s."""
    off_road: bool
    end_of_road: bool


class Simulator(Protocol):
    """`count` worlds, each with one car of ours."""

    count: int
    repeatable: bool
    """Whether a seed and the controls fix an episode, so that it can be played again."""

    def set_weather(self, world: int, weather: Weather) -> None:
        """Comes before each `reset`, `pose` and step. It must not change the dynamics."""

    def reset(self, world: int, seed: int) -> None:
        """Puts the car at rest in a lane, with new traffic."""

    def tick(self, world: int, control: Control) -> Tick: ...

    def pose(self, world: int, place: Place, spot: int, looks: int) -> None:
        """Stands the cars where `place` and `spot` say. The seed `looks` dresses the others."""

    def draw(self) -> np.ndarray:
        """What each car sees now: bytes, (count, 3, size, 5 x size)."""

    def close(self) -> None: ...
