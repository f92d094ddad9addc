"""What weather does to a picture: the light, the sky, haze and rain."""

from functools import cache

import numpy as np
from PIL import Image

from unswayed.envs.drawing.tracing import Fields
from unswayed.envs.driving.simulator import CAMERA_YAWS, FIELD_OF_VIEW
from unswayed.envs.driving.weather import Weather

# Each has a clear noon, an overcast one and a clear sunset.
SUNLIGHT = np.array([(0.72, 0.69, 0.62), (0.06, 0.06, 0.06), (0.85, 0.45, 0.2)])
SKYLIGHT = np.array([(0.5, 0.53, 0.6), (0.62, 0.63, 0.66), (0.4, 0.35, 0.42)])
ZENITH = np.array([(70, 125, 215), (135, 140, 150), (60, 65, 120)])
HORIZON = np.array([(190, 212, 235), (185, 188, 192), (240, 150, 95)])
CLOUD = np.array([(250, 250, 250), (160, 163, 170), (205, 130, 125)])
SUN = np.array([255, 245, 215], np.float32)[:, None, None]
HILL_SHADE = np.array([0.42, 0.36, 0.44], np.float32)[:, None, None]
CLOUD_ROWS, CLOUD_COLUMNS = 48, 720


def light(weather: Weather) -> Fields:
    return {
        "light_xdir": -_sun(weather),
        "light_diffuse": _blend(SUNLIGHT, weather),
        "light_ambient": _blend(SKYLIGHT, weather),
    }


class Atmosphere:
    """Adds sky, haze and rain to the joined pictures of the five cameras, (3, size, 5 x size)."""

    def __init__(self, size: int) -> None:
        across = np.tan(np.radians(FIELD_OF_VIEW / 2)) * ((2 * np.arange(size) + 1) / size - 1)
        self._bearings = -(np.radians(CAMERA_YAWS)[:, None] + np.arctan(across)).ravel()
        # The cameras are level, so only the upper half can show sky.
        rise = -across[: (size + 1) // 2, None] / np.tile(np.hypot(1, across), len(CAMERA_YAWS))
        self._elevations = np.arctan(rise).astype(np.float32)
        self._cloud_rows = (self._elevations / np.radians(31) * CLOUD_ROWS).astype(int)
        self._upness = np.sqrt(self._elevations / np.radians(31))

    def __call__(
        self, picture: np.ndarray, depth: np.ndarray, yaw: float, weather: Weather, seed: int
    ) -> np.ndarray:
        horizon = _colour(HORIZON, weather)
        visibility = 1500 / (1 + weather.cloud + 12 * weather.rain)
        haze = 1 - np.exp(depth * np.float32(-1 / visibility))
        haze[depth == 0] = 1
        shown = picture + haze * (horizon - picture)
        rows = len(self._elevations)
        shown[:, :rows] += (depth[:rows] == 0) * (self._sky(yaw, weather) - horizon)
        if weather.rain > 0:
            _rain(shown, weather.rain, seed)
        return shown.astype(np.uint8)

    def _sky(self, yaw: float, weather: Weather) -> np.ndarray:
        horizon, bearings = _colour(HORIZON, weather), self._bearings + yaw
        sky = horizon + self._upness * (_colour(ZENITH, weather) - horizon)
        aside = (bearings - np.radians(weather.sun_azimuth) + np.pi) % (2 * np.pi) - np.pi
        from_sun = (
            aside.astype(np.float32) ** 2
            + (self._elevations - np.float32(np.radians(weather.sun_altitude))) ** 2
        )
        glare = np.minimum(0.003 / (from_sun + 1e-4), 1) * (1 - weather.cloud)
        sky += glare * (SUN - sky)
        # The clouds go round with the sun.
        turns = (bearings - np.radians(weather.sun_azimuth)) / (2 * np.pi)
        density = _clouds()[self._cloud_rows, (turns * CLOUD_COLUMNS).astype(int) % CLOUD_COLUMNS]
        cover = np.clip(4 * (density + weather.cloud - 1), 0, 1) * self._upness
        sky += cover * (_colour(CLOUD, weather) * (1.0 - 0.25 * density) - sky)
        # Hills this far off do not move as the car does, so they need no rays.
        ridge = (
            0.03
            + 0.03 * np.sin(bearings)
            + 0.02 * np.sin(7 * bearings)
            + 0.008 * np.sin(17 * bearings)
        )
        hills = horizon * (1 - (1 - weather.rain) * HILL_SHADE)
        return np.where(self._elevations < ridge, hills, sky)


def _rain(shown: np.ndarray, rain: float, seed: int) -> None:
    _, height, width = shown.shape
    length, rng = max(2, height // 10), np.random.default_rng(seed)
    count = round(0.1 * rain * height * width / length)
    fall = np.arange(length)
    rows = rng.integers(height, size=(count, 1)) + fall
    columns = rng.integers(width, size=(count, 1)) + fall // 4
    at = slice(None), rows % height, columns % width
    shown[at] += 0.25 * (225 - shown[at])


def _sun(weather: Weather) -> np.ndarray:
    altitude, azimuth = np.radians([weather.sun_altitude, weather.sun_azimuth])
    level = np.cos(altitude)
    return np.array([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(altitude)])


def _blend(palette: np.ndarray, weather: Weather) -> np.ndarray:
    noon, overcast, sunset = palette
    low = min(max((25 - weather.sun_altitude) / 20, 0), 1)
    clear = noon + low * (sunset - noon)
    return (clear + weather.cloud**2 * (overcast * (1 - low / 2) - clear)) * (
        1 - 0.3 * weather.rain
    )


def _colour(palette: np.ndarray, weather: Weather) -> np.ndarray:
    return _blend(palette, weather).astype(np.float32)[:, None, None]


@cache
def _clouds() -> np.ndarray:
    """Returns cloud densities by elevation and bearing, uniformly distributed over [0, 1]."""
    rng, total = np.random.default_rng(0), np.zeros((CLOUD_ROWS, CLOUD_COLUMNS))
    for cells in (5, 10, 20):
        noise = Image.fromarray(np.tile(rng.random((cells, 4 * cells), np.float32), 3))
        smooth = noise.resize((3 * CLOUD_COLUMNS, CLOUD_ROWS), Image.Resampling.BICUBIC)
        total += np.asarray(smooth)[:, CLOUD_COLUMNS:-CLOUD_COLUMNS] / cells  # It has no seam.
    ranks = total.ravel().argsort().argsort().reshape(total.shape)
    return (ranks / total.size).astype(np.float32)
