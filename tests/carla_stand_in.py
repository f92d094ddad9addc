"""A stand-in for a CARLA server, and for those classes of the client that need one.

`Server` is what a test steers and inspects. The classes in `STAND_INS` have the client's names,
and a test holds them to its type stubs. Maps, transforms, controls, commands, settings and
weathers are the real client's.
"""

import os
import random
import time
from fnmatch import fnmatch
from functools import cache, wraps
from itertools import count
from math import cos, dist, radians, sin
from pathlib import Path
from threading import Timer

import carla
import numpy as np
from opendrive import small_town

from unswayed.envs.driving.carla import front

MODELS = {
    "vehicle.audi.a2": ("4", "car"),
    "vehicle.mini.cooper_s": ("4", "car"),
    "vehicle.tesla.model3": ("4", "car"),
    "vehicle.tesla.cybertruck": ("4", "truck"),
    "vehicle.yamaha.yzf": ("2", "motorcycle"),
}
COLOURS = ["200,0,0", "0,200,0", "0,0,200"]
RED, GREEN, BLUE = 10, 20, 30


@cache
def road_network(name, opendrive=None):
    return carla.Map(f"Carla/Maps/{name}", opendrive or small_town())


def read_paint(picture):
    """Each camera's frame, yaw and rain, from a joined picture."""
    views = np.split(picture.astype(int), 5, axis=-1)
    assert all(view[:, -1, -1].tolist() == [RED, GREEN, BLUE] for view in views)
    red = [view[0, 0, :4].tolist() for view in views]
    return [(256 * high + low, yaw - 128, rain) for high, low, yaw, rain in red]


class Server:
    def __init__(self, town="Town10HD_Opt", opendrive=None):
        self.town, self.opendrive = town, opendrive
        self.settings = carla.WorldSettings(max_culling_distance=70.0)
        self.weather = carla.WeatherParameters.WetSunset
        self.actors, self.ids, self.frame, self.loads = {}, count(1), 0, 0
        self.traffic_managers, self.busy_ports, self.clients = {}, set(), []
        self.alive, self.dies_at, self.waited = True, None, 0.0
        self.refuses = lambda blueprint: False
        self.delays = lambda sensor, frame: [0]
        """When to deliver a datum: 0 is at once, an int in that many ticks, a float in seconds."""
        self.hits = {}
        """Collision impulses by frame."""
        self.on_change = lambda: None
        self._post = []

    def install(self, monkeypatch):
        """The worker's object stays in this process, where the test can see the server."""
        monkeypatch.setattr(carla, "Client", self.client)
        monkeypatch.setattr(front, "Worker", InProcess)
        return self

    def client(self, *arguments):
        client = Client.__new__(Client)
        client._server = self
        client.__init__(*arguments)
        self.clients.append(client)
        return client

    def restart(self):
        self.__init__(opendrive=self.opendrive)

    def add_foreign_car(self, x=-300.0, y=0.0):
        where = carla.Transform(carla.Location(x, y, 0.0))
        return self.add(Vehicle, ActorBlueprint("vehicle.audi.a2"), where)

    def add(self, kind, blueprint, where, parent=None):
        actor = kind(self, next(self.ids), blueprint, where, parent)
        self.actors[actor.id] = actor
        return actor

    def of_type(self, pattern):
        return [actor for actor in self.actors.values() if fnmatch(actor.type_id, pattern)]

    @property
    def our_car(self):
        return self.of_type("sensor.other.collision")[0].parent

    @property
    def other_cars(self):
        ours = self.our_car
        return [car for car in self.of_type("vehicle.*") if car is not ours]

    def borrowed(self):
        """All that a client should put back."""
        managers = [port for port, manager in self.traffic_managers.items() if manager._synchronous]
        return str(self.settings), str(self.weather), set(self.actors), managers

    def answer(self, seconds):
        if not self.alive:
            self.waited += seconds
            raise RuntimeError(
                f"time-out of {1000 * seconds:.0f}ms while waiting for the simulator"
            )

    def advance(self):
        self.frame += 1
        if self.frame == self.dies_at:
            self.alive = False
            return
        for actor in self.actors.values():
            if isinstance(actor, Vehicle):
                actor._move(self.settings.fixed_delta_seconds)
            elif actor._callback:
                for datum in actor._sense():
                    self._send(actor, datum)
        due = [letter for letter in self._post if letter[0] <= self.frame]
        self._post = [letter for letter in self._post if letter[0] > self.frame]
        random.Random(self.frame).shuffle(due)
        for _, callback, datum in due:
            callback(datum)
        self.on_change()

    def _send(self, sensor, datum):
        for delay in self.delays(sensor, self.frame):
            if isinstance(delay, float):
                Timer(delay, sensor._callback, [datum]).start()
            else:
                self._post.append((self.frame + delay, sensor._callback, datum))


class InProcess:
    def __init__(self, make):
        self.served = make()

    def call(self, method, *arguments, seconds):
        return getattr(self.served, method)(*arguments)

    def close(self, seconds):
        self.served.close()


def session_on_own_server(report, fault):
    """For a real worker. It writes its server's state to `report`, and can fail at frame 30."""
    server = Server("Town04")
    carla.Client, untouched = server.client, server.borrowed()

    def on_change():
        state = "tidy" if server.borrowed() == untouched else "borrowed"
        Path(report).write_text(f"{state} {os.getpid()}")
        print("The real client logs to standard output.", flush=True)
        if server.frame == 30 and fault == "crash":
            os._exit(134)
        if server.frame == 30 and fault == "hang":
            time.sleep(60)

    server.on_change = on_change
    return front.make_session()


def strict(method):
    """The real client's bindings take Python's own numbers only."""

    @wraps(method)
    def checked(self, *arguments):
        if any(isinstance(argument, np.generic) for argument in arguments):
            raise TypeError(f"{method.__name__} was given a NumPy scalar")
        return method(self, *arguments)

    return checked


def remote(method):
    @wraps(method)
    def call(self, *arguments):
        self._server.answer(self._server.clients[-1]._timeout)
        return strict(method)(self, *arguments)

    return call


class Client:
    @strict
    def __init__(self, host, port, worker_threads):
        self._address, self._timeout = (host, port), 5.0

    @strict
    def set_timeout(self, second):
        self._timeout = second

    @remote
    def get_server_version(self):
        return "0.9.16"

    @remote
    def get_world(self):
        return World(self._server)

    @remote
    def load_world(self, map_name):
        server = self._server
        server.town, server.loads, server.actors = map_name, server.loads + 1, {}
        server.settings, server.weather = carla.WorldSettings(), carla.WeatherParameters.Default
        return World(server)

    @remote
    def get_trafficmanager(self, client_connection):
        if client_connection in self._server.busy_ports:
            raise RuntimeError("the system failed to create because of bind error")
        return self._server.traffic_managers.setdefault(client_connection, TrafficManager())

    @remote
    def apply_batch_sync(self, commands):
        return [self._apply(command) for command in commands]

    def _apply(self, command):
        if (actor := self._server.actors.get(command.actor_id)) is None:
            return Response("actor not found")
        match command:
            case carla.command.DestroyActor():
                actor.destroy()
            case carla.command.ApplyTransform():
                actor._place(command.transform)
            case carla.command.ApplyTargetVelocity():
                actor._speed = command.velocity.length()
            case carla.command.ApplyVehicleControl():
                control = command.control
                actor._control = (control.steer, control.throttle, control.brake)
            case _:
                assert isinstance(command, carla.command.ApplyTargetAngularVelocity)
        return Response("")


class Response:
    def __init__(self, error):
        self.error = error

    def has_error(self):
        return bool(self.error)


class TrafficManager:
    _synchronous, _seed = False, None

    @strict
    def set_synchronous_mode(self, mode_switch):
        self._synchronous = mode_switch

    @strict
    def set_random_device_seed(self, value):
        self._seed = value


class World:
    def __init__(self, server):
        self._server, self._seen = server, {}

    @remote
    def get_map(self):
        return road_network(self._server.town, self._server.opendrive)

    @remote
    def get_settings(self):
        return self._server.settings

    @remote
    def apply_settings(self, world_settings):
        self._server.settings = world_settings
        self._server.on_change()

    @remote
    def get_weather(self):
        return self._server.weather

    @remote
    def set_weather(self, weather):
        self._server.weather = weather

    @remote
    def get_blueprint_library(self):
        return BlueprintLibrary()

    @remote
    def spawn_actor(self, blueprint, transform, attach_to=None):
        server, at = self._server, transform.location
        if server.refuses(blueprint):
            raise RuntimeError("Spawn failed because of invalid actor description")
        if attach_to is not None:
            return server.add(Sensor, blueprint, transform, attach_to)
        cars = [actor for actor in server.actors.values() if isinstance(actor, Vehicle)]
        if any(dist(car._position, (at.x, at.y, at.z)) < 3 for car in cars):
            raise RuntimeError("Spawn failed because of collision at spawn position")
        return server.add(Vehicle, blueprint, transform)

    @strict
    def tick(self, seconds):
        self._server.answer(seconds)
        assert self._server.settings.synchronous_mode
        self._server.advance()
        self._server.answer(seconds)
        self._seen = dict(self._server.actors)
        return self._server.frame

    def get_snapshot(self):
        return WorldSnapshot(self._server.frame, self._seen)

    def get_actors(self):
        return list(self._seen.values())


class WorldSnapshot:
    def __init__(self, frame, actors):
        self.frame, self._actors = frame, actors

    @strict
    def find(self, actor_id):
        return ActorSnapshot(self._actors[actor_id]) if actor_id in self._actors else None


class ActorSnapshot:
    def __init__(self, car):
        self._position, self._yaw = car._position, car._yaw
        self._speed, self._falling = car._speed, car._falling

    def get_transform(self):
        return carla.Transform(carla.Location(*self._position), carla.Rotation(yaw=self._yaw))

    def get_velocity(self):
        speed, yaw = self._speed, radians(self._yaw)
        return carla.Vector3D(speed * cos(yaw), speed * sin(yaw), -float(self._falling > 0))


class BlueprintLibrary:
    def find(self, id):
        assert id in [*MODELS, "sensor.camera.rgb", "sensor.other.collision"]
        return ActorBlueprint(id)

    def filter(self, wildcard_pattern):
        """In no particular order, as in the real library."""
        names = [name for name in MODELS if fnmatch(name, wildcard_pattern)]
        return [ActorBlueprint(name) for name in random.Random().sample(names, len(names))]


class ActorBlueprint:
    def __init__(self, id):
        self.id, self._values = id, {"role_name": "autopilot"}
        if id in MODELS:
            self._values |= dict(zip(("number_of_wheels", "base_type"), MODELS[id], strict=True))
            self._values |= {} if "cybertruck" in id else {"color": COLOURS[0]}
        elif "camera" in id:
            self._values |= {"image_size_x": "800", "image_size_y": "600", "fov": "90"}

    def has_attribute(self, id):
        return id in self._values

    def get_attribute(self, id):
        return ActorAttribute(self._values[id], COLOURS if id == "color" else [])

    @strict
    def set_attribute(self, id, value):
        assert id in self._values
        assert isinstance(value, str)
        self._values[id] = value


class ActorAttribute:
    def __init__(self, value, recommended_values):
        self._value, self.recommended_values = value, recommended_values

    def as_int(self):
        return int(self._value)

    def as_str(self):
        return self._value


class Actor:
    def __init__(self, server, id, blueprint, where, parent):
        self.id, self.type_id, self.attributes = id, blueprint.id, dict(blueprint._values)
        self._server, self.parent = server, parent
        self._place(where)

    @remote
    def destroy(self):
        return self._server.actors.pop(self.id, None) is not None

    def _place(self, where):
        at = where.location
        self._position, self._yaw, self._falling = (at.x, at.y, at.z), where.rotation.yaw, 8


class Vehicle(Actor):
    _speed, _control, _autopilot = 0.0, (0.0, 0.0, 0.0), None

    @strict
    def set_autopilot(self, enabled, port):
        if self.id not in self._server.actors:
            raise RuntimeError("trying to operate on a destroyed actor")
        self._autopilot = self._server.traffic_managers[port] if enabled else None

    def _move(self, seconds):
        self._falling -= 1
        driven = self._autopilot and self._autopilot._synchronous
        steer, throttle, brake = (0, 0.3, 0) if driven else self._control
        if self._speed or throttle:
            push = 5 * throttle - 8 * brake - 0.2 * self._speed
            self._speed = max(self._speed + push * seconds, 0)
            (x, y, z), step = self._position, self._speed * seconds
            self._yaw += 20 * steer * step
            yaw = radians(self._yaw)
            self._position = (x + step * cos(yaw), y + step * sin(yaw), z)


class Sensor(Actor):
    _callback = None

    @remote
    def listen(self, callback):
        self._callback = callback

    def _sense(self):
        server = self._server
        if self.type_id == "sensor.other.collision":
            return [CollisionEvent(server.frame, hit) for hit in server.hits.get(server.frame, [])]
        pixels = int(self.attributes["image_size_x"]) * int(self.attributes["image_size_y"])
        bgra = bytearray([BLUE, GREEN, RED, 255]) * pixels
        rain = max(round(server.weather.precipitation), 0)
        bgra[2:16:4] = [*divmod(server.frame, 256), round(self._yaw) + 128, rain]
        return [Image(server.frame, memoryview(bgra))]


class Image:
    def __init__(self, frame, raw_data):
        self.frame, self.raw_data = frame, raw_data


class CollisionEvent:
    def __init__(self, frame, impulse):
        self.frame, self.normal_impulse = frame, carla.Vector3D(*impulse)


STAND_INS = [
    *(Client, Response, TrafficManager, World, WorldSnapshot, ActorSnapshot, BlueprintLibrary),
    *(ActorBlueprint, ActorAttribute, Vehicle, Sensor, Image, CollisionEvent),
]
