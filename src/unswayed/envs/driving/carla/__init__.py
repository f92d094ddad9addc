"""The driving task's simulator on a CARLA server.

`front` and `worker` run in the user's process. The other modules import CARLA's client, and run
in the worker.
"""

from unswayed.envs.driving.carla.front import Carla

__all__ = ["Carla"]
