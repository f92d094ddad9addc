"""Traces rays to the chase's floor, square and disc, which are matt and cast no shadows.

It works in float32, as MuJoCo Warp does, so that the two round alike and draw the same bytes.
Vectors are columns: an array of rays has the shape (3, rays).
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from unswayed.envs.control.instance import TaskInstance
from unswayed.envs.drawing.variation import Variation

F = np.float32
EYE, DEGREES_OF_VIEW = np.array([0, 0, 12.0]), 11.42
"""The camera looks straight down."""
NEAR = F(0.0056603885527)
"""The distance from the camera to the plane on which rays start."""
RADIUS, HALF_HEIGHT = F(0.2), F(0.01)
"""The half-width and half-height of both the square and the disc."""
SQUARE_Z, DISC_Z = 0.01, 0.03
FLOOR_RADIUS = 2
FLOOR_COLOUR = np.array([0.1, 0.2, 0.3], F)
SHAPE_COLOURS = np.array([(0.1, 0.9, 0.2), (0.9, 0.1, 0.8)], F)
AMBIENT, DIFFUSE = F(0.4), F(0.6)
UP = np.array([[0], [0], [1]], F)

Hits = tuple[np.ndarray, np.ndarray]
"""How far each ray goes to a surface, which is infinite if it misses, and the normal there."""


class ChaseCamera:
    def __init__(self, instances: Sequence[TaskInstance], size: int, composited: bool) -> None:
        self._instances, self._options = instances, (size, composited)
        self._renderers: dict[int, ChaseRenderer] = {}

    def refresh(self, changed: Sequence[int]) -> None:
        for index in changed if self._renderers else range(len(self._instances)):
            self._renderers[index] = ChaseRenderer(self._instances[index].variation, *self._options)

    def draw(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return map(self.draw_one, range(len(self._instances)))

    def draw_one(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        data = self._instances[index].env.physics.data
        return self._renderers[index].draw(square=data.mocap_pos[0, :2], disc=data.qpos)


class ChaseRenderer:
    """Draws the frames of one episode, with its camera, light and colours."""

    def __init__(self, variation: Variation, size: int, composited: bool) -> None:
        changes = variation.changes
        eye, axes, self._rays = EYE, np.eye(3), _rays(size)
        if "camera" in changes:
            half_view = np.radians(DEGREES_OF_VIEW) / 2
            eye, axes = variation.move_camera(eye, axes, EYE[2] - SQUARE_Z, half_view)
            self._rays = _dot(axes.T[..., None].astype(F), self._rays)
        to_light, gain = axes[:, 2], np.ones(3)
        if "lighting" in changes:
            to_light, gain = -variation.light_direction, variation.light_gain
        self._colours = SHAPE_COLOURS
        if "objects" in changes:
            self._colours = variation.recolour(SHAPE_COLOURS).astype(F)
        self._size, self._eye, self._to_light = size, eye.astype(F), to_light.astype(F)
        self._ambient, self._diffuse = (gain * AMBIENT).astype(F), (gain * DIFFUSE).astype(F)
        self._starts = self._eye[:, None] + NEAR * (1 / -_rays(size)[2]) * self._rays

        self._floor = np.zeros((size * size, 3), np.uint8)
        if not composited:
            landings = self._starts[:2] - self._starts[2] / self._rays[2] * self._rays[:2]
            self._floor[(np.abs(landings) <= FLOOR_RADIUS).all(0)] = self._shade(FLOOR_COLOUR, UP)

    def draw(self, square: np.ndarray, disc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the picture, and a mask of the pixels that show neither shape."""
        picture, empty = self._floor.copy(), np.ones(len(self._floor), bool)
        shapes = [((*square, SQUARE_Z), _hit_square), ((*disc, DISC_Z), _hit_disc)]
        for (place, hit), colour in zip(shapes, self._colours, strict=True):
            centre = np.array(place, F)
            pixels = self._near(centre)
            starts = self._starts.take(pixels, 1) - centre[:, None]
            with np.errstate(divide="ignore", invalid="ignore"):
                distances, normals = hit(starts, self._rays.take(pixels, 1))
            seen = distances < np.inf
            empty[pixels[seen]] = False
            picture[pixels[seen]] = self._shade(colour, normals[:, seen])
        return picture.reshape(self._size, self._size, 3), empty.reshape(self._size, self._size)

    def _near(self, centre: np.ndarray) -> np.ndarray:
        """Returns the indices of the pixels in which a shape at `centre` may show."""
        towards = centre - self._eye
        least = np.sqrt(towards @ towards - (1.45 * RADIUS) ** 2)
        return np.flatnonzero(_dot(towards, self._rays) > least)

    def _shade(self, colour: np.ndarray, normals: np.ndarray) -> np.ndarray:
        facing = np.maximum(0, _dot(self._to_light, normals))[:, None]
        lit = colour * self._ambient + colour * (self._diffuse * facing)
        return (np.minimum(lit, 1) * 255).astype(np.uint8)


@lru_cache(4)
def _rays(size: int) -> np.ndarray:
    """Returns a ray through each pixel's centre, with x to the right, y up and z backwards."""
    edge = F(np.tan(float(F(DEGREES_OF_VIEW) * F(np.pi / 180)) / 2))
    rows, columns = np.indices((size, size), F).reshape(2, -1) + 0.5
    x, y = (edge + edge) * (columns / size) - edge, edge - (edge + edge) * (rows * F(1 / size))
    rays = np.array([x, y, -np.ones_like(x)])
    return rays / np.sqrt(_dot(rays, rays))


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Returns dot products along axis 0. BLAS would round differently by CPU, and wake threads."""
    total = one[0] * other[0]
    for axis in range(1, len(one)):
        total = total + one[axis] * other[axis]
    return total


def _hit_square(starts: np.ndarray, rays: np.ndarray) -> Hits:
    """Intersects rays with the square. Their `starts` are above it, relative to its centre."""
    half_sides = np.array([[RADIUS], [RADIUS], [HALF_HEIGHT]])
    facing = np.where(rays > 0, F(-1), F(1))
    distances = (facing * half_sides - starts) / rays  # To the near face across each axis.
    within = np.abs(starts + distances[:, None] * rays) <= half_sides
    distances[~(within | np.eye(3, dtype=bool)[..., None]).all(1)] = np.inf
    return distances.min(0), facing * np.eye(3, dtype=F)[:, distances.argmin(0)]


def _hit_disc(starts: np.ndarray, rays: np.ndarray) -> Hits:
    to_top = (HALF_HEIGHT - starts[2]) / rays[2]
    on_top = starts[:2] + to_top * rays[:2]
    to_top[_dot(on_top, on_top) > RADIUS**2] = np.inf

    a, b = _dot(rays[:2], rays[:2]), _dot(rays[:2], starts[:2])
    to_rim = (-b - np.sqrt(b * b - a * (_dot(starts[:2], starts[:2]) - RADIUS**2))) * (1 / a)
    normals = starts + to_rim * rays
    rim_first = (np.abs(normals[2]) <= HALF_HEIGHT) & (to_rim < to_top)
    normals[2] = 0
    normals /= np.sqrt(_dot(normals, normals))
    distances = np.where(rim_first, to_rim, to_top)
    distances[_miss_sphere(starts, rays, RADIUS**2 + HALF_HEIGHT**2)] = np.inf
    return distances, np.where(rim_first, normals, UP)


def _miss_sphere(starts: np.ndarray, rays: np.ndarray, squared_radius: F) -> np.ndarray:
    """Returns which rays miss the bounding sphere. Rounding loses a few, as in MuJoCo Warp."""
    return _dot(starts, rays) ** 2 <= _dot(rays, rays) * (_dot(starts, starts) - squared_radius)
