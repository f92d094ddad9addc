"""A scripted driver for the agent's car, which a student can imitate from the cameras.

Its action is a continuous function of what is near enough to be seen now, and it remembers nothing.
"""

from typing import NamedTuple

import numpy as np

from unswayed.envs.driving.highway import road
from unswayed.envs.driving.highway.traffic import TOP_SPEED, Traffic, full_lock
from unswayed.envs.driving.simulator import LANE_WIDTH

CRUISE = 20.0
"""Its speed on a free road, in m/s. It overtakes every other car, and is short of the top speed."""
SIGHT = 35.0
"""The gap in metres beyond which it ignores a car, which would be about a pixel wide."""
STANDING_GAP = 6.0
BEND_METRES = 10.0
"""How much of the road ahead its curvature is the mean of."""


class Situation(NamedTuple):
    """All that the follower reads, in metres, seconds and radians. Left is positive."""

    offset: float
    """From the nearest lane's centre. It fades to 0 on a line between lanes, so it never jumps."""
    heading: float
    """Relative to the road's direction."""
    speed: float
    curvature: float
    gap: float
    """Between the bumpers, to the nearest car in its way. It is `SIGHT` if there is none."""
    closing: float
    """How fast that gap shrinks."""


def read_situation(traffic: Traffic) -> Situation:
    along, offset = traffic.along[0], float(traffic.offsets[0])
    _, (here, ahead) = road.locate(along + np.array([0, BEND_METRES]))
    heading, bend = np.angle([np.exp(1j * traffic.yaws[0]) / here, ahead / here]).tolist()
    speed = float(traffic.speeds[0])
    return Situation(_off_centre(offset), heading, speed, bend / BEND_METRES, *_car_ahead(traffic))


def follow(now: Situation) -> tuple[float, float]:
    """Returns the steer and the pedal."""
    # The arc to the lane's centre this far ahead. A nearer aim would cost reward for steering.
    reach = 6 + 0.5 * now.speed
    curvature = now.curvature - 2 * (now.offset + reach * np.sin(now.heading)) / reach**2
    # Drag does most to hold the speed, so a student that misjudges it still drives well.
    free = CRUISE / TOP_SPEED + (CRUISE - now.speed) / 20
    safe = (now.gap - STANDING_GAP) / 14 - now.closing / 8
    steer, pedal = np.clip([-curvature / full_lock(now.speed), min(free, safe)], -1, 1).tolist()
    return steer, pedal


def _off_centre(offset: float) -> float:
    apart = offset - float(road.nearest_lane(np.array(offset)))
    if abs(offset) > road.LANE_CENTRES[-1]:
        return apart
    return apart * min(1, (LANE_WIDTH / 2 - abs(apart)) / 0.5)


def _car_ahead(traffic: Traffic) -> tuple[float, float]:
    """Returns the gap and the closing speed. A car fades out as it gets far ahead or aside."""
    leads = traffic.along[1:] - traffic.along[0]
    gaps = np.clip(leads - traffic.sizes[1:, 0] - traffic.sizes[0, 0], 0, SIGHT)
    aside = np.abs(traffic.offsets[1:] - traffic.offsets[0])
    in_the_way = np.interp(aside, (2.2, 3.0), (1, 0)) * np.clip(leads / 2, 0, 1)
    gaps = SIGHT + in_the_way * (gaps - SIGHT)
    nearest = gaps.argmin()
    closing = traffic.speeds[0] - traffic.speeds[1 + nearest]
    return float(gaps[nearest]), float(closing * min(1, (SIGHT - gaps[nearest]) / 10))
