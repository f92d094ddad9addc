"""Sensor data, filed by tick. The client's threads deliver it late, twice or out of order."""

from math import hypot
from threading import Condition, Lock

import numpy as np

from unswayed.envs.driving.carla.client import carla
from unswayed.envs.driving.simulator import CAMERA_YAWS


class Pictures:
    """Keeps each camera's newest picture."""

    def __init__(self, size: int) -> None:
        self._size, self._arrival = size, Condition()
        self._frames = [-1] * len(CAMERA_YAWS)
        self._bytes = [b""] * len(CAMERA_YAWS)

    def receive(self, camera: int, image: carla.Image) -> None:
        with self._arrival:
            if image.frame > self._frames[camera]:
                self._frames[camera], self._bytes[camera] = image.frame, bytes(image.raw_data)
                self._arrival.notify_all()

    def wait_for_any(self, frame: int, seconds: float) -> None:
        with self._arrival:
            self._arrival.wait_for(lambda: max(self._frames) >= frame, seconds)

    def joined(self, frame: int, seconds: float) -> np.ndarray | None:
        """Returns all cameras' RGB pictures of `frame` side by side, or None on a time-out."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: set(self._frames) == {frame}, seconds):
                return None
            shape = (self._size, self._size, 4)
            bgra = np.hstack([np.frombuffer(raw, np.uint8).reshape(shape) for raw in self._bytes])
        return np.ascontiguousarray(bgra[..., 2::-1].transpose(2, 0, 1))


class Collisions:
    """Collects one episode's collisions, and counts each once."""

    def __init__(self) -> None:
        self._lock = Lock()
        self.forget_through(-1)

    def forget_through(self, frame: int) -> None:
        with self._lock:
            self._forgotten = frame
            self._seen: set[tuple[int, float]] = set()
            self._uncounted: set[tuple[int, float]] = set()

    def receive(self, event: carla.CollisionEvent) -> None:
        impulse = event.normal_impulse
        hit = (event.frame, hypot(impulse.x, impulse.y, impulse.z))
        with self._lock:
            if event.frame > self._forgotten and hit not in self._seen:
                self._seen.add(hit)
                self._uncounted.add(hit)

    def take(self) -> float:
        """Returns the total impulse that has arrived since the last call."""
        with self._lock:
            hits, self._uncounted = self._uncounted, set()
        return float(sum(impulse for _, impulse in hits))
