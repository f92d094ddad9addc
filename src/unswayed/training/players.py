"""What chooses the actions in an evaluation."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from unswayed.engine.stages import Moment, Transitions
from unswayed.nn.observations import POLICY, Observation
from unswayed.policies.forward import forward_pass
from unswayed.policies.policy import Policy
from unswayed.training.networks import Networks
from unswayed.training.stepper import Step, Stepper, stacked
from unswayed.training.teachers import Teacher


class Player:
    """An evaluation calls `reset` as episodes begin, and then `act` and `observe` at each step."""

    adapts = False

    def __init__(self, policy: Policy, deterministic: bool) -> None:
        act = partial(policy.learner.act, deterministic=deterministic)
        self._act = forward_pass(act, policy.spec, policy.plan)

    def reset(self, stepper: Stepper) -> None:
        """Forgets the last episodes, and is given the envs of the next."""

    def act(self, observation: Observation, envs: np.ndarray) -> np.ndarray:
        """Returns the actions of these envs, out of all those in `observation`."""
        return self._act({name: part[envs] for name, part in observation.items()})

    def observe(self, step: Step) -> None:
        """Is given the step that its actions led to."""


class TeacherPlayer(Player):
    """A student's teacher or someone else's policy, which looks at the envs itself."""

    def __init__(self, teacher: Teacher) -> None:
        self._teacher = teacher

    def reset(self, stepper: Stepper) -> None:
        self._stepper, self._began = stepper, np.ones(stepper.envs.num_envs, bool)

    def act(self, observation: Observation, envs: np.ndarray) -> np.ndarray:
        return self._teacher.label(self._stepper, self._began)[envs]

    def observe(self, step: Step) -> None:
        self._began = step.began


class AdaptingPlayer(Player):
    """Goes on learning within each episode, with no reward, on a fresh copy of the agent."""

    adapts = True

    def __init__(self, networks: Networks, deterministic: bool) -> None:
        self._networks, self._deterministic = networks, deterministic
        self._copies: dict[int, _Copy] = {}

    def reset(self, stepper: Stepper) -> None:
        self._copies = {}

    def act(self, observation: Observation, envs: np.ndarray) -> np.ndarray:
        self._copies = {
            env: self._copies.get(env) or _Copy(self._networks, self._deterministic)
            for env in envs.tolist()
        }
        return np.concatenate([c.act(observation, np.array([e])) for e, c in self._copies.items()])

    def observe(self, step: Step) -> None:
        for env, copy in self._copies.items():
            if not step.ended[env]:
                copy.learn({name: part[env : env + 1] for name, part in step.arrival.items()})


class _Copy(Player):
    def __init__(self, original: Networks, deterministic: bool) -> None:
        networks = deepcopy(original)
        if deterministic:
            networks.learner.adopt_average()
        # No copy lives long enough to repay compiling or capturing it.
        plan = replace(original.plan, compiled=False, graphs=False)
        self._spec = original.spec.of_group(POLICY)
        act = partial(networks.learner.act, deterministic=deterministic)
        self._act = forward_pass(act, self._spec, plan)
        self._engine = original.engine(networks.method.adaptation(), plan, adapting=True)

    def act(self, observation: Observation, envs: np.ndarray) -> np.ndarray:
        self._now = {name: part[envs] for name, part in observation.items()}
        self._action = self._act(self._now)
        if not np.isfinite(self._action).all():
            self._engine.logs()  # Names the loss that diverged.
        return self._action

    def learn(self, arrival: Observation) -> None:
        after = stacked(self._now, arrival, self._spec, began=np.zeros(1, bool))

        def repeated(size: int | None, moments: list[Moment], _cameras: bool) -> Transitions:
            rows = torch.zeros(size or 1, dtype=torch.int64)
            observations = {
                moment: {n: x[rows] for n, x in (self._now if moment == "now" else after).items()}
                for moment in moments
            }
            nothing = torch.zeros(len(rows))
            action = torch.from_numpy(self._action)[rows]
            return Transitions(observations, action, nothing, nothing, valid=nothing + 1)

        self._engine.update(repeated)
