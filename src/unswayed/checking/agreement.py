"""Compares a run's fast updates, once they are replayed, with plain float32 ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from unswayed.agent import Agent
from unswayed.checking.findings import Finding
from unswayed.checking.minibatches import MadeUp
from unswayed.engine.engine import Sampler
from unswayed.engine.hardware import Plan
from unswayed.policies.policy import Policy
from unswayed.training.networks import Networks
from unswayed.training.randomness import RandomStream

SETTLING, COMPARED = 32, 16
"""Updates in which the graphs are captured, and those that are then compared."""
TOLERANCES = {torch.float32: 0.05, torch.bfloat16: 0.5}
"""Of the relative error. Rounding alone stays well under these, and a lost gradient gives 1."""


def check_agreement(agent: Agent) -> Iterator[Finding]:
    try:
        name, gap = max(disagreement(agent).items(), key=lambda item: item[1])
    except torch.OutOfMemoryError:
        found = "not compared, as the GPU has no room for a fast and a plain update together"
        yield Finding("updates", "warning", found, "Check them with a lower --batch-size.")
        return
    found = f"{COMPARED} fast updates differ from plain ones by at most {gap:.1%}, in the {name}"
    if gap < TOLERANCES[agent.plan.dtype]:
        yield Finding("updates", "ok", found)
    else:
        fix = "That is more than rounding, so train with --engine.plain."
        yield Finding("updates", "problem", found, fix)


def disagreement(agent: Agent) -> dict[str, float]:
    """The largest error in each stage's gradient and in the weights' steps, over their size.

    Both sides are new networks that learn from made-up minibatches. Each update starts from the
    same weights, optimiser state and random draws, so that rounding does not add up.
    """
    fast, plain = _Side(agent, agent.plan), _Side(agent, Plan(agent.plan.device))
    errors: dict[str, list[float]] = defaultdict(list)
    sizes: dict[str, list[float]] = defaultdict(list)
    minibatches = MadeUp(agent.spec, agent.settings.batch_size, fast.networks.learner, agent.plan)
    for update in range(SETTLING + COMPARED):
        plain.networks.load_weights(fast.networks.weights())
        plain.engine.load_state_dict(fast.engine.state_dict())
        sample = minibatches.sampler()
        outcome, expected = fast.update(sample), plain.update(sample)
        for name in expected if update >= SETTLING else ():
            error = (outcome[name] - expected[name]).norm().nan_to_num(torch.inf)
            errors[name].append(error.item())
            sizes[name].append(expected[name].norm().item())
    return {name: max(errors[name]) / max(*sizes[name], 1e-12) for name in errors}


class _Side:
    def __init__(self, agent: Agent, plan: Plan) -> None:
        policy = Policy(agent.spec, agent.settings, plan)
        self.networks = Networks(policy, agent.settings, type(agent.networks.method))
        self.engine = self.networks.engine(self.networks.stages(), plan)

    def update(self, sample: Sampler) -> dict[str, Tensor]:
        """Each stage's gradient, and the steps of the trained weights and of their followers."""
        engine, weights = self.engine, list(self.networks.parameters())
        before = {weight: weight.detach().clone() for weight in weights}
        # A replay shows no gradients, but Adam's mean is a multiple of one if it starts at zero.
        means = {
            name: [adam.state[p].get("exp_avg") for p in engine.stages[name].parameters()]
            for name, adam in engine.optimisers.items()
        }
        means = {name: [m.zero_() for m in each if m is not None] for name, each in means.items()}
        with RandomStream(engine.plan.device, engine.updates).in_use():
            engine.update(sample)
        steps = {weight: weight.detach() - before[weight] for weight in weights}
        groups = {f"gradient of {name}": each for name, each in means.items()} | {
            "steps of the weights": [steps[w] for w in weights if w.requires_grad],
            "steps of their slow copies": [steps[w] for w in weights if not w.requires_grad],
        }
        return {name: _joined(tensors) for name, tensors in groups.items() if tensors}


def _joined(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
