"""`demo/chase` and DeepMind Control, in front of backgrounds."""

from typing import Any

from unswayed.envs.control.batch import ControlBatch
from unswayed.envs.family import BackgroundFamily
from unswayed.envs.single import SingleEnv


class Control(BackgroundFamily):
    name = "control"
    packages = ("mujoco", "mujoco-warp", "dm-control")

    def open(self, scenery: str, count: int, device: str, training: bool) -> ControlBatch:
        s, background = self.settings, self.background(scenery)
        return ControlBatch(self.env, background, count, s.render_size, s.action_repeat, device)

    def single(self, scenery: str, device: str) -> SingleEnv:
        batch = self.open(scenery, 1, device, training=True)
        env: Any = SingleEnv(batch, self.settings.frame_stack)
        env.physics = batch.instances[0].env.physics
        return env
