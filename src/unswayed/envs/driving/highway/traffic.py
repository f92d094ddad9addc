"""The cars' motion. Tyres and engines are ours, and MuJoCo resolves the collisions.

Car 0 is the agent's. The others drive by the same model, each in its lane.
"""

from functools import cache

import mujoco
import numpy as np

from unswayed.envs.driving.highway import road
from unswayed.envs.driving.simulator import (
    LANES,
    TICK_SECONDS,
    TRAFFIC,
    TRAFFIC_REACH,
    Tick,
    VehicleControl,
)

CARS = 1 + TRAFFIC
SMALLEST, LARGEST = np.array([1.8, 0.82, 0.7]), np.array([3.6, 1.15, 1.4])
"""Half of the length, width and height, from a small car to a lorry."""
MASS, WHEELBASE = 1200, 2.5
ENGINE, BRAKES, GRIP, TOP_SPEED = 5.0, 8.0, 9.0, 24.0
"""Accelerations in m/s^2, and the speed at which drag cancels the engine."""
SUBSTEPS = 2
SLOT = 13
"""Metres between the places where cars can start."""
OUT_OF_SIGHT = 90


class Traffic:
    """`along` and `offsets` hold each car's place on the road, in metres."""

    def __init__(self) -> None:
        self._model = _model().__copy__()
        self._data = mujoco.MjData(self._model)
        self._pose, self._velocity = (
            x.reshape(CARS, 3) for x in (self._data.qpos, self._data.qvel)
        )
        self.reset(np.random.default_rng(0))

    @property
    def points(self) -> np.ndarray:
        return self._pose[:, 0] + 1j * self._pose[:, 1]

    @property
    def yaws(self) -> np.ndarray:
        return self._pose[:, 2]

    @property
    def speeds(self) -> np.ndarray:
        return np.hypot(self._velocity[:, 0], self._velocity[:, 1])

    def reset(self, rng: np.random.Generator, start: float | None = None) -> None:
        mujoco.mj_resetData(self._model, self._data)
        start = rng.uniform(0, road.LENGTH) if start is None else start
        reach, lane = TRAFFIC_REACH // SLOT, rng.integers(LANES)
        free = [
            (k, s)
            for k in range(LANES)
            for s in range(-reach, reach + 1)
            if k != lane or abs(s) > 1
        ]
        lanes, slots = np.array([(lane, 0), *rng.permutation(free)[:TRAFFIC]]).T
        self.along, self._lanes = start + SLOT * slots, road.LANE_CENTRES[lanes]
        self._cruise = rng.uniform(11, 17, CARS)
        self._cruise[0] = TOP_SPEED
        self._put(np.arange(CARS), speed=0)
        self.resize(rng)

    def resize(self, rng: np.random.Generator) -> None:
        bulk = np.concatenate([[0], rng.random(TRAFFIC) ** 3])
        self.sizes = SMALLEST + bulk[:, None] * (LARGEST - SMALLEST)
        # The boxes stay tall, so that MuJoCo never tries to part two cars upwards.
        self._model.geom_size[-CARS:, :2] = self.sizes[:, :2]

    def tick(self, control: VehicleControl) -> Tick:
        steer, pedal = self.follow_lanes()
        steer[0], pedal[0] = control.steer, control.throttle - control.brake
        self._drive(steer, pedal)
        impulse = 0.0
        for _ in range(SUBSTEPS):
            mujoco.mj_step(self._model, self._data)
            impulse += float(np.hypot(*self._data.qfrc_constraint[:2])) * TICK_SECONDS / SUBSTEPS
        self.along, self.offsets, directions = road.project(self.points, self.along)
        self._lanes[0] = road.nearest_lane(self.offsets[:1])[0]
        self._recycle()
        speed = (complex(*self._velocity[0, :2]) / directions[0]).real
        offset = self.offsets[0]
        off_road = bool(abs(offset) > road.HALF_WIDTH)
        return Tick(float(speed), float(abs(offset - self._lanes[0])), impulse, off_road, False)

    def follow_lanes(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each car's steer and pedal, to pursue its lane and keep a safe gap."""
        speed = self.speeds
        aim, _ = road.locate(self.along + 6 + 0.5 * speed, self._lanes)
        ahead = (aim - self.points) * np.exp(-1j * self.yaws)
        curvature = 2 * ahead.imag / np.abs(ahead) ** 2
        gaps = self.along - self.along[:, None]
        blocking = (gaps > 0) & (np.abs(self.offsets - self.offsets[:, None]) < 2.5)
        safe = np.where(blocking, 0.6 * speed + 0.5 * (gaps - 10), np.inf).min(1)
        pedal = np.minimum(self._cruise, safe) - speed
        return np.clip(-curvature / full_lock(speed), -1, 1), np.clip(pedal / 2, -1, 1)

    def _drive(self, steer: np.ndarray, pedal: np.ndarray) -> None:
        heading, velocity = np.exp(1j * self.yaws), self._velocity
        local = (velocity[:, 0] + 1j * velocity[:, 1]) / heading
        speed, slip = local.real, local.imag
        speed = speed + ENGINE * (np.maximum(pedal, 0) - speed / TOP_SPEED) * TICK_SECONDS
        speed = _towards_zero(speed, (BRAKES * np.maximum(-pedal, 0) + 0.1) * TICK_SECONDS)
        moving = (speed + 1j * _towards_zero(slip, GRIP * TICK_SECONDS)) * heading
        most = GRIP / np.maximum(np.abs(speed), 1)
        turning = np.clip(-steer * full_lock(np.abs(speed)) * speed, -most, most)
        velocity[:, 0], velocity[:, 1] = moving.real, moving.imag
        velocity[:, 2] += 0.6 * (turning - velocity[:, 2])

    def _recycle(self) -> None:
        """Moves cars that are far behind to far ahead, and the reverse, once there is room."""
        lead = self.along - self.along[0]
        for car in np.flatnonzero(np.abs(lead) > OUT_OF_SIGHT):
            along = self.along[0] - np.sign(lead[car]) * (OUT_OF_SIGHT - 5)
            same_lane = np.abs(self.offsets - self._lanes[car]) < 2.5
            if not (same_lane & (np.abs(self.along - along) < 2 * SLOT)).any():
                self.along[car] = along
                self._put(np.array([car]), self._cruise[car])

    def _put(self, cars: np.ndarray, speed: float) -> None:
        points, directions = road.locate(self.along[cars], self._lanes[cars])
        self._pose[cars] = np.column_stack([points.real, points.imag, np.angle(directions)])
        self._velocity[cars] = speed * np.column_stack([directions.real, directions.imag, 0 * cars])
        self.offsets = road.project(self.points, self.along)[1]


def full_lock(speed: np.ndarray | float) -> np.ndarray | float:
    """Returns the path's curvature at a steer of 1. As in CARLA, the wheels turn less at speed."""
    return 0.5 / (1 + speed / 4) / WHEELBASE


def _towards_zero(values: np.ndarray, amount: np.ndarray | float) -> np.ndarray:
    return np.sign(values) * np.maximum(np.abs(values) - amount, 0)


@cache
def _model() -> mujoco.MjModel:
    spec, box = mujoco.MjSpec(), mujoco.mjtGeom.mjGEOM_BOX
    spec.option.timestep, spec.option.gravity = TICK_SECONDS / SUBSTEPS, (0, 0, 0)
    spec.default.geom.solref, spec.default.geom.friction = (0.06, 1), (0.3, 0, 0)
    spec.memory = 2**21
    for side in (-1, 1):
        places = road.locate(np.arange(0, road.LENGTH, 6.0), side * (road.BARRIER + 1))
        for point, direction in zip(*places, strict=True):
            turn = np.sqrt(direction)
            spec.worldbody.add_geom(
                type=box,
                size=(3.5, 1, 9),
                pos=(point.real, point.imag, 0),
                quat=(turn.real, 0, 0, turn.imag),
            )
    for _ in range(CARS):
        body = spec.worldbody.add_body()
        for axis in ((1, 0, 0), (0, 1, 0)):
            body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
        body.add_joint(type=mujoco.mjtJoint.mjJNT_HINGE, axis=(0, 0, 1))
        # MuJoCo's bounds are set for the largest size, so a car can later be given any other.
        body.add_geom(type=box, size=(*LARGEST[:2], 9), mass=MASS)
    return spec.compile()
