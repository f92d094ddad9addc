"""The driving task on the highway or in CARLA, in several weathers."""

import platform
from collections.abc import Sequence
from typing import Any

from unswayed.envs.driving import CARLA, HIGHWAY, open_simulator
from unswayed.envs.driving.batch import DrivingBatch
from unswayed.envs.driving.simulator import CAMERA_YAWS, Simulator
from unswayed.envs.driving.teaching import SKY, HighwayBatch
from unswayed.envs.driving.weather import TRAINING_WEATHER, Climate
from unswayed.envs.family import Family, Seen
from unswayed.envs.own.sources import Sources
from unswayed.envs.parts import ONLY_CAMERA, STATE
from unswayed.envs.single import SingleEnv
from unswayed.errors import UnswayedError
from unswayed.settings.envs import DrivingSettings
from unswayed.settings.fields import FROM_STATE, Settings


class Driving(Family):
    name, scenery_kind = "driving", "weather"
    Options = DrivingSettings
    # A step's reward is a mean over its frames, so the repeat sets the scale of returns.
    protocol = ("action_repeat",)
    packages = ("mujoco", "mujoco-warp", "carla")
    aspect = len(CAMERA_YAWS)

    def __init__(self, settings: Settings, sources: Sources) -> None:
        super().__init__(settings, sources)
        self._simulators: dict[object, Simulator] = {}

    def open(self, scenery: str, count: int, device: str, training: bool) -> DrivingBatch:
        return self._open(scenery, count, device, training)

    def open_state(self, count: int, training: bool) -> DrivingBatch:
        self._need_state()
        return self._open(TRAINING_WEATHER, count, "cpu", training, [STATE])

    def open_for_student(
        self, scenery: str, count: int, device: str, state: bool, masks: bool
    ) -> DrivingBatch:
        if state:
            self._need_state()
        return self._open(
            scenery, count, device, True, [ONLY_CAMERA] + [SKY] * masks + [STATE] * state
        )

    def has_scripted_teacher(self) -> bool:
        return self.env == HIGHWAY

    def sceneries(self) -> list[str]:
        weather, tests = self.settings.weather or TRAINING_WEATHER, self.settings.test_weather
        if tests is None:
            tests = tuple(name for name in ("dusk", "storm") if name != weather)
        return list(map(self.find, [weather, *dict.fromkeys(tests)]))

    def find(self, scenery: str) -> str:
        return Climate.named(scenery).name

    def settled(self) -> dict[str, Any]:
        weather, *tests = self.sceneries()
        return {"weather": weather, "test_weather": tuple(tests)}

    def overlaps(self, scenery: str, seen: Seen) -> bool:
        return Climate.named(scenery).overlaps(Climate.named(seen.scenery))

    def eval_envs(self, device: str) -> int:
        # Drawing is nearly all of a step, and a batch draws every car until its last one stops.
        return 1 if device == "cpu" else super().eval_envs(device)

    def exclusive(self) -> str | None:
        server = self.settings.carla
        host = platform.node() if server.host in ("localhost", "127.0.0.1") else server.host
        return f"{host}:{server.port}" if self.env == CARLA else None

    def check(self) -> None:
        if self.env == CARLA and self.settings.num_envs > 1:
            raise UnswayedError("a CARLA server has one world, so num_envs must be 1")
        if self.settings.from_state or self.settings.teacher == FROM_STATE:
            self._need_state()

    def single(self, scenery: str, device: str) -> SingleEnv:
        batch = self.open(scenery, 1, device, training=True)
        env: Any = SingleEnv(batch, self.settings.frame_stack)
        env.simulator = batch.simulator
        return env

    def close(self) -> None:
        for simulator in self._simulators.values():
            simulator.close()

    def _open(
        self, scenery: str, count: int, device: str, training: bool, names: Sequence[str] = ()
    ) -> DrivingBatch:
        """Opens envs, which on the highway give the parts with these `names`, if there are any."""
        s = self.settings
        # Evaluations take turns in one simulator. CARLA's one world serves training too.
        # A teacher is scored in a student's envs, and must not displace those of training.
        key = CARLA if self.env == CARLA else object() if names else (count, device, training)
        if key not in self._simulators:
            self._simulators[key] = open_simulator(self.env, count, s.render_size, device, s.carla)
        simulator: Any = self._simulators[key]
        task = Climate.named(scenery), s.render_size, s.action_repeat, s.reward
        if self.env == HIGHWAY:
            return HighwayBatch(simulator, *task, names)
        batch = DrivingBatch(simulator, *task)
        batch.shared = True
        return batch

    def _need_state(self) -> None:
        if self.env == CARLA:
            raise UnswayedError(
                f"{CARLA} has no scripted teacher and does not give its state. Train a policy on "
                f"it with `unswayed train` and name that with --teacher, or distil on {HIGHWAY}."
            )
