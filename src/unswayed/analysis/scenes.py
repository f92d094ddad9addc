"""The same states under each of a run's conditions, for several agents to look at."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unswayed.agent import Agent
from unswayed.policies.inference import Policy
from unswayed.seeding import derive_seed
from unswayed.training.stepper import Stepper

EPISODES, STEPS = 8, (3, 8, 16, 28)
"""The states are those of each episode after so many steps."""


@dataclass(frozen=True)
class Scene:
    """States in one condition."""

    inputs: dict[str, np.ndarray]
    """As the env gave them. A camera is (states, frames, ...)."""
    pictures: list[np.ndarray]
    """Of each state's newest frame."""
    actions: np.ndarray
    rewards: np.ndarray


def play(agent: Agent, condition: Any, frames: int, actions: np.ndarray | None = None) -> Scene:
    """Plays fixed episodes with these actions, or else the agent's. A state has `frames` frames."""
    spec, policy = agent.spec, Policy(agent.networks.learner, agent.plan, deterministic=True)
    stepper = Stepper(agent.conditions.for_evaluation(condition, EPISODES, "cpu"), spec)
    everyone = np.arange(stepper.envs.num_envs)
    stepper.reset([derive_seed(0, "report", int(env)) for env in everyone])
    first = spec.parts(stepper.raw)
    stacks = {name: first[name][:, None].repeat(frames, 1) for name in spec.cameras}
    states, pictures, taken, rewards = [], [], [], []
    for time in range(max(STEPS)):
        taken.append(
            policy.act(stepper.observation, everyone) if actions is None else actions[time]
        )
        step = stepper.step(taken[-1])
        rewards.append(step.reward)
        parts = spec.parts(stepper.raw)
        for name, stack in stacks.items():
            stack[:, :-1], stack[:, -1] = stack[:, 1:], parts[name]
            stack[step.began] = stack[step.began, -1:]
        if time + 1 in STEPS:
            states.append({name: part[:EPISODES].copy() for name, part in (parts | stacks).items()})
            pictures += [spec.picture(stepper.raw, env) for env in everyone[:EPISODES]]
    inputs = {name: np.concatenate([state[name] for state in states]) for name in first}
    return Scene(inputs, pictures, np.array(taken), np.array(rewards))
