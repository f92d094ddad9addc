"""Sets up a server's world for the task, and restores it on closing."""

from collections.abc import Callable
from contextlib import suppress

from unswayed.envs.driving.carla.client import carla
from unswayed.envs.driving.simulator import TICK_SECONDS
from unswayed.envs.driving.weather import Weather
from unswayed.errors import UnswayedError
from unswayed.settings.envs import CarlaSettings

MAP = "Town04"
CLIENT_THREADS = 4
"""The client's thread count. Its default is one for each core of the machine."""


class Connection:
    def __init__(self, server: CarlaSettings) -> None:
        self.server = server
        self._undo: list[Callable[[], object]] = []
        self._weather: Weather | None = None
        self.client = carla.Client(server.host, server.port, CLIENT_THREADS)
        self._ping(server.connect_timeout)

    def set_up_world(self) -> None:
        # Loading needs the long time-out, and so do fetching the road and the Traffic Manager.
        self.client.set_timeout(self.server.load_timeout)
        self.world = self.client.get_world()
        settings, weather = self.world.get_settings(), self.world.get_weather()
        if self.world.get_map().name.rpartition("/")[2] != MAP:
            self.world = self.client.load_world(MAP)
        self.map = self.world.get_map()
        self.on_close(lambda: self.world.apply_settings(settings))
        self.on_close(lambda: self.world.set_weather(weather))
        self.world.apply_settings(
            carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=TICK_SECONDS)
        )
        self._start_traffic_manager()
        self.client.set_timeout(self.server.timeout)

    def tick(self) -> carla.WorldSnapshot:
        self.world.tick(self.server.timeout)
        return self.world.get_snapshot()

    def apply(self, *commands: object) -> None:
        """Applies commands and waits for them. An actor's own setters can miss the next tick."""
        for response in self.client.apply_batch_sync(list(commands)):
            if response.has_error():
                raise RuntimeError(response.error)

    def set_weather(self, weather: Weather) -> None:
        if weather != self._weather:
            self.world.set_weather(weather_parameters(weather))
            self._weather = weather

    def on_close(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def close(self) -> None:
        steps, self._undo = self._undo, []
        if steps and self._answers():
            for undo in reversed(steps):
                with suppress(RuntimeError):
                    undo()

    def _start_traffic_manager(self) -> None:
        port = self.server.traffic_port
        try:
            self.traffic_manager = self.client.get_trafficmanager(port)
        except RuntimeError as error:
            if "bind" not in str(error):
                raise
            raise UnswayedError(
                f"CARLA's Traffic Manager cannot listen on port {port}, which is in use. "
                "Choose another with --carla.traffic-port."
            ) from error
        self.on_close(lambda: self.traffic_manager.set_synchronous_mode(False))
        self.traffic_manager.set_synchronous_mode(True)

    def _ping(self, seconds: float) -> None:
        self.client.set_timeout(seconds)
        self.client.get_server_version()

    def _answers(self) -> bool:
        try:
            self._ping(min(self.server.connect_timeout, self.server.timeout))
        except RuntimeError:
            return False
        return True


def weather_parameters(weather: Weather) -> carla.WeatherParameters:
    """Converts a weather to CARLA's form. Neither puddles nor wetness change a tyre's grip."""
    altitude, azimuth, cloud, rain, wetness, wind = map(float, weather)
    return carla.WeatherParameters(
        sun_altitude_angle=altitude,
        sun_azimuth_angle=azimuth,
        cloudiness=100 * cloud,
        precipitation=100 * rain,
        precipitation_deposits=100 * wetness,
        wetness=100 * wetness,
        wind_intensity=100 * wind,
    )
