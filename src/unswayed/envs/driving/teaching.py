"""The driving task on the highway, which alone has a scripted teacher, a state and masks."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from unswayed.envs.driving.batch import DrivingBatch
from unswayed.envs.driving.weather import Climate
from unswayed.envs.parts import MASK_ENDING, ONLY_CAMERA, STATE, mask_space

if TYPE_CHECKING:
    from unswayed.envs.driving.highway import Highway

SKY = ONLY_CAMERA + MASK_ENDING


class HighwayBatch(DrivingBatch):
    """With `names`, an observation is a dict of those parts: frames, their sky and the state."""

    simulator: "Highway"

    def __init__(
        self,
        highway: "Highway",
        climate: Climate,
        size: int,
        action_repeat: int | None,
        reward: str,
        names: Collection[str] = (),
    ) -> None:
        self._names = names
        super().__init__(highway, climate, size, action_repeat, reward)

    def scripted_actions(self) -> np.ndarray:
        return np.array([self.simulator.follow_lane(world) for world in range(self.num_envs)])

    def _space(self, frames: spaces.Box) -> spaces.Space[Any]:
        parts = {
            ONLY_CAMERA: frames,
            SKY: mask_space(frames.shape[1:]),
            STATE: spaces.Box(-np.inf, np.inf, self.simulator.situations().shape[1:], np.float32),
        }
        return spaces.Dict({name: parts[name] for name in self._names}) if self._names else frames

    def _observe(self, changed: Sequence[int]) -> Any:
        if not self._names:
            return super()._observe(changed)
        parts = {}
        if ONLY_CAMERA in self._names:
            parts[ONLY_CAMERA], parts[SKY] = self.simulator.redraw(changed)
        if STATE in self._names:
            parts[STATE] = self.simulator.situations()
        return {name: parts[name] for name in self._names}
