"""Which pixels move the action: blurs each patch in turn, after Greydanus et al. (2018)."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from unswayed.learners.dagger import DAgger
from unswayed.learners.ppo import PPO
from unswayed.nn.observations import Observation
from unswayed.policies.forward import forward_pass
from unswayed.policies.policy import Policy

PATCHES = 144


def action_map(policy: Policy, state: Observation) -> np.ndarray:
    """Returns how far the action moves when each patch of the first camera is blurred.

    `state` is a batch of one. Actions are in [-1, 1], or are the chances of each discrete one.
    """
    learner, camera = policy.learner, next(iter(policy.spec.cameras))

    def decide(observation: Observation) -> Any:
        # The likeliest choice would seldom change.
        if isinstance(learner, PPO | DAgger) and policy.spec.discrete:
            return learner.policy(learner.latent(observation), observation)[0].exp()
        return learner.act(observation, deterministic=True)

    act = forward_pass(decide, policy.spec, policy.plan)
    sharp = state[camera][0].numpy().astype(np.float32)
    height, width = sharp.shape[1:]
    side = max(1.0, (height * width / PATCHES) ** 0.5)
    blurred = gaussian_filter(sharp, (0, 2 * side, 2 * side))
    columns, unmoved, moved = _bumps(width, side), act(state), []
    others = {name: part.repeat_interleave(len(columns), 0) for name, part in state.items()}
    for row in _bumps(height, side):
        masks = row[:, None] * columns[:, None, None, :]
        stacks = torch.from_numpy(sharp + masks * (blurred - sharp)).round().byte()
        moved.append(np.linalg.norm(act(others | {camera: stacks}) - unmoved, axis=1))
    return np.array(moved)


def _bumps(length: int, side: float) -> np.ndarray:
    """Returns a Gaussian of height 1 about the centre of each patch along one axis."""
    count = max(1, round(length / side))
    centres = (np.arange(count)[:, None] + 0.5) * length / count
    return np.exp(-(((np.arange(length) + 0.5 - centres) / side) ** 2), dtype=np.float32)
