"""The driving task of DBC (Zhang et al., 2021), which SPD uses: rewards, ends and logs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, get_args

from unswayed.envs.driving.simulator import TICK_SECONDS, Tick, VehicleControl

EPISODE_TICKS = 1000
ACTION_REPEAT = 4
STUCK_SPEED, STUCK_CHECK_TICKS = 0.02, 100

End = Literal["time_limit", "end_of_road", "off_road", "stuck"]
TRUNCATIONS = ("time_limit", "end_of_road")
"""The ends after which the car could have gone on, so that values bootstrap past them."""


def to_control(steer: float, pedal: float) -> VehicleControl:
    steer, pedal = (min(max(float(value), -1.0), 1.0) for value in (steer, pedal))
    return VehicleControl(steer, throttle=max(pedal, 0.0), brake=max(-pedal, 0.0))


def speed_reward(tick: Tick, control: VehicleControl) -> float:
    return 0.05 * tick.speed - 1e-4 * tick.impulse - abs(control.steer)


def lane_reward(tick: Tick, control: VehicleControl) -> float:
    """Returns DBC's later reward, the only one with the braking term that SPD's text mentions."""
    progress = 0.05 * tick.speed / (1 + abs(tick.offset))
    return progress - (tick.impulse > 0) - 0.1 * control.brake - 0.1 * abs(control.steer)


REWARDS: dict[str, Callable[[Tick, VehicleControl], float]] = {
    "speed": speed_reward,
    "lane": lane_reward,
}


@dataclass
class Episode:
    """The running totals of an episode, and how it ended."""

    actions: list[list[float]] = field(default_factory=list)
    ticks: int = 0
    distance: float = 0.0
    collisions: int = 0
    steer: float = 0.0
    brake: float = 0.0
    touching: bool = False
    end: End | None = None

    def record(self, tick: Tick, control: VehicleControl) -> None:
        self.ticks += 1
        self.distance += tick.speed * TICK_SECONDS
        self.collisions += tick.impulse > 0 and not self.touching
        self.touching = tick.impulse > 0
        self.steer += abs(control.steer)
        self.brake += control.brake
        if tick.end_of_road:
            self.end = "end_of_road"
        elif tick.off_road:
            self.end = "off_road"
        elif self.ticks % STUCK_CHECK_TICKS == 0 and abs(tick.speed) < STUCK_SPEED:
            self.end = "stuck"
        elif self.ticks >= EPISODE_TICKS:
            self.end = "time_limit"

    def summary(self) -> dict[str, float | str]:
        means = {"steer": self.steer / self.ticks, "brake": self.brake / self.ticks}
        return {
            "distance": self.distance,
            "collisions": self.collisions,
            **means,
            "end": str(self.end),
        }


def mean_summary(summaries: list[dict[str, Any]]) -> dict[str, float]:
    """Returns each number's mean, and the fraction of the episodes that ended in each way."""
    means = {name: fmean(s[name] for s in summaries) for name in summaries[0] if name != "end"}
    return means | {end: fmean(s["end"] == end for s in summaries) for end in get_args(End)}
