"""A one-way loop of four lanes. Points are complex numbers, and offsets count to the left."""

import numpy as np

from unswayed.envs.driving.simulator import LANE_WIDTH, LANES, Place

HALF_WIDTH = LANES * LANE_WIDTH / 2
LANE_CENTRES = LANE_WIDTH * (np.arange(LANES) - (LANES - 1) / 2)
BARRIER = HALF_WIDTH + 1.8
"""The offset of a barrier's face, beyond the shoulder."""


def _centre_line() -> np.ndarray:
    """Returns a point about every metre. The line bends both ways, at radii down to 90 m."""
    angle = np.linspace(0, 2 * np.pi, 20_000)
    points = (260 + 45 * np.cos(3 * angle) + 20 * np.sin(2 * angle)) * np.exp(1j * angle)
    along = np.concatenate([[0], np.abs(np.diff(points)).cumsum()])
    metres = 12 * round(along[-1] / 12)  # A whole number of dashes.
    return np.interp(np.linspace(0, along[-1], metres, endpoint=False), along, points)


_CENTRE = _centre_line()
_DIRECTION = np.sign(np.roll(_CENTRE, -1) - _CENTRE)
LENGTH = len(_CENTRE)
PLACES: dict[Place, tuple[int, int]] = {
    "highway": (0, 780),
    "town": (780, 1320),
    "bridge": (1380, 1692),
}
"""Where each place starts and ends, in metres along the road. Open road lies between them."""


def locate(along: np.ndarray, offset: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Returns the point at this distance and offset, and the road's direction there."""
    whole, part = np.divmod(along, 1)
    index = whole.astype(int) % LENGTH
    direction = _DIRECTION[index]
    return _CENTRE[index] + direction * (part + 1j * offset), direction


def project(points: np.ndarray, near: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each point's distance along, offset and road direction, from a guess `near` it."""
    for _ in range(2):
        centre, direction = locate(near)
        apart = (points - centre) / direction
        near = near + apart.real
    return near, apart.imag, direction


def nearest_lane(offset: np.ndarray) -> np.ndarray:
    """Returns the offset of the nearest lane's centre."""
    return LANE_CENTRES[np.clip((offset + HALF_WIDTH) // LANE_WIDTH, 0, LANES - 1).astype(int)]
