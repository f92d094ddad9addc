"""Times a step of drive/highway, beside MuJoCo's own renderer on the same scenes."""

from collections.abc import Callable
from itertools import cycle
from typing import TYPE_CHECKING, get_args

import numpy as np

from unswayed.bench.software_opengl import choose_software_opengl
from unswayed.bench.timing import Measured, time_calls
from unswayed.envs.driving.simulator import Place, VehicleControl
from unswayed.envs.driving.task import ACTION_REPEAT
from unswayed.errors import need

if TYPE_CHECKING:
    from unswayed.envs.driving.highway import World

SIZE = 84


def ours(rounds: int) -> Measured:
    highway = need("unswayed.envs.driving.highway", "highway").Highway(1, SIZE)
    return _time_steps(highway.worlds[0], highway.draw, rounds)


def opengl(rounds: int) -> Measured:
    """Times MuJoCo's OpenGL renderer on five pictures with shadows, but no sky, haze or rain."""
    choose_software_opengl()
    import mujoco

    from unswayed.envs.driving.highway import World, scene

    world, model = World(), scene.build_model()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)

    def draw() -> np.ndarray:
        for name, values in world.fields().items():
            field = getattr(data if hasattr(data, name) else model, name)
            field[:] = values.reshape(-1, field.shape[1])
        for matrix, quaternion in zip(data.geom_xmat, data.geom_xquat, strict=True):
            mujoco.mju_quat2Mat(matrix, quaternion)
        # Its shadow map covers only what lies under the light.
        data.light_xpos[0] = data.cam_xpos[0] - model.stat.extent * data.light_xdir[0]
        pictures = []
        for camera in range(model.ncam):
            renderer.update_scene(data, camera)
            pictures.append(renderer.render())
        return np.hstack(pictures)

    with mujoco.Renderer(model, SIZE, SIZE) as renderer:
        return _time_steps(world, draw, rounds)


def _time_steps(world: "World", draw: Callable[[], np.ndarray], rounds: int) -> Measured:
    """Times steps that cycle through the places, so that each round visits them equally."""
    places = cycle(get_args(Place))

    def step() -> None:
        world.pose(next(places), spot=1, looks=0)
        for _ in range(ACTION_REPEAT):
            world.traffic.tick(VehicleControl(0, 1, 0))
        draw()

    step()
    return Measured(time_calls(step, 9, rounds))
