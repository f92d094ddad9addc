"""`drive/highway`: a road that needs no server."""

from collections.abc import Sequence

import numpy as np

from unswayed.envs.drawing.tracing import Fields, RayTracer
from unswayed.envs.driving.highway import road, scene, sky
from unswayed.envs.driving.highway.follower import follow, read_situation
from unswayed.envs.driving.highway.traffic import Traffic
from unswayed.envs.driving.simulator import CAMERA_YAWS, SPOTS, Place, Tick, VehicleControl
from unswayed.envs.driving.weather import Weather


class World:
    def __init__(self) -> None:
        self.traffic, self.weather = Traffic(), Weather(45, 0, 0, 0)
        self.randomise_looks(0)

    def randomise_looks(self, seed: int) -> None:
        self._looks = scene.random_looks(self.traffic, np.random.default_rng([1, seed]))
        self.rain_seed = seed

    def pose(self, place: Place, spot: int, looks: int) -> None:
        start = np.linspace(*road.PLACES[place], SPOTS + 2)[1 + spot]
        self.traffic.reset(np.random.default_rng(round(start)), start)
        self.traffic.resize(np.random.default_rng(looks))
        self.randomise_looks(looks)

    def fields(self) -> Fields:
        return self._looks | scene.poses(self.traffic) | sky.light(self.weather)


class Cameras:
    """Draws any worlds, as long as they are as many as those that it was made for."""

    def __init__(self, worlds: Sequence[World], size: int, device: str) -> None:
        self._atmosphere = sky.Atmosphere(size)
        self._tracer = RayTracer(
            scene.build_model(),
            [world.fields() for world in worlds],
            ("geom_size", "geom_rgba", "light_diffuse", "light_ambient"),
            size,
            device,
            render_depth=True,
            render_seg=False,
            use_shadows=True,
            shadow_light_fraction=0.0,
            enable_specular=False,
            enable_emission=False,
            enable_vertex_normals=False,
        )

    def draw(self, worlds: Sequence[World]) -> tuple[list[np.ndarray], np.ndarray]:
        """Returns the joined pictures, and masks of where they show the sky or the far hills."""
        self._tracer.upload([world.fields() for world in worlds])
        pictures, depths = self._tracer.trace(), self._tracer.depths()
        size = depths.shape[2]
        depths = depths.transpose(0, 2, 1, 3).reshape(len(worlds), size, -1)
        frames = [
            self._atmosphere(
                picture.transpose(3, 1, 0, 2).reshape(3, size, -1),
                depth,
                world.traffic.yaws[0],
                world.weather,
                world.rain_seed,
            )
            for world, picture, depth in zip(worlds, pictures, depths, strict=True)
        ]
        return frames, depths == 0


class Highway:
    repeatable = True

    def __init__(self, count: int, size: int, device: str = "cpu") -> None:
        self.count, self.worlds = count, [World() for _ in range(count)]
        self._size, self._device = size, device
        self._frames = np.zeros((count, 3, size, len(CAMERA_YAWS) * size), np.uint8)
        self._skies = np.zeros_like(self._frames[:, 0], bool)
        self._cameras: dict[int, Cameras] = {}

    def set_weather(self, world: int, weather: Weather) -> None:
        self.worlds[world].weather = weather

    def reset(self, world: int, seed: int) -> None:
        self.worlds[world].traffic.reset(np.random.default_rng(seed))
        self.worlds[world].randomise_looks(seed)

    def tick(self, world: int, control: VehicleControl) -> Tick:
        self.worlds[world].rain_seed += 1
        return self.worlds[world].traffic.tick(control)

    def pose(self, world: int, place: Place, spot: int, looks: int) -> None:
        self.worlds[world].pose(place, spot, looks)

    def draw(self) -> np.ndarray:
        return self.redraw(range(self.count))[0]

    def redraw(self, changed: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Returns every world's frame and its mask of the sky. Only the `changed` may be new."""
        few = 2 * len(changed) <= self.count
        for group in [[world] for world in changed] if few else [list(range(self.count))]:
            worlds = [self.worlds[world] for world in group]
            if len(group) not in self._cameras:
                self._cameras[len(group)] = Cameras(worlds, self._size, self._device)
            self._frames[group], self._skies[group] = self._cameras[len(group)].draw(worlds)
        return self._frames.copy(), self._skies.copy()

    def situations(self) -> np.ndarray:
        """Returns what the scripted driver reads in each world, as rows of a `Situation`."""
        return np.array([read_situation(world.traffic) for world in self.worlds], np.float32)

    def follow_lane(self, world: int = 0) -> np.ndarray:
        """Returns the action of a scripted driver, who keeps the nearest lane and a safe gap."""
        return np.array(follow(read_situation(self.worlds[world].traffic)))

    def close(self) -> None:
        """Does nothing, as the highway holds only memory."""
