"""Table 2 of the SPD paper: how far a latent moves when only the scenery changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
from scipy.spatial.distance import pdist

from unswayed.agent import Agent
from unswayed.envs.driving.simulator import SPOTS, Place, Simulator
from unswayed.envs.driving.weather import PERIODS, Climate


@dataclass(frozen=True)
class Distance:
    raw: float
    """The mean L2 distance between the latents of one state under two sceneries."""
    between_states: float
    """That between two states under one scenery. A collapsed encoder makes both small."""

    @classmethod
    def of(cls, latents: np.ndarray) -> "Distance":
        """`latents` is (states, sceneries, length)."""
        return cls(
            *(
                float(np.mean([pdist(x) for x in side]))
                for side in (latents, latents.swapaxes(0, 1))
            )
        )

    def over(self, unit: float) -> float | None:
        """None where the unit is zero, as it is for a collapsed encoder."""
        return self.raw / unit if unit else None


def draw_states(simulator: Simulator, place: Place, climate: Climate, sceneries: int) -> np.ndarray:
    """Frames, (states, sceneries, 3, height, width). A scenery is a weather and the cars' looks."""
    frames = []
    for spot in range(SPOTS):
        for scenery in range(sceneries):
            phases = np.random.default_rng(scenery).random(len(PERIODS))
            simulator.set_weather(0, climate.at(phases, seconds=0))
            simulator.pose(0, place, spot, looks=scenery)
            frames.append(simulator.draw()[0])
    return np.reshape(frames, (SPOTS, sceneries, *frames[0].shape))


def latent_distances(
    agents: Sequence[Agent], simulator: Simulator, climate: Climate, sceneries: int
) -> dict[Place, list[Distance]]:
    """Every agent encodes the same frames. A stack is one frame repeated, as the cars stand."""
    distances: dict[Place, list[Distance]] = {}
    for place in get_args(Place):
        states = draw_states(simulator, place, climate, sceneries)
        distances[place] = [
            Distance.of(
                np.stack(
                    [
                        agent.encode(np.tile(frames, (1, agent.spec.frame_stack, 1, 1)))
                        for frames in states
                    ]
                )
            )
            for agent in agents
        ]
    return distances
