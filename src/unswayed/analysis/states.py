"""Plays a few fixed episodes, and keeps some of their states for several agents to look at."""

from dataclasses import dataclass

import numpy as np
import torch

from unswayed.agent import Agent
from unswayed.envs.conditions import Condition
from unswayed.seeding import derive_seed
from unswayed.training.evaluation import open_stepper
from unswayed.training.players import Player

EPISODES, STEPS = 8, (3, 8, 16, 28)
"""The states are those of each episode after so many steps."""


@dataclass(frozen=True)
class States:
    """States in one condition, with the actions and rewards of every step that led to them."""

    inputs: dict[str, torch.Tensor]
    """As the env gave them. A camera is (states, frames, ...)."""
    picture: np.ndarray
    """The first state's newest frame."""
    actions: np.ndarray
    rewards: np.ndarray


def play(
    agent: Agent, condition: Condition, frames: int, actions: np.ndarray | None = None
) -> States:
    """Returns states of `frames` frames. It repeats `actions`, or else lets the agent choose.

    With fewer envs than episodes, the episodes are played in turn.
    """
    spec, player = agent.policy.spec, Player(agent.policy, deterministic=True)
    most = min(EPISODES, agent.conditions.eval_envs(condition, "cpu"))
    stepper = open_stepper(agent.conditions, condition, most, "cpu", spec)
    everyone = np.arange(stepper.envs.num_envs)
    kept: dict[int, list[dict[str, torch.Tensor]]] = {time: [] for time in STEPS}
    taken: list[np.ndarray] = []
    pictures, rewards = [], []
    for first in range(0, EPISODES, len(everyone)):
        stepper.reset([derive_seed(0, "report", first + int(env)) for env in everyone])
        parts = spec.split(stepper.raw)
        stacks = {name: torch.stack([parts[name]] * frames, 1) for name in spec.cameras}
        for time in range(1, max(STEPS) + 1):
            if actions is None:
                taken.append(player.act(stepper.observation, everyone))
            else:
                taken.append(actions[len(taken)])
            step = stepper.step(taken[-1])
            rewards.append(step.reward)
            parts, began = spec.split(stepper.raw), torch.from_numpy(step.began)
            for name, stack in stacks.items():
                stacks[name] = torch.cat([stack[:, 1:], parts[name][:, None]], 1)
                stacks[name][began] = parts[name][began, None]
            if time in kept:
                kept[time].append({n: x[: EPISODES - first] for n, x in (parts | stacks).items()})
                pictures.append(spec.picture(stepper.raw, 0))
    states = [state for time in STEPS for state in kept[time]]
    inputs = {name: torch.cat([state[name] for state in states]).cpu() for name in parts}
    return States(inputs, pictures[0], np.array(taken), np.array(rewards))
