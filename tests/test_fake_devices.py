"""Runs the CUDA path's Python without a GPU, and looks for what a CUDA graph could not hold.

Fake CUDA tensors show every copy from the host, but have no backward pass. Meta tensors have one,
but hide those copies. So each configuration runs on both.
"""

from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
import torch
from probes import (
    VARIANTS,
    Beacon,
    Simulated,
    TwoButtons,
    WithJoints,
    follow_the_side,
    ready_to_update,
    tiny_agent,
)
from saved.arm import Arm
from test_augmentations import KINDS
from test_own_code import SLOW, WIDE, objective
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from unswayed.engine.engine import Engine
from unswayed.engine.hardware import Plan
from unswayed.engine.optimiser import Optimiser
from unswayed.engine.stages import Loss
from unswayed.engine.views import scaled
from unswayed.learners.critique import criticised
from unswayed.policies.policy import Policy, Weights
from unswayed.training.networks import Networks

CUDA, META = torch.device("cuda:0"), torch.device("meta")
RECORDINGS, UNCLONED = Path(__file__).parent / "saved/recordings", {"clone_updates": 0}
CONFIGURATIONS = {
    **{name: (Beacon, variant) for name, variant in VARIANTS.items()},
    **{kind: (Beacon, {"method": "rad", "augmentation": kind}) for kind in KINDS},
    "readings": (WithJoints, {"encoder": {"centre_radius": 2}, "spd": {"horizon": 2}}),
    "impala": (TwoButtons, {"method": "drac", "encoder": {"kind": "impala", "average_pool": True}}),
    "student": (Simulated, {"teacher": follow_the_side, "dagger": {"state": True}}),
    "student-without-masks": (partial(Simulated, masks=False), {"teacher": follow_the_side}),
    "student-with-critics": (Simulated, {"teacher": "state"}),
    **{
        f"demos-{learner}": (Arm, {"demos": RECORDINGS, "learner": learner, "imitation": UNCLONED})
        for learner in ("td3", "sac")
    },
    "teacher": (Simulated, {"preset": "teacher"}),
    "examples": (Beacon, {"method": SLOW, "encoder": {"kind": WIDE}}),
}


class Fake(FakeTensorMode):
    def __deepcopy__(self, memo):
        """A target network is a copy, whose tensors must stay in the same mode."""
        return self


class Capturing(TorchDispatchMode):
    """Refuses what would fail in a capture, or be frozen by it."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags):
            boolean = any(getattr(x, "dtype", None) == torch.bool for x in tree_leaves(args[1:]))
            if func is not torch.ops.aten.index.Tensor or boolean:
                raise AssertionError(f"{func} reads a tensor back")
        result = func(*args, **(kwargs or {}))
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
        if func.namespace == "aten" and any(x.device.type == "cpu" for x in tensors):
            raise AssertionError(f"{func} uses a tensor on the host")
        return result


def rehearse(env, settings, device, monkeypatch):
    """Updates and acts as in a capture, on a real agent's minibatches. Gives the stages run."""
    if settings.get("teacher") == "state":
        settings = settings | {"teacher": tiny_agent(env, preset="teacher")}
    agent = ready_to_update(env, **settings)
    trainer, calls = agent.trainer, []
    monkeypatch.setattr(trainer.engine, "_run", lambda *call: calls.append(call))
    trainer.engine.update(trainer.buffer.minibatch)
    ((variant, minibatches),) = calls
    overlays = {"pictures": torch.empty(4, 3, 12, 12, dtype=torch.uint8)}
    # Fake weights cannot be moved, so they are made in place. Adam takes neither device.
    monkeypatch.setattr(Weights, "to", lambda *_, **__: None)
    monkeypatch.setattr(Optimiser, "step", lambda _: None)
    if device == CUDA:
        monkeypatch.setattr(Engine, "_descend", lambda *_: {})
    plan = Plan(device, tuned=True, graphs=False)
    with (
        Fake() if device == CUDA else nullcontext(),
        torch.set_grad_enabled(device == META),
    ):
        inputs, overlays = tree_map(
            lambda x: torch.empty(x.shape, dtype=x.dtype, device=device), (minibatches, overlays)
        )
        with torch.device(device):
            networks = Networks(
                Policy(agent.spec, agent.settings, plan),
                agent.settings,
                type(agent.networks.method),
            )
        vars(networks._overlays).update(overlays)
        networks._overlays.scenery = lambda size: overlays["pictures"]
        networks.learner.exploration_state(agent.settings.batch_size)
        stages = networks.stages()
        if saved := trainer.teacher and trainer.teacher.saved:
            with torch.device(device):
                teacher = Policy(saved.spec, saved.config.settings, plan)
            stages = criticised(stages, teacher.learner, 1)
        engine = networks.engine(stages, plan)
        with Capturing():
            engine._run_stages(variant, inputs)
            networks.learner.explore(
                scaled(inputs[None, True].observations["now"], agent.spec.cameras, plan.dtype, plan)
            )
    return set(engine._log_sums), set(trainer.engine.stages)


@pytest.mark.parametrize("device", [CUDA, META], ids=str)
@pytest.mark.parametrize(("env", "settings"), CONFIGURATIONS.values(), ids=CONFIGURATIONS)
def test_updates_and_actions_stay_on_the_device(env, settings, device, monkeypatch):
    ran, all_stages = rehearse(env, settings, device, monkeypatch)
    assert ran == all_stages


class HostGradient(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient * torch.rand(())


@pytest.mark.parametrize(
    ("loss", "device", "fault"),
    [
        (lambda x: x.sum() * x.sum().item(), CUDA, "reads a tensor back"),
        (lambda x: x[x > 0].sum(), CUDA, "reads a tensor back"),
        (lambda x: x.sum() * torch.rand(()), CUDA, "on the host"),
        (lambda x: (x * torch.rand(x.shape).to(x.device)).sum(), CUDA, "on the host"),
        (lambda x: HostGradient.apply(x).sum(), META, "on the host"),
    ],
)
def test_what_a_graph_would_freeze_is_found(loss, device, fault, monkeypatch):
    with pytest.raises(AssertionError, match=fault):
        rehearse(Beacon, {"method": objective(lambda x: Loss(loss(x)))}, device, monkeypatch)
