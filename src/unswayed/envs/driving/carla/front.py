"""CARLA as a `Simulator`: starts and ends the worker, and says what went wrong."""

import weakref
from typing import Any

import numpy as np

from unswayed.envs.driving.carla.worker import Worker
from unswayed.envs.driving.simulator import Place, Tick, VehicleControl
from unswayed.envs.driving.weather import Weather
from unswayed.errors import SimulatorLost, UnswayedError
from unswayed.settings.envs import CarlaSettings

SPARE_SECONDS = 15
"""Extra time for the worker's own work, such as starting Python."""
WAITS_IN_A_CALL = 6
"""The client bounds each of its waits. A call that outlasts this many of them has hung."""


def make_session() -> object:
    from unswayed.envs.driving.carla.session import Session

    return Session()


class Carla:
    count, repeatable = 1, False

    def __init__(self, server: CarlaSettings, size: int) -> None:
        self._server, self._size = server, int(size)
        self._name = f"{server.host}:{server.port}"
        self._start_command = f"./CarlaUE4.sh -RenderOffScreen -carla-rpc-port={server.port}"
        self._call_timeout = WAITS_IN_A_CALL * server.timeout + SPARE_SECONDS
        self._weather = Weather(45, 0, 0, 0)
        self._worker: Worker | None = None
        self._connect(failure=UnswayedError)

    def set_weather(self, world: int, weather: Weather) -> None:
        self._weather = weather

    def reset(self, world: int, seed: int) -> None:
        self._reconnect()
        self._call("reset", self._weather, int(seed))

    def tick(self, world: int, control: VehicleControl) -> Tick:
        return self._call("tick", self._weather, control)

    def pose(self, world: int, place: Place, spot: int, looks: int) -> None:
        self._reconnect()
        self._call("pose", self._weather, place, int(spot), int(looks))

    def draw(self) -> np.ndarray:
        return self._call("draw")[None]

    def close(self) -> None:
        self._worker = None
        self._end_worker()

    def _reconnect(self) -> None:
        if self._worker is None:
            self._connect(failure=SimulatorLost)

    def _connect(self, failure: type[UnswayedError]) -> None:
        server = self._server
        worker = self._worker = Worker(make_session)
        self._end_worker = weakref.finalize(self, worker.close, server.timeout + SPARE_SECONDS)
        problem = f"no CARLA server answers at {self._name}"
        advice = f"Start one in the folder of CARLA 0.9.16, with: {self._start_command}"
        try:
            worker.call("connect", server, seconds=server.connect_timeout + SPARE_SECONDS)
            problem = f"could not set up the CARLA server at {self._name}"
            advice = f"It must be version 0.9.16. Restart it with: {self._start_command}"
            worker.call("build", self._size, seconds=2 * server.load_timeout + self._call_timeout)
        except BaseException as error:
            self.close()
            if isinstance(error, RuntimeError):
                raise failure(f"{problem} ({error}). {advice}") from error
            raise

    def _call(self, method: str, *arguments: object) -> Any:
        if self._worker is None:
            raise SimulatorLost(f"not connected to the CARLA server at {self._name}. Call reset().")
        try:
            return self._worker.call(method, *arguments, seconds=self._call_timeout)
        except BaseException as error:
            self.close()  # After Ctrl-C too, or the next call would read this one's reply.
            if isinstance(error, RuntimeError):
                raise SimulatorLost(
                    f"lost the CARLA server at {self._name} ({error}). "
                    f"Restart the server ({self._start_command}) and repeat the command."
                ) from error
            raise
