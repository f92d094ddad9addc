"""Runs a network on observations as they are stored, in bytes, and gives NumPy arrays."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from unswayed.engine.graphs import on_device
from unswayed.engine.hardware import Plan
from unswayed.engine.transfers import download
from unswayed.engine.views import scaled
from unswayed.nn.observations import Observation, Spec

Network = Callable[[Observation], Any]


def queued_forward_pass(
    network: Network,
    spec: Spec,
    plan: Plan,
    dtype: torch.dtype = torch.float32,
    fixed_batch: bool = False,
    repaint: Callable[[Observation], Observation] = dict,
) -> Callable[[Observation], Callable[[], Any]]:
    """Returns a function that starts the work, and itself returns one that waits for the result."""
    forward = on_device(
        lambda _, observation: network(scaled(repaint(observation), spec.cameras, dtype, plan)),
        replace(plan, dtype=dtype, graphs=plan.graphs and fixed_batch),
    )

    @torch.no_grad()
    def queue(observation: Observation) -> Callable[[], Any]:
        return download(forward(None, observation), plan.device)

    return queue


def forward_pass(
    network: Network, spec: Spec, plan: Plan, dtype: torch.dtype = torch.float32
) -> Network:
    """The same, for a caller that has nothing to do in the meantime."""
    queue = queued_forward_pass(network, spec, plan, dtype)
    return lambda observation: queue(observation)()
