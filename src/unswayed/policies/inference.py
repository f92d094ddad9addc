"""Acting: from stacks of bytes to actions in [-1, 1]."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from unswayed.engine.graphs import on_device
from unswayed.engine.hardware import Plan
from unswayed.engine.transfers import download
from unswayed.engine.views import scaled
from unswayed.learners.base import Learner
from unswayed.nn.observations import Observation
from unswayed.training.stepping import Step


def queued_on_bytes(
    network: Callable[[Observation], Any],
    plan: Plan,
    dtype: torch.dtype = torch.float32,
    fixed_batch: bool = False,
) -> Callable[[Observation], Callable[[], Any]]:
    """A function that queues `network` on stacks of bytes, and returns one that waits for it."""
    forward = on_device(
        lambda _, observation: network(scaled(observation, dtype, plan)),
        replace(plan, dtype=dtype, graphs=plan.graphs and fixed_batch),
    )

    @torch.no_grad()
    def queue(observation: Observation) -> Callable[[], Any]:
        return download(forward(None, observation), plan.device)

    return queue


def on_bytes(
    network: Callable[[Observation], Any], plan: Plan, dtype: torch.dtype = torch.float32
) -> Callable[[Observation], Any]:
    """`network` as a function from stacks of bytes to NumPy arrays."""
    queue = queued_on_bytes(network, plan, dtype)
    return lambda observation: queue(observation)()


class Policy:
    """Evaluation calls `reset` as episodes begin, then `act` and `observe` at each step."""

    adapts = False

    def __init__(self, learner: Learner, plan: Plan, deterministic: bool) -> None:
        self._act = on_bytes(partial(learner.act, deterministic=deterministic), plan)

    def reset(self) -> None:
        """Forgets whatever was learnt within the last episodes."""

    def act(self, observation: Observation, envs: np.ndarray) -> np.ndarray:
        """The actions of these envs, out of all those in `observation`."""
        return self._act({name: part[envs] for name, part in observation.items()})

    def observe(self, step: Step) -> None:
        """Sees where its actions led."""
