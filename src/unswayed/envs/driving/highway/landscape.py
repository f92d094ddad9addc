"""The static landscape, as one mesh with one texture, which is quicker to trace than many."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from unswayed.envs.driving.highway import road

ROWS, SWATCH, ROAD_COLUMNS, DASH_PERIOD = 48, 32, 256, 12
COLOURS = {
    "steel": (170, 175, 180),
    "concrete": (190, 185, 175),
    "tower": (175, 60, 45),
    "trunk": (90, 65, 45),
    "pine": (40, 85, 50),
    "leaves": (75, 120, 50),
}
WALLS = {
    "brick": (165, 95, 75),
    "sand": (215, 195, 155),
    "plaster": (220, 220, 215),
    "slate": (120, 135, 155),
}
STOREY = 3.2


def texture() -> np.ndarray:
    """Returns the texture: the road's cross-section, then a column for each colour."""
    offsets = np.linspace(-road.BARRIER, road.BARRIER, ROAD_COLUMNS)
    tarmac = np.full((ROWS, ROAD_COLUMNS, 3), (78, 78, 82))
    tarmac[:, np.abs(offsets) > road.HALF_WIDTH] = (105, 103, 100)
    from_lines = np.abs(offsets[:, None] - (road.LANE_CENTRES[1:] + road.LANE_CENTRES[:-1]) / 2)
    tarmac[: ROWS * 5 // DASH_PERIOD, from_lines.min(1) < 0.13] = 240
    tarmac[:, np.abs(offsets + road.HALF_WIDTH) < 0.16] = 240
    tarmac[:, np.abs(offsets - road.HALF_WIDTH) < 0.16] = (235, 200, 60)
    swatches = [np.full((ROWS, SWATCH, 3), colour) for colour in (COLOURS | WALLS).values()]
    for wall in swatches[len(COLOURS) :]:
        wall[ROWS // 4 : -ROWS // 4, np.isin(np.arange(SWATCH) % 8, (2, 3, 4, 5))] = (55, 70, 90)
    return np.hstack([tarmac, *swatches]).astype(np.uint8)


class Mesh:
    """Triangles that share no vertices, so that each is flat. Fronts go anticlockwise."""

    def __init__(self) -> None:
        self.vertices: list[tuple[float, float, float]] = []
        self.texture_points: list[tuple[float, float]] = []
        self._columns = {name: ROAD_COLUMNS + SWATCH * i for i, name in enumerate(COLOURS | WALLS)}
        self._width = ROAD_COLUMNS + SWATCH * len(self._columns)

    def face(
        self, corners: Sequence[tuple[complex, float]], look: str | list[tuple[float, float]]
    ) -> None:
        """Adds a polygon of (point, height) corners. `look` is a colour, or texture coordinates."""
        marks = (
            [(self._columns[look] + SWATCH / 2, 0.1)] * len(corners)
            if isinstance(look, str)
            else look
        )
        for second in range(1, len(corners) - 1):
            for corner in (0, second, second + 1):
                (point, height), (column, row) = corners[corner], marks[corner]
                self.vertices.append((point.real, point.imag, height))
                self.texture_points.append((column / self._width, row))

    def wall(self, left: complex, right: complex, bottom: float, top: float, look: str) -> None:
        corners = [(left, bottom), (right, bottom), (right, top), (left, top)]
        if look not in WALLS:
            return self.face(corners, look)
        first, storeys = self._columns[look] + 0.5, round((top - bottom) / STOREY)
        last = first + SWATCH - 1
        self.face(corners, [(first, 0), (last, 0), (last, storeys), (first, storeys)])

    def block(
        self,
        centre: complex,
        direction: complex,
        half: complex,
        heights: tuple[float, float],
        look: str,
    ) -> None:
        """Adds a box. `half` is half its length, plus half its width as the imaginary part."""
        ring = [
            centre + direction * corner
            for corner in (half, -half.conjugate(), -half, half.conjugate())
        ]
        for left, right in pairwise([*ring, ring[0]]):
            self.wall(left, right, *heights, look)
        self.face([(point, heights[1]) for point in ring], "concrete" if look in WALLS else look)
        if heights[0] > 0:
            self.face([(point, heights[0]) for point in reversed(ring)], look)

    def cone(
        self, centre: complex, radius: float, bottom: float, top: float, look: str, sides: int = 5
    ) -> None:
        for left, right in pairwise(
            centre + radius * np.exp(2j * np.pi * np.linspace(0, 1, sides + 1))
        ):
            corners = [(left, bottom), (right, bottom), (centre, top)]
            self.face(corners if top >= bottom else corners[::-1], look)


def landscape() -> Mesh:
    mesh, rng = Mesh(), np.random.default_rng(0)
    _carriageway(mesh)
    _countryside(mesh, rng)
    _town(mesh, rng)
    _bridge(mesh)
    return mesh


def _at(along: float, offset: float = 0) -> tuple[complex, complex]:
    point, direction = road.locate(np.array(along), offset)
    return complex(point), complex(direction)


def _within(place: road.Place, along: float) -> bool:
    start, end = road.PLACES[place]
    return start <= along < end


def _carriageway(mesh: Mesh) -> None:
    for start in range(0, road.LENGTH, DASH_PERIOD // 2):
        ends = (start, start + DASH_PERIOD // 2)
        right, left = ([_at(along, side * road.BARRIER)[0] for along in ends] for side in (-1, 1))
        near = start % DASH_PERIOD / DASH_PERIOD
        marks = [
            (0.5, near),
            (0.5, near + 0.5),
            (ROAD_COLUMNS - 0.5, near + 0.5),
            (ROAD_COLUMNS - 0.5, near),
        ]
        mesh.face([(point, 0) for point in (*right, *left[::-1])], marks)
        for a, b in (left, right[::-1]):
            if _within("bridge", start) or _within("town", start):
                mesh.wall(a, b, 0, 1.0 if _within("bridge", start) else 0.5, "concrete")
            else:
                mesh.wall(a, b, 0.4, 0.85, "steel")
                mesh.wall(a, a + 0.25 * np.sign(b - a), 0, 0.4, "trunk")


def _countryside(mesh: Mesh, rng: np.random.Generator) -> None:
    for along in range(0, road.PLACES["highway"][1], 12):
        point, _ = _at(along, rng.choice([-1, 1]) * rng.uniform(14, 36))
        height = rng.uniform(6, 11)
        mesh.cone(point, 0.45, -0.1, height / 2, "trunk", sides=3)
        if rng.random() < 0.5:
            mesh.cone(point, height / 4, 1.5, height, "pine")
        else:
            for tip in (height, 1.8):
                mesh.cone(point, height / 2.6, height / 2, tip, "leaves", sides=6)


def _town(mesh: Mesh, rng: np.random.Generator) -> None:
    start, end = road.PLACES["town"]
    for along in range(start, end, 18):
        for side in (-1, 1):
            point, direction = _at(along + 9, side * rng.uniform(21, 25))
            height = STOREY * rng.integers(2, 7)
            mesh.block(point, direction, 7 + 6j, (-0.1, height), str(rng.choice(list(WALLS))))
        mesh.block(*_at(along, (-1) ** (along // 18) * 9.5), 0.12 + 0.12j, (-0.1, 7), "steel")


def _bridge(mesh: Mesh) -> None:
    start, end = road.PLACES["bridge"]
    for along in np.linspace(start, end, 7)[1::2]:
        mesh.block(*_at(along), 0.8 + 10j, (19, 21), "tower")
        for offset in (-9.8, 9.8):
            top, direction = _at(along, offset)
            mesh.block(top, direction, 0.9 + 0.7j, (-0.1, 26), "tower")
            for reach in (-30, -15, 15, 30):
                # In short pieces, since every ray through a slanted piece's box is tested on it.
                foot, _ = _at(along + reach, offset)
                knots = [
                    (foot + share * (top - foot), 24 * share) for share in np.linspace(0, 1, 7)
                ]
                for (low, bottom), (high, height) in pairwise(knots):
                    cable = [
                        (low, bottom),
                        (high, height),
                        (high, height + 0.5),
                        (low, bottom + 0.5),
                    ]
                    mesh.face(cable[:: -int(np.sign(reach * offset))], "steel")
