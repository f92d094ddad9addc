"""A policy that goes on learning within each episode of an evaluation, with no reward."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from unswayed.engine.hardware import Plan
from unswayed.engine.stages import Moment, Transitions
from unswayed.nn.observations import Observation
from unswayed.policies.inference import Policy
from unswayed.training.networks import Networks
from unswayed.training.stepping import Step, stacked


class AdaptingPolicy(Policy):
    """Each episode gets a fresh copy of the agent, and a fresh optimiser."""

    adapts = True

    def __init__(self, networks: Networks, plan: Plan, deterministic: bool) -> None:
        # No copy lives long enough to repay compiling or capturing it.
        self._plan = replace(plan, compiled=False, graphs=False)
        self._networks, self._deterministic = networks, deterministic
        self._copies: dict[int, _Copy] = {}

    def reset(self) -> None:
        self._copies = {}

    def act(self, observation: Observation, envs: np.ndarray) -> np.ndarray:
        self._copies = {
            env: self._copies.get(env) or _Copy(self._networks, self._plan, self._deterministic)
            for env in envs.tolist()
        }
        return np.concatenate([c.act(observation, np.array([e])) for e, c in self._copies.items()])

    def observe(self, step: Step) -> None:
        for env, copy in self._copies.items():
            if not step.ended[env]:
                copy.learn({name: part[env : env + 1] for name, part in step.arrival.items()})


class _Copy(Policy):
    def __init__(self, original: Networks, plan: Plan, deterministic: bool) -> None:
        networks = deepcopy(original)
        if deterministic:
            networks.learner.adopt_average()
        super().__init__(networks.learner, plan, deterministic)
        self._frames = networks.method.parts.spec.frame_stack
        self._engine = original.engine(networks.method.adaptation(), plan)

    def act(self, observation: Observation, envs: np.ndarray) -> np.ndarray:
        self._now = {name: part[envs] for name, part in observation.items()}
        self._action = self._act(self._now)
        if not np.isfinite(self._action).all():
            self._engine.logs()  # Names the loss that diverged.
        return self._action

    def learn(self, arrival: Observation) -> None:
        after = stacked(self._now, arrival, self._frames, began=np.zeros(1, bool))

        def repeated(size: int | None, moments: list[Moment]) -> Transitions:
            rows = torch.zeros(size or 1, dtype=torch.int64)
            observations = {
                moment: {n: x[rows] for n, x in (self._now if moment == "now" else after).items()}
                for moment in moments
            }
            nothing = torch.zeros(len(rows))
            action = torch.from_numpy(self._action)[rows]
            return Transitions(observations, action, nothing, nothing, valid=nothing + 1)

        self._engine.update(repeated)
