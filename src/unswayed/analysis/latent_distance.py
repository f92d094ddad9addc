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
        """Measures latents of shape (states, sceneries, length)."""
        return cls(
            *(
                float(np.mean([pdist(x) for x in side]))
                for side in (latents, latents.swapaxes(0, 1))
            )
        )

    def over(self, unit: float) -> float | None:
        """Returns the raw distance over `unit`, or None if that is zero, as after a collapse."""
        return self.raw / unit if unit else None


def draw_states(simulator: Simulator, place: Place, climate: Climate, sceneries: int) -> np.ndarray:
    """Returns frames, (states, sceneries, 3, height, width), in varied weather and cars' looks."""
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
    """Returns each agent's distance at each place. The cars stand, so a stack repeats one frame."""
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
