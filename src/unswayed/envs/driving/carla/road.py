"""Measures the car's speed and position against the road network."""

from math import hypot

from unswayed.envs.driving.carla.client import carla
from unswayed.envs.driving.simulator import Tick

LOOK_AHEAD = 5.0
"""The road ends where less than this many metres of it are left."""
SEAM = 0.05
"""The tolerance in metres for cracks between lanes, which do not count as off the road."""


def measure(road: carla.Map, car: carla.ActorSnapshot, impulse: float) -> Tick:
    position, velocity = car.get_transform().location, car.get_velocity()
    lane = road.get_waypoint(position)  # The nearest driving lane, and in 3-D, so bridges count.
    centre, forward = lane.transform.location, lane.transform.get_forward_vector()
    level = hypot(forward.x, forward.y)
    # Only sideways: in a bend, the client's nearest point can be 0.4 m ahead or behind.
    right = ((position.y - centre.y) * forward.x - (position.x - centre.x) * forward.y) / level
    outside = abs(right) > lane.lane_width / 2 + SEAM
    return Tick(
        speed=(velocity.x * forward.x + velocity.y * forward.y) / level,
        offset=abs(right),
        impulse=impulse,
        off_road=outside and beside(lane, right) is None,
        end_of_road=not lane.next(LOOK_AHEAD),
    )


def beside(lane: carla.Waypoint, side: float) -> carla.Waypoint | None:
    """Returns any driving lane to the right if `side` is positive, and else to the left."""
    other = lane.get_right_lane() if side > 0 else lane.get_left_lane()
    return other if other is not None and other.lane_type == carla.LaneType.Driving else None


def straightest(branches: list[carla.Waypoint], lane: carla.Waypoint) -> carla.Waypoint:
    forward = lane.transform.get_forward_vector()
    return max(branches, key=lambda branch: branch.transform.get_forward_vector().dot(forward))
