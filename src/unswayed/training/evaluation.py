"""Scores a policy on episodes that are fixed in advance, many at a time."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from unswayed.nn.observations import Spec
from unswayed.policies.inference import Policy
from unswayed.policies.spaces import check_fit
from unswayed.runs.conditions import Condition, Conditions
from unswayed.seeding import derive_seed
from unswayed.training.interrupts import Waiting
from unswayed.training.randomness import RandomStream
from unswayed.training.stepping import Stepper

MOST_ENVS = 32
CLIP_STEPS = 500
MOST_CLIP_HEIGHT = 336


@dataclass(frozen=True)
class Evaluation:
    condition: str
    returns: list[float]
    clip: list[np.ndarray]
    """Frames of the first episodes, one episode after another."""
    fps: float
    adapted: bool = False
    """Whether the policy went on learning within each episode, so this is not zero-shot."""
    summaries: list[dict[str, Any]] = field(default_factory=list)
    """Of each episode. They are empty but in driving, and where evaluation `cut` the episode."""
    exposure: str = ""
    """How much of the condition training saw, where `Agent.evaluate` was asked."""

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))


class Evaluator:
    """Episode i has the same seed in every condition and at every time, and none is in training."""

    def __init__(
        self, conditions: Conditions, spec: Spec, policy: Policy, seed: int, device: torch.device
    ) -> None:
        self._conditions, self._spec, self._policy = conditions, spec, policy
        self._seed, self._device = seed, device
        self._steppers: dict[tuple[Condition, int], Stepper] = {}

    def prepare(self, condition: Condition, episodes: int) -> Stepper:
        most = 1 if self._conditions.one_at_a_time(str(self._device)) else MOST_ENVS
        rounds = -(-episodes // most)
        count = -(-episodes // rounds)
        if (condition, count) not in self._steppers:
            with Waiting():
                envs = self._conditions.for_evaluation(condition, count, str(self._device))
            check_fit(self._spec, envs, self._conditions.settings, condition.name)
            self._steppers[condition, count] = Stepper(envs, self._spec)
        return self._steppers[condition, count]

    def __call__(
        self,
        condition: Condition,
        episodes: int,
        each_step: Callable[[], None] = lambda: None,
        policy: Policy | None = None,
    ) -> Evaluation:
        stepper, policy = self.prepare(condition, episodes), policy or self._policy
        count = stepper.envs.num_envs
        returns: list[float] = []
        summaries: list[dict[str, Any]] = []
        clips: list[list[np.ndarray]] = [[] for _ in range(min(episodes, 4))]
        # Sampled actions and adaptation draw from a stream that training does not share.
        with RandomStream(self._device, derive_seed(self._seed, "evaluation draws")).in_use():
            for first in range(0, episodes, count):
                numbers = np.arange(first, first + count)
                stepper.reset([derive_seed(self._seed, "evaluation", int(n)) for n in numbers])
                wanted = numbers < episodes
                totals, told = self._play(
                    stepper, policy, wanted, clips[first : first + count], each_step
                )
                returns += totals[wanted].tolist()
                summaries += [told.get(env, {}) for env in np.flatnonzero(wanted).tolist()]
        frames = [frame for clip in clips for frame in clip][:CLIP_STEPS]
        fps = stepper.envs.metadata.get("render_fps") or 30
        return Evaluation(condition.name, returns, frames, fps, policy.adapts, summaries)

    def _play(
        self,
        stepper: Stepper,
        policy: Policy,
        running: np.ndarray,
        clips: list[list[np.ndarray]],
        each_step: Callable[[], None],
    ) -> tuple[np.ndarray, dict[int, dict[str, Any]]]:
        """The return and summary of one episode in each running env. The others step idly."""
        totals, summaries = np.zeros(len(running)), dict[int, dict[str, Any]]()
        actions = np.zeros((len(running), self._spec.action_size), np.float32)
        most = self._conditions.settings.eval_steps or stepper.envs.metadata.get("most_steps")
        policy.reset()
        for steps in itertools.count():
            if not running.any() or steps == most:
                break
            each_step()
            for env, clip in enumerate(clips):
                if running[env] and len(clip) < CLIP_STEPS:
                    clip.append(self._spec.picture(stepper.raw, env, MOST_CLIP_HEIGHT))
            actions[running] = policy.act(stepper.observation, np.flatnonzero(running))
            step = stepper.step(actions)
            policy.observe(step)
            totals += running * step.reward
            summaries |= {env: told for env, told in step.summaries.items() if running[env]}
            running = running & ~step.ended
        policy.reset()
        return totals, summaries | {env: {"cut": 1} for env in np.flatnonzero(running).tolist()}
