"""Scores a policy on episodes that are fixed in advance, many at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unswayed.envs.backgrounds import Background
from unswayed.nn.observations import Spec
from unswayed.runs.conditions import Conditions
from unswayed.runs.policy import Policy
from unswayed.runs.stepping import Stepper
from unswayed.seeding import derive_seed

MOST_ENVS = 32
CLIP_STEPS = 500


@dataclass(frozen=True)
class Evaluation:
    condition: str
    returns: list[float]
    clip: list[np.ndarray]
    """Frames of the first episodes, one episode after another."""
    fps: float

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))


class Evaluator:
    """Episode i has the same seed in every condition and at every time, and none is in training."""

    def __init__(
        self, conditions: Conditions, spec: Spec, policy: Policy, seed: int, device: str
    ) -> None:
        self._conditions, self._spec, self._policy = conditions, spec, policy
        self._seed, self._device = seed, device
        self._steppers: dict[tuple[Background, int], Stepper] = {}

    def prepare(self, background: Background, episodes: int) -> Stepper:
        rounds = -(-episodes // MOST_ENVS)
        count = -(-episodes // rounds)
        if (background, count) not in self._steppers:
            envs = self._conditions.for_evaluation(background, count, self._device)
            self._steppers[background, count] = Stepper(envs, self._spec)
        return self._steppers[background, count]

    def __call__(
        self, background: Background, episodes: int, each_step: Callable[[], None] = lambda: None
    ) -> Evaluation:
        stepper = self.prepare(background, episodes)
        count = stepper.envs.num_envs
        returns: list[float] = []
        clips: list[list[np.ndarray]] = [[] for _ in range(min(count, episodes, 4))]
        for first in range(0, episodes, count):
            numbers = np.arange(first, first + count)
            stepper.reset([derive_seed(self._seed, "evaluation", int(n)) for n in numbers])
            self._policy.reset()
            totals, running = np.zeros(count), numbers < episodes
            while running.any():
                each_step()
                for env, clip in enumerate(clips if first == 0 else ()):
                    if running[env] and len(clip) < CLIP_STEPS:
                        clip.append(self._spec.picture(stepper.raw, env))
                step = stepper.step(self._policy.act(stepper.observation))
                self._policy.observe(step)
                totals += running * step.reward
                running &= ~step.ended
            returns += totals[numbers < episodes].tolist()
        frames = [frame for clip in clips for frame in clip][:CLIP_STEPS]
        fps = stepper.envs.metadata.get("render_fps") or 30
        return Evaluation(background.name, returns, frames, fps)
