"""Carries out `Carla`'s calls in the worker. Like the client, it raises RuntimeError on a fault."""

import numpy as np

from unswayed.envs.driving.carla import places
from unswayed.envs.driving.carla.actors import EgoVehicle, TrafficVehicles, remove_leftovers
from unswayed.envs.driving.carla.client import carla
from unswayed.envs.driving.carla.connection import Connection
from unswayed.envs.driving.carla.road import measure
from unswayed.envs.driving.carla.sensors import Collisions, Pictures
from unswayed.envs.driving.simulator import LANES, TRAFFIC, Place, Tick, VehicleControl
from unswayed.envs.driving.weather import Weather
from unswayed.settings.envs import CarlaSettings

FEWEST_SETTLING_TICKS, MOST_SETTLING_TICKS = 20, 200
"""The ticks to wait after a reset, while cars drop onto their springs and cameras adapt."""
AT_REST = 0.05
"""The speed in m/s below which a car counts as at rest."""
SIGNAL_SECONDS = 1.0
"""How long a tick waits for a picture, which shows that its collisions have arrived."""
DRAW_ATTEMPTS = 3


class Session:
    _connection: Connection

    def connect(self, server: CarlaSettings) -> None:
        self._connection, self._timeout = Connection(server), server.timeout

    def build(self, size: int) -> None:
        self._connection.set_up_world()
        remove_leftovers(self._connection)
        self._pictures, self._collisions = Pictures(size), Collisions()
        self._car = EgoVehicle(self._connection, map(places.start, range(LANES)))
        self._car.mount(size, self._pictures, self._collisions)
        self._others = TrafficVehicles(self._connection)
        self._advance()

    def reset(self, weather: Weather, seed: int) -> None:
        random = np.random.default_rng(seed)
        lane = int(random.integers(LANES))
        self._clear(weather, places.start(lane))
        spaces = places.traffic_starts(lane, random)
        self._others.park(spaces, TRAFFIC, self._others.four_wheeled, random)
        self._settle()
        self._others.start_autopilot(seed)

    def pose(self, weather: Weather, place: Place, spot: int, looks: int) -> None:
        ours, others = places.posed(self._connection.map, place, spot)
        self._clear(weather, ours)
        # A bus would not fit where a car does, and the state must not depend on the looks.
        self._others.park(others, len(others), self._others.passenger, np.random.default_rng(looks))
        self._settle()

    def tick(self, weather: Weather, control: VehicleControl) -> Tick:
        self._connection.set_weather(weather)
        self._car.drive(control)
        state = self._advance()
        # No message says that nothing was hit. But the server reports collisions before it draws.
        self._pictures.wait_for_any(self._frame, min(SIGNAL_SECONDS, self._timeout))
        return measure(self._connection.map, state, self._collisions.take())

    def draw(self) -> np.ndarray:
        for attempt in range(DRAW_ATTEMPTS):
            if attempt:
                self._advance()  # A lost picture cannot be asked for again, so the world moves on.
            if (picture := self._pictures.joined(self._frame, self._timeout)) is not None:
                return picture
        raise RuntimeError(f"a camera sent no picture for {DRAW_ATTEMPTS} ticks in a row")

    def close(self) -> None:
        if hasattr(self, "_connection"):
            self._connection.close()

    def _advance(self) -> carla.ActorSnapshot:
        snapshot = self._connection.tick()
        self._frame = snapshot.frame
        return self._car.state_in(snapshot)

    def _clear(self, weather: Weather, ours: carla.Transform) -> None:
        self._connection.set_weather(weather)
        self._others.remove()
        self._car.park(ours)
        self._advance()

    def _settle(self) -> None:
        for ticks in range(1, MOST_SETTLING_TICKS + 1):
            speed = self._advance().get_velocity().length()
            if ticks >= FEWEST_SETTLING_TICKS and speed < AT_REST:
                self._collisions.forget_through(self._frame)
                return
        raise RuntimeError("our car does not come to rest; another actor may be in its way")
