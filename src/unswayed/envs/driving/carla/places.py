"""Where cars stand in Town04. Its x points east and its y south, and yaw turns to the right."""

import numpy as np

from unswayed.envs.driving.carla.client import carla
from unswayed.envs.driving.carla.road import beside, straightest
from unswayed.envs.driving.simulator import LANE_WIDTH, LANES, TRAFFIC_REACH, Place

DROP = 0.3
"""Cars appear this far above the road, as one that touches it is refused."""
ROWS, ROW_JITTER = 7, 1.0
"""The number of rows in which cars start, and how many metres each may be from its row."""

FIRST_SPOTS: dict[Place, tuple[float, float, float]] = {
    "highway": (8.1, -95.0, 0.0),
    "town": (258.5, -185.0, 0.0),
    "bridge": (20.0, 13.2, 11.0),
}
SPOT_SPACING = 10.0
STANDING = ((12.0, 0), (24.0, 0), (-10.0, 0), (7.0, -1), (-5.0, -1), (17.0, 1))
"""The other cars at a spot: metres ahead, and lanes to the right where there is such a lane."""


def start(lane: int, ahead: float = 0.0) -> carla.Transform:
    """Returns a starting pose in a lane. Lanes count from 0, on the left."""
    location = carla.Location(1.5 + LANE_WIDTH * (lane + 1), -ahead, DROP)
    return carla.Transform(location, carla.Rotation(yaw=-90))


def traffic_starts(our_lane: int, random: np.random.Generator) -> list[carla.Transform]:
    """Returns every free space near the agent's car, shuffled."""
    rows = np.linspace(ROW_JITTER - TRAFFIC_REACH, TRAFFIC_REACH - ROW_JITTER, ROWS)
    spaces = [(lane, row) for lane in range(LANES) for row in range(ROWS)]
    spaces.remove((our_lane, ROWS // 2))
    return [
        start(lane, float(rows[row] + random.uniform(-ROW_JITTER, ROW_JITTER)))
        for lane, row in random.permutation(spaces).tolist()
    ]


def posed(
    road: carla.Map, place: Place, spot: int
) -> tuple[carla.Transform, list[carla.Transform]]:
    """Returns the poses of the agent's car and of the others at a fixed spot."""
    ours = _along(road.get_waypoint(carla.Location(*FIRST_SPOTS[place])), spot * SPOT_SPACING)
    others = []
    for ahead, side in STANDING:
        lane = _along(ours, ahead)
        if (lane := beside(lane, side) if side else lane) is not None:
            others.append(_above(lane))
    return _above(ours), others


def _along(lane: carla.Waypoint, metres: float) -> carla.Waypoint:
    if metres == 0:
        return lane
    return straightest(lane.next(metres) if metres > 0 else lane.previous(-metres), lane)


def _above(lane: carla.Waypoint) -> carla.Transform:
    transform = lane.transform
    transform.location.z += DROP
    return transform
