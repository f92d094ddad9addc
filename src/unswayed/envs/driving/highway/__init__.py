"""`drive/highway`: a road that needs no server."""

import numpy as np

from unswayed.envs.driving.highway import road, scene, sky
from unswayed.envs.driving.highway.traffic import Traffic
from unswayed.envs.driving.simulator import SPOTS, Place, Tick, VehicleControl
from unswayed.envs.driving.weather import Weather
from unswayed.envs.tracing import Fields, RayTracer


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


class Highway:
    repeatable = True

    def __init__(self, count: int, size: int, device: str = "cpu") -> None:
        self.count, self.worlds = count, [World() for _ in range(count)]
        self._atmosphere = sky.Atmosphere(size)
        self._tracer = RayTracer(
            scene.build_model(),
            [world.fields() for world in self.worlds],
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
        self._tracer.upload([world.fields() for world in self.worlds])
        pictures, depths = self._tracer.trace(), self._tracer.depths()
        size = depths.shape[2]
        frames = [
            self._atmosphere(
                picture.transpose(3, 1, 0, 2).reshape(3, size, -1),
                depth.transpose(1, 0, 2).reshape(size, -1),
                world.traffic.yaws[0],
                world.weather,
                world.rain_seed,
            )
            for world, picture, depth in zip(self.worlds, pictures, depths, strict=True)
        ]
        return np.stack(frames)

    def follow_lane(self, world: int = 0) -> np.ndarray:
        """Returns the action of a scripted driver, who reads the true state and keeps its lane."""
        return np.array(self.worlds[world].traffic.follow_lanes())[:, 0]

    def close(self) -> None:
        """Does nothing, as the highway holds only memory."""
