"""Sun, cloud and rain. A climate bounds them, and they drift within it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswayed.errors import unknown

PERIODS = np.array([130.0, 310, 170, 70])
"""The periods in seconds of altitude, azimuth, cloud and rain. They differ, so all mixes occur."""
TRAINING_WEATHER = "changing"
"""The weather of training, unless a preset or the user names another."""


class Weather(NamedTuple):
    sun_altitude: float
    """The sun's height above the horizon, in degrees."""
    sun_azimuth: float
    cloud: float
    """The cloud cover, from 0 to 1. Rain, wetness and wind have the same range."""
    rain: float
    wetness: float = 0.0
    """How wet the road is. Only CARLA draws wetness and wind."""
    wind: float = 0.0


@dataclass(frozen=True)
class Climate:
    """A range of weathers, from `low` to `high`."""

    name: str
    low: Weather
    high: Weather

    @classmethod
    def named(cls, name: str) -> "Climate":
        if name not in CLIMATES:
            raise unknown("weather", name, CLIMATES)
        return CLIMATES[name]

    def at(self, phases: np.ndarray, seconds: float) -> Weather:
        """Returns the weather after `seconds`. `phases` has each cycle's start, from 0 to 1."""
        share = _zigzag(phases + seconds / PERIODS)
        share[2:] = np.sort(share[2:])[::-1]  # Rain needs cloud.
        low, high = self.low[:4], self.high[:4]
        altitude, azimuth, cloud, rain = (low + share * np.subtract(high, low)).tolist()
        return Weather(altitude, azimuth, cloud, rain, wetness=rain)

    def overlaps(self, other: "Climate") -> bool:
        return bool((np.maximum(self.low, other.low) <= np.minimum(self.high, other.high)).all())


class DBCClimate(Climate):
    """The cycle of DBC (Zhang et al., 2021), at the speed that it trains with."""

    def at(self, phases: np.ndarray, seconds: float) -> Weather:
        altitude = 55 + 35 * math.cos(2 * math.pi * phases[0] + 0.016 * seconds)
        azimuth = (360 * float(phases[1]) + 0.5 * seconds) % 360
        # One number sets cloud and rain. It runs between -250 and 100, at 2.6 a second.
        storm = -250 + 350 * float(_zigzag(phases[2] + 2.6 * seconds / 700))
        cloud, rain = min(max(storm + 40, 0), 60), min(max(storm, 0), 80)
        return Weather(altitude, azimuth, cloud / 100, rain / 100, wind=0.4 if cloud > 20 else 0.05)


def _zigzag(cycles: np.ndarray) -> np.ndarray:
    """Falls from 1 to 0 and rises again in each cycle."""
    return np.abs(2 * (cycles % 1) - 1)


CLIMATES = {
    climate.name: climate
    for climate in (
        Climate(TRAINING_WEATHER, Weather(20, 0, 0, 0), Weather(90, 360, 0.9, 0.7, 0.7)),
        DBCClimate("dbc", Weather(20, 0, 0, 0), Weather(90, 360, 0.6, 0.8, 0, 0.4)),
        Climate("clear", Weather(20, 0, 0, 0), Weather(90, 360, 0.3, 0)),
        Climate("dusk", Weather(3, 0, 0, 0), Weather(10, 360, 0.5, 0)),
        Climate("storm", Weather(20, 0, 0.95, 0.85, 0.85), Weather(90, 360, 1, 1, 1)),
    )
}
