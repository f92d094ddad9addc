"""Finds the viewpoints that the setting `cameras` names in a user's MuJoCo env."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

import mujoco
import numpy as np

from unswayed.envs.drawing.viewpoints import FreeCamera, ModelCamera, Viewpoint, at_rest
from unswayed.envs.ids import EnvId
from unswayed.envs.own.drawn.scene import check_drawable
from unswayed.envs.own.simulators import World, world_of
from unswayed.envs.parts import RENDER
from unswayed.errors import UnswayedError, unknown

FREE, TRACK = "free", "track"
PLACING = ("lookat", "distance", "azimuth", "elevation")


def viewpoints(name: str, env: Any, cameras: Sequence[str]) -> dict[str, Viewpoint]:
    """Returns them by the names of their parts: `render`, or `render/NAME` for each of several.

    It refuses an env that we cannot draw.
    """
    model, _ = cast(World, world_of(env))
    found: dict[str, Viewpoint] = {}
    for place, camera in enumerate(cameras or [_usual(env, model)], 1):
        key = f"{RENDER}/{FREE if _is_free(camera) else camera}" if len(cameras) > 1 else RENDER
        found[f"{key}-{place}" if key in found else key] = _find(env, model, camera)
    check_drawable(name, model, found.values())
    return found


def _usual(env: Any, model: mujoco.MjModel) -> str:
    """Returns the camera of the env's own `render()`, or else one that follows its robot."""
    renderer, names = _gymnasiums_renderer(env), _names(model)
    if renderer and renderer.camera_id >= 0:
        return names[renderer.camera_id]
    if TRACK in names:  # A runner soon leaves Gymnasium's free camera behind.
        return TRACK
    return names[0] if names and not renderer else FREE


def _find(env: Any, model: mujoco.MjModel, camera: str) -> Viewpoint:
    names = _names(model)
    if camera in names:
        index = names.index(camera)
    elif camera.isdecimal() and int(camera) < model.ncam:
        index = int(camera)
    elif _is_free(camera):
        return _free(_usual_placing(env, model), camera)
    else:
        raise unknown("camera", camera, [*names, FREE])
    return ModelCamera(model, index)


def _free(usual: dict[str, Any], camera: str) -> FreeCamera:
    with suppress(UnswayedError, TypeError, ValueError):
        placing = usual | EnvId.parse(camera).arguments
        x, y, z = placing["lookat"]
        numbers = np.array([x, y, z, *(placing[name] for name in PLACING[1:])], float)
        if len(placing) == len(PLACING) and np.isfinite(numbers).all() and numbers[3] > 0:
            return FreeCamera(numbers[:3], *numbers[3:])
    raise UnswayedError(
        f"cannot read the camera {camera!r}. Give any of these numbers, with a distance above 0: "
        "'free(lookat=[0, 0, 0.5], distance=2, azimuth=90, elevation=-45)'."
    )


def _usual_placing(env: Any, model: mujoco.MjModel) -> dict[str, Any]:
    camera = mujoco.MjvCamera()
    if renderer := _gymnasiums_renderer(env):
        # Gymnasium takes this median in its first frame. At rest, it is the same in each instance.
        camera.lookat, camera.distance = np.median(at_rest(model).geom_xpos, 0), model.stat.extent
    else:
        mujoco.mjv_defaultFreeCamera(model, camera)
    given = getattr(renderer, "default_cam_config", None) or {}
    return {name: given.get(name, getattr(camera, name)) for name in PLACING}


def _gymnasiums_renderer(env: Any) -> Any:
    """Returns that of the env, or of an env that it holds, as a maze holds an ant. Or None."""
    holders = env.unwrapped, *vars(env.unwrapped).values()
    found = (getattr(holder, "__dict__", {}).get("mujoco_renderer") for holder in holders)
    return next((each for each in found if hasattr(each, "default_cam_config")), None)


def _names(model: mujoco.MjModel) -> list[str]:
    return [model.camera(index).name or str(index) for index in range(model.ncam)]


def _is_free(camera: str) -> bool:
    return camera.partition("(")[0].strip() == FREE
