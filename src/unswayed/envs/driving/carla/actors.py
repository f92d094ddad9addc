"""The agent's car, its sensors and the other cars."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import numpy as np

from unswayed.envs.driving.carla.client import carla
from unswayed.envs.driving.carla.connection import Connection
from unswayed.envs.driving.carla.sensors import Collisions, Pictures
from unswayed.envs.driving.simulator import (
    CAMERA_FORWARD,
    CAMERA_HEIGHT,
    CAMERA_YAWS,
    FIELD_OF_VIEW,
    VehicleControl,
)
from unswayed.errors import UnswayedError

ROLE = "unswayed"
"""The `role_name` of our actors, by which a later run knows those of one that crashed."""
MODEL = "vehicle.audi.a2"


def remove_leftovers(connection: Connection) -> None:
    connection.tick()  # A new client sees no actors until a tick.
    ours = [a for a in connection.world.get_actors() if a.attributes.get("role_name") == ROLE]
    for actor in sorted(ours, key=lambda actor: -actor.id):  # Sensors before their car.
        actor.destroy()


def spawn_if_free(
    world: carla.World, blueprint: carla.ActorBlueprint, where: carla.Transform
) -> carla.Vehicle | None:
    """Spawns a car, or returns None if blocked. `try_spawn_actor` would hide time-outs too."""
    blueprint.set_attribute("role_name", ROLE)
    try:
        return world.spawn_actor(blueprint, where)
    except RuntimeError as error:
        if "collision" in str(error):
            return None
        raise


def brakes_on(car: carla.Vehicle) -> carla.command.ApplyVehicleControl:
    control = carla.VehicleControl(brake=1.0, hand_brake=True)
    return carla.command.ApplyVehicleControl(car.id, control)


class EgoVehicle:
    """The agent's car. It is spawned once and then moved, as cameras are slow to make."""

    def __init__(self, connection: Connection, starts: Iterable[carla.Transform]) -> None:
        self._connection, self._library = connection, connection.world.get_blueprint_library()
        cars = (spawn_if_free(connection.world, self._library.find(MODEL), at) for at in starts)
        if (car := next((car for car in cars if car is not None), None)) is None:
            raise UnswayedError("other actors block every lane at the start. Restart the server.")
        self._car = car
        connection.on_close(car.destroy)

    def mount(self, size: int, pictures: Pictures, collisions: Collisions) -> None:
        camera = self._library.find("sensor.camera.rgb")
        for name, value in (("image_size_x", size), ("image_size_y", size), ("fov", FIELD_OF_VIEW)):
            camera.set_attribute(name, str(value))
        roof = carla.Location(x=CAMERA_FORWARD, z=CAMERA_HEIGHT)
        for index, yaw in enumerate(CAMERA_YAWS):
            where = carla.Transform(roof, carla.Rotation(yaw=yaw))
            self._attach(camera, where).listen(partial(pictures.receive, index))
        bumper = self._library.find("sensor.other.collision")
        self._attach(bumper, carla.Transform()).listen(collisions.receive)

    def park(self, where: carla.Transform) -> None:
        self._connection.apply(
            carla.command.ApplyTransform(self._car.id, where),
            carla.command.ApplyTargetVelocity(self._car.id, carla.Vector3D()),
            carla.command.ApplyTargetAngularVelocity(self._car.id, carla.Vector3D()),
            brakes_on(self._car),
        )

    def drive(self, control: VehicleControl) -> None:
        steer, throttle, brake = map(float, control)
        pedals = carla.VehicleControl(throttle=throttle, steer=steer, brake=brake)
        self._connection.apply(carla.command.ApplyVehicleControl(self._car.id, pedals))

    def state_in(self, snapshot: carla.WorldSnapshot) -> carla.ActorSnapshot:
        if (state := snapshot.find(self._car.id)) is None:
            raise RuntimeError("our car is gone; another program may be using the server")
        return state

    def _attach(self, blueprint: carla.ActorBlueprint, where: carla.Transform) -> carla.Sensor:
        blueprint.set_attribute("role_name", ROLE)
        sensor = self._connection.world.spawn_actor(blueprint, where, self._car)
        self._connection.on_close(sensor.destroy)  # That stops it listening, too.
        return sensor


class TrafficVehicles:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._library = connection, connection.world.get_blueprint_library()
        self._cars: list[carla.Vehicle] = []
        self._driving = False
        vehicles = sorted(self._library.filter("vehicle.*"), key=lambda model: model.id)
        wheeled = [m for m in vehicles if m.get_attribute("number_of_wheels").as_int() == 4]
        self.four_wheeled = [model.id for model in wheeled]
        self.passenger = [m.id for m in wheeled if m.get_attribute("base_type").as_str() == "car"]
        connection.on_close(self.remove)

    def park(
        self,
        spaces: Iterable[carla.Transform],
        count: int,
        models: list[str],
        random: np.random.Generator,
    ) -> None:
        """Spawns braked cars in the first `count` spaces that are free."""
        for where in spaces:
            if len(self._cars) == count:
                break
            blueprint = self._library.find(models[random.integers(len(models))])
            if blueprint.has_attribute("color"):
                colours = blueprint.get_attribute("color").recommended_values
                blueprint.set_attribute("color", colours[random.integers(len(colours))])
            if (car := spawn_if_free(self._connection.world, blueprint, where)) is not None:
                self._cars.append(car)
        self._connection.apply(*map(brakes_on, self._cars))

    def start_autopilot(self, seed: int) -> None:
        self._connection.traffic_manager.set_random_device_seed(seed)
        self._driving = True
        for car in self._cars:
            car.set_autopilot(True, self._connection.server.traffic_port)

    def remove(self) -> None:
        cars, self._cars = self._cars, []
        if self._driving:
            for car in cars:
                # The Traffic Manager must let go first. It removes stuck cars by itself.
                with suppress(RuntimeError):
                    car.set_autopilot(False, self._connection.server.traffic_port)
        self._driving = False
        # A car that is gone already gives an error in the reply, which does no harm.
        self._connection.client.apply_batch_sync([carla.command.DestroyActor(c.id) for c in cars])
