"""Sun, cloud and rain. A climate bounds them, and they drift within it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unswayed.errors import unknown

PERIODS = np.array([130.0, 310, 170, 70])
"""Seconds in a cycle of each part. They share no factor but ten, so the parts meet in every way."""
TRAINING_WEATHER = "changing"
"""The default, and the paper's."""


class Weather(NamedTuple):
    sun_altitude: float
    """Degrees above the horizon."""
    sun_azimuth: float
    cloud: float
    """From 0 to 1, as is the rain."""
    rain: float


@dataclass(frozen=True)
class Climate:
    name: str
    low: Weather
    high: Weather

    @classmethod
    def named(cls, name: str) -> "Climate":
        if name not in CLIMATES:
            raise unknown("weather", name, CLIMATES)
        return CLIMATES[name]

    def at(self, phases: np.ndarray, seconds: float) -> Weather:
        """`phases` holds a share of a cycle for each part."""
        share = np.abs(2 * ((phases + seconds / PERIODS) % 1) - 1)
        share[2:] = np.sort(share[2:])[::-1]  # Rain needs cloud.
        return Weather(*(self.low + share * np.subtract(self.high, self.low)).tolist())

    def overlaps(self, other: "Climate") -> bool:
        return bool((np.maximum(self.low, other.low) <= np.minimum(self.high, other.high)).all())


CLIMATES = {
    climate.name: climate
    for climate in (
        Climate(TRAINING_WEATHER, Weather(20, 0, 0, 0), Weather(90, 360, 0.9, 0.7)),
        Climate("clear", Weather(20, 0, 0, 0), Weather(90, 360, 0.3, 0)),
        Climate("dusk", Weather(3, 0, 0, 0), Weather(10, 360, 0.5, 0)),
        Climate("storm", Weather(20, 0, 0.95, 0.85), Weather(90, 360, 1, 1)),
    )
}
