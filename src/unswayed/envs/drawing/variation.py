"""One episode's changes of camera pose, lighting, colours and floor. Only pictures see them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unswayed.scenery.backgrounds import CHANGES

# Each is drawn uniformly from its range. Angles are in degrees.
CAMERA_AROUND, CAMERA_ROLL = (-20, 20), (-10, 10)
CAMERA_ABOVE = (0, 15)  # Never below, where the floor is.
CAMERA_DISTANCE = (1.05, 1.25)  # Never nearer, as some tasks fill the view.
CAMERA_SHIFT = (-0.05, 0.05)  # Of the picture's width.
LIGHT_AROUND, LIGHT_ABOVE = (-60, 60), (0, 60)
BRIGHTNESS, TINT = (0.5, 1.4), (0.7, 1.3)
COLOUR_DISTANCE = (0.2, 0.5)  # In the unit RGB cube.


@dataclass(frozen=True)
class Chances:
    """Changes that only some episodes have, each independently with this probability."""

    changes: Sequence[str] = ()
    probability: float = 1

    def draw(self, seed: np.random.SeedSequence) -> list[str]:
        lots = dict(zip(CHANGES, np.random.default_rng(seed).random(len(CHANGES)), strict=True))
        return [change for change in self.changes if lots[change] < self.probability]


NO_CHANCES = Chances()


class Variation:
    """Draws one episode's changes. Each has its own random stream, so they are independent."""

    def __init__(self, changes: Sequence[str], seed: np.random.SeedSequence) -> None:
        self.changes = frozenset(changes)
        seeds = dict(zip(CHANGES, seed.spawn(len(CHANGES)), strict=True)) if changes else {}
        if "camera" in changes:
            draw = np.random.default_rng(seeds["camera"]).uniform
            self._orbit = _turn(draw(*CAMERA_AROUND), draw(*CAMERA_ABOVE), draw(*CAMERA_ROLL))
            self._distance, self._shift = draw(*CAMERA_DISTANCE), draw(*CAMERA_SHIFT, 2)
        if "lighting" in changes:
            draw = np.random.default_rng(seeds["lighting"]).uniform
            self.light_direction = -_turn(draw(*LIGHT_AROUND), draw(*LIGHT_ABOVE), 0)[:, 2]
            """The direction of the main light, in the axes of the task's camera."""
            self.light_gain = draw(*BRIGHTNESS) * draw(*TINT, 3)
        self._colour_seed = seeds.get("objects")
        self._recoloured = b"", np.empty((0, 3))

    def move_camera(
        self, eye: np.ndarray, axes: np.ndarray, depth: float, half_view: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the camera's position and axes after orbiting the point `depth` ahead of it."""
        turned = axes @ self._orbit
        offset = depth * self._distance * np.append(2 * np.tan(half_view) * self._shift, 1)
        return eye - depth * axes[:, 2] + turned @ offset, turned

    def recolour(self, rgb: np.ndarray) -> np.ndarray:
        """Shifts each colour in a random direction. Equal colours stay equal."""
        if self._recoloured[0] != (key := rgb.tobytes()):  # Some envs are asked in every frame.
            self._recoloured = key, self._shifted(rgb)
        return self._recoloured[1].copy()

    def _shifted(self, rgb: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(self._colour_seed)
        colours, index = np.unique(rgb, axis=0, return_inverse=True)
        moves = rng.normal(size=colours.shape)
        moves *= (
            rng.uniform(*COLOUR_DISTANCE, (len(moves), 1)) / np.linalg.norm(moves, axis=1)[:, None]
        )
        # Clipping would undo a move that leaves the cube, so it goes the other way.
        moves[np.abs(colours + moves - 0.5) > 0.5] *= -1
        return (colours + moves)[index.ravel()]


def _turn(around: float, above: float, roll: float) -> np.ndarray:
    """Returns a rotation matrix in a camera's axes: x to the right, y up, z backwards."""
    rotation = np.eye(3)
    for (i, j), angle in [((2, 0), around), ((1, 2), -above), ((0, 1), roll)]:
        cos, sin, step = np.cos(np.radians(angle)), np.sin(np.radians(angle)), np.eye(3)
        step[[i, i, j, j], [i, j, i, j]] = cos, -sin, sin, cos
        rotation = rotation @ step
    return rotation
