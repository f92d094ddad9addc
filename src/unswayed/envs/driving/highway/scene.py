"""The model that is drawn: the landscape, the other cars, the sun and our five cameras."""

from functools import cache

import mujoco
import numpy as np

from unswayed.envs.drawing.tracing import Fields
from unswayed.envs.driving.highway import road
from unswayed.envs.driving.highway.landscape import landscape, texture
from unswayed.envs.driving.highway.traffic import Traffic
from unswayed.envs.driving.simulator import (
    CAMERA_FORWARD,
    CAMERA_HEIGHT,
    CAMERA_YAWS,
    FIELD_OF_VIEW,
    TRAFFIC,
)

# A car's boxes, as centre and half-size in units of its own half-size: body, windows, roof, axles.
CAR = np.array(
    [
        [(0, 0, 0.78), (1, 1, 0.45)],
        [(-0.15, 0, 1.55), (0.58, 0.88, 0.33)],
        [(-0.15, 0, 1.94), (0.6, 0.9, 0.06)],
        [(0.62, 0, 0.35), (0.17, 1.03, 0.35)],
        [(-0.62, 0, 0.35), (0.17, 1.03, 0.35)],
    ]
)
GLASS, RUBBER, GRASS = (0.15, 0.2, 0.26), (0.06, 0.06, 0.06), (0.36, 0.5, 0.25)
PAVING, WATER = (0.59, 0.57, 0.55), (0.18, 0.37, 0.53)
STATIC_GEOMS = 4
"""The number of static geoms, which come before the cars'."""


@cache
def build_model() -> mujoco.MjModel:
    spec, mesh, pixels = mujoco.MjSpec(), landscape(), texture()
    spec.default.geom.contype = spec.default.geom.conaffinity = 0
    spec.visual.headlight.active = 0
    height, width, _ = pixels.shape
    kind = mujoco.mjtTexture.mjTEXTURE_2D
    spec.add_texture(name="all", type=kind, height=height, width=width).data = pixels.tobytes()
    spec.add_material(name="all", specular=0).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "all"
    spec.add_mesh(
        name="landscape",
        uservert=np.ravel(mesh.vertices),
        usertexcoord=np.ravel(mesh.texture_points),
        userface=np.arange(len(mesh.vertices)),
        inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
    )
    world, geoms = spec.worldbody, mujoco.mjtGeom
    world.add_geom(
        type=geoms.mjGEOM_PLANE, size=(2000, 2000, 100), pos=(0, 0, -0.1), rgba=(*GRASS, 1)
    )
    world.add_geom(type=geoms.mjGEOM_MESH, meshname="landscape", material="all")
    for metres, colour, level in (
        (road.PLACES["town"], PAVING, -0.07),
        (road.PLACES["bridge"], WATER, -0.04),
    ):
        points, _ = road.locate(np.arange(*metres))
        middle, disc = points.mean(), {"type": geoms.mjGEOM_CYLINDER, "rgba": (*colour, 1)}
        size = np.abs(points - middle).max(), 1, 0
        world.add_geom(pos=(middle.real, middle.imag, level - 1), size=size, **disc)
    for car in range(TRAFFIC):
        # The tracer's tree is shaped by this pose, so each car's boxes start together.
        for centre, size in CAR:
            world.add_geom(
                type=geoms.mjGEOM_BOX, pos=centre + np.array([20 * car, 0, 0]), size=size
            )
    world.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, specular=(0, 0, 0))
    for _ in CAMERA_YAWS:
        world.add_camera(fovy=FIELD_OF_VIEW)
    model = spec.compile()
    # Compiling tilts a mesh onto its principal axes, and tilted, its bounding boxes fit loosely.
    rotation = np.empty(9)
    mujoco.mju_quat2Mat(rotation, model.mesh_quat[0])
    model.mesh_vert[:], model.mesh_normal[:] = (
        mesh.vertices,
        model.mesh_normal @ rotation.reshape(3, 3).T,
    )
    model.geom_pos[1], model.geom_quat[1], model.mesh_quat[0] = 0, (1, 0, 0, 0), (1, 0, 0, 0)
    model.stat.extent, model.vis.map.znear, model.vis.map.zfar = 100, 0.002, 30
    return model


def random_looks(traffic: Traffic, rng: np.random.Generator) -> Fields:
    """Returns the cars' sizes and random colours, which last for an episode."""
    model, colours = build_model(), np.ones((TRAFFIC, len(CAR), 4))
    paint = rng.random((TRAFFIC, 1, 3)) ** 2
    plain = rng.random((TRAFFIC, 1, 1))  # Many cars are black, grey or white.
    colours[..., :3] = 0.08 + 0.85 * np.where(rng.random((TRAFFIC, 1, 1)) < 0.35, plain, paint)
    colours[:, 1, :3], colours[:, 3:, :3] = GLASS, RUBBER
    sizes = traffic.sizes[1:, None] * CAR[:, 1]
    return {
        "geom_size": np.vstack([model.geom_size[:STATIC_GEOMS], sizes.reshape(-1, 3)]),
        "geom_rgba": np.vstack([model.geom_rgba[:STATIC_GEOMS], colours.reshape(-1, 4)]),
    }


def poses(traffic: Traffic) -> Fields:
    """Returns the current poses of the geoms and the cameras."""
    model, points, yaws = build_model(), traffic.points, traffic.yaws
    local = traffic.sizes[1:, None] * CAR[:, 0]
    centres = points[1:, None] + np.exp(1j * yaws[1:, None]) * local[..., 0]
    positions = np.stack([centres.real, centres.imag, local[..., 2]], axis=2).reshape(-1, 3)
    turns = np.zeros((TRAFFIC, 4))
    turns[:, 0], turns[:, 3] = np.cos(yaws[1:] / 2), np.sin(yaws[1:] / 2)
    eye = points[0] + CAMERA_FORWARD * np.exp(1j * yaws[0])
    facing = yaws[0] - np.radians(CAMERA_YAWS)
    # The columns are right, up and backwards.
    axes = np.zeros((len(facing), 3, 3))
    axes[:, 0, 0], axes[:, 1, 0], axes[:, 2, 1] = np.sin(facing), -np.cos(facing), 1
    axes[:, 0, 2], axes[:, 1, 2] = -np.cos(facing), -np.sin(facing)
    return {
        "geom_xpos": np.vstack([model.geom_pos[:STATIC_GEOMS], positions]),
        "geom_xquat": np.vstack([model.geom_quat[:STATIC_GEOMS], turns.repeat(len(CAR), axis=0)]),
        "cam_xpos": np.array([eye.real, eye.imag, CAMERA_HEIGHT]),
        "cam_xmat": axes,
    }
