"""One driving task, on CARLA or on a built-in highway."""

from unswayed.envs.driving.simulator import Simulator
from unswayed.errors import need, unknown
from unswayed.settings.envs import CarlaSettings

HIGHWAY, CARLA = "drive/highway", "carla/town04"


def open_simulator(
    env_id: str, count: int, size: int, device: str, server: CarlaSettings
) -> Simulator:
    """Opens the env's simulator with `count` worlds. CARLA has only one, whatever the `count`."""
    if env_id == HIGHWAY:
        return need("unswayed.envs.driving.highway", "highway").Highway(count, size, device)
    if env_id == CARLA:
        from unswayed.envs.driving.carla import Carla

        return Carla(server, size)
    raise unknown("env", env_id, (HIGHWAY, CARLA))
