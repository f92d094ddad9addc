"""What the driving task needs of a simulator."""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from unswayed.envs.driving.weather import Weather

TICK_SECONDS = 0.05
CAMERA_YAWS = (-120, -60, 0, 60, 120)
"""The cameras' yaws, in degrees to the right. Their pictures are joined in this order."""
FIELD_OF_VIEW = 60
CAMERA_FORWARD, CAMERA_HEIGHT = 1.6, 1.7
LANES, LANE_WIDTH = 4, 3.5
TRAFFIC, TRAFFIC_REACH = 10, 40
"""The number of other cars, and the distance in metres within which they start."""

Place = Literal["highway", "town", "bridge"]
SPOTS = 4
"""The number of fixed states in each place, on which latents are compared."""


class VehicleControl(NamedTuple):
    """A car's inputs. Steer is in [-1, 1] and positive to the right. The pedals are in [0, 1]."""

    steer: float
    throttle: float
    brake: float


class Tick(NamedTuple):
    """The state of the agent's car after one tick."""

    speed: float
    """The speed along its lane, in m/s."""
    offset: float
    """The distance from the nearest lane's centre, in metres."""
    impulse: float
    """The total impulse of this tick's collisions, in N s."""
    off_road: bool
    end_of_road: bool


class Simulator(Protocol):
    """Simulates `count` worlds, each with one car that the agent drives."""

    count: int
    repeatable: bool
    """Whether a seed and the controls fix an episode, so that it can be played again."""

    def set_weather(self, world: int, weather: Weather) -> None:
        """Sets the weather for the next `reset`, `pose` or step. It must not affect dynamics."""

    def reset(self, world: int, seed: int) -> None:
        """Puts the car at rest in a lane, with new traffic."""

    def tick(self, world: int, control: VehicleControl) -> Tick: ...

    def pose(self, world: int, place: Place, spot: int, looks: int) -> None:
        """Places the cars at a fixed `spot`. The seed `looks` picks how the others look."""

    def draw(self) -> np.ndarray:
        """Returns what each world's cameras see, as bytes (count, 3, size, 5 x size)."""

    def close(self) -> None: ...
