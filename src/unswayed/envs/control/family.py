"""`demo/chase` and DeepMind Control, in front of backgrounds."""

from dataclasses import replace
from typing import Any

from unswayed.envs.control.batch import ControlBatch, StateBatch, find_task
from unswayed.envs.family import BackgroundFamily, Seen
from unswayed.envs.single import SingleEnv
from unswayed.settings.envs import ControlSettings


class Control(BackgroundFamily):
    name = "control"
    Options = ControlSettings
    packages = ("mujoco", "mujoco-warp", "dm-control")

    def open(self, scenery: str, count: int, device: str, training: bool) -> ControlBatch:
        return self._open(scenery, count, device, training)

    def open_state(self, count: int, training: bool) -> StateBatch:
        s = self.settings
        return StateBatch(self.env, count, s.action_repeat, s.visible_state)

    def open_for_student(
        self, scenery: str, count: int, device: str, state: bool, masks: bool
    ) -> ControlBatch:
        parts = {"state": state, "masks": masks, "visible_state": self.settings.visible_state}
        return self._open(scenery, count, device, True, for_student=True, **parts)

    def best_return(self) -> float | None:
        return find_task(self.env).best_return

    def overlaps(self, scenery: str, seen: Seen) -> bool:
        test = self.background(scenery)
        asks_floor = "floor" in test.changes and test.source != "none"
        if asks_floor and not find_task(self.env).keeps_floor:  # Any background replaces it.
            seen = replace(seen, scenery=str(self.background(seen.scenery).adding(["floor"])))
        return super().overlaps(scenery, seen)

    def single(self, scenery: str, device: str) -> SingleEnv:
        batch = self.open(scenery, 1, device, training=True)
        env: Any = SingleEnv(batch, self.settings.frame_stack)
        env.physics = batch.instances[0].env.physics
        return env

    def _open(
        self, scenery: str, count: int, device: str, training: bool, **parts: bool
    ) -> ControlBatch:
        s, background = self.settings, self.background(scenery)
        chances = self.chances(training)
        return ControlBatch(
            self.env, background, count, s.render_size, s.action_repeat, device, chances, **parts
        )
