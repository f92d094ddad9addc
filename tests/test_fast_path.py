"""Holds each part of the fast path to a plain float32 run of the same stages."""

import pytest
import torch
from probes import Beacon, TwoButtons, every_variant, ready_to_update, tiny_agent
from test_augmentations import KINDS, view

from unswayed import UnswayedError
from unswayed.engine.hardware import Plan, can_compile

CPU = torch.device("cpu")
needs_compiler = pytest.mark.skipif(not can_compile(CPU), reason="needs a C++ compiler")


def losses_and_gradients(agent, updates=2):
    """Weights are held still, so that each stage is judged without the rounding of the last."""
    trainer, gradients = agent.trainer, []
    # Fresh biases are zero, which puts all of a black background exactly on the ReLU's kink.
    noise = torch.Generator().manual_seed(0)
    for parameter in agent.networks.encoder.parameters():
        parameter.data += 0.02 * torch.randn(parameter.shape, generator=noise).to(parameter)

    def keep(optimiser, *_):
        group = optimiser.param_groups[0]
        gradients.append(torch.cat([p.grad.flatten() for p in group["params"]]))
        group["lr"] = 0

    for optimiser in trainer.engine.optimisers.values():
        optimiser.register_step_pre_hook(keep)
    with trainer.active():
        for _ in range(updates):
            trainer.engine.update(trainer.buffer.minibatch)
    return trainer.engine.logs(), gradients


def assert_agrees_with_plain(engine, tolerance, env=Beacon, **settings):
    fast = ready_to_update(env, engine=engine, **settings)
    losses, gradients = losses_and_gradients(fast)
    plain = losses_and_gradients(ready_to_update(env, engine={"plain": True}, **settings))
    assert losses == pytest.approx(plain[0], rel=tolerance, abs=tolerance / 10)
    for ours, expected in zip(gradients, plain[1], strict=True):
        assert (ours - expected).norm() < tolerance * expected.norm()
    return fast.plan


@pytest.mark.parametrize("schedule", ["alternating", "joint"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.2)])
def test_eager(schedule, precision, tolerance):
    engine = {"compile": "off", "precision": precision}
    plan = assert_agrees_with_plain(engine, tolerance, spd={"schedule": schedule})
    assert str(plan) == f"cpu, {precision}, taped"


@needs_compiler
@pytest.mark.parametrize(
    ("schedule", "precision", "tolerance"),
    [("alternating", "float32", 1e-4), ("joint", "bfloat16", 0.2)],
)
@pytest.mark.slow
def test_compiled(schedule, precision, tolerance):
    # Losses are compiled whole, so a graph break or the recompile limit would raise.
    spd = {"schedule": schedule, "augmentations": ["grayscale"]}
    assert assert_agrees_with_plain(
        {"compile": "on", "precision": precision}, tolerance, spd=spd
    ).compiled


@every_variant
def test_every_method_in_bfloat16(variant):
    assert_agrees_with_plain({"compile": "off", "precision": "bfloat16"}, 0.4, **variant)


@every_variant
def test_every_loss_is_traced_whole(variant, monkeypatch):
    # Tracing is what a method can break. Generating code for each would take many minutes.
    def trace(function, options, **arguments):
        return compile_(function, backend="eager", **arguments)

    compile_ = torch.compile
    monkeypatch.setattr(torch, "compile", trace)
    monkeypatch.setattr("unswayed.engine.hardware.can_compile", lambda device: True)
    torch.compiler.reset()
    assert assert_agrees_with_plain(
        {"compile": "on", "precision": "float32"}, 1e-3, **variant
    ).compiled


@needs_compiler
@pytest.mark.slow
def test_compiled_ppo_with_a_penalty_and_discrete_actions():
    engine = {"compile": "on", "precision": "float32"}
    assert assert_agrees_with_plain(engine, 1e-3, TwoButtons, method="drac").compiled


@needs_compiler
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_compiled_augmentation(kind):
    stacks = torch.randint(256, (5, 9, 20, 20), dtype=torch.uint8)
    views = []
    for plan in (Plan(CPU), Plan(CPU, tuned=True, compiled=True)):
        torch.manual_seed(0)
        views.append(view(stacks, kind, plan=plan))
    torch.testing.assert_close(*views, atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_minibatch_in_uneven_parts_gives_each_sample_its_own_draw(kind, monkeypatch):
    stacks = torch.randint(256, (7, 9, 20, 20), dtype=torch.uint8)
    monkeypatch.setattr("unswayed.engine.views.PART", 2 * stacks[0].numel())
    monkeypatch.setattr(Plan, "compile", lambda plan, function: function)
    views = []
    for plan in (Plan(CPU), Plan(CPU, tuned=True, compiled=True)):
        torch.manual_seed(0)
        views.append(view(stacks, kind, plan=plan, grayscale_probability=0.5))
    torch.testing.assert_close(*views, atol=1e-5, rtol=0)


def test_the_papers_networks_with_winograd():
    encoder = {"channels": 32, "strides": (2, 1, 1, 1), "latent_size": 50}
    engine = {"compile": "off", "precision": "float32"}
    # A rounding difference at a ReLU's kink changes a gradient by more than rounding.
    plan = assert_agrees_with_plain(engine, 5e-3, "demo/chase", preset="paper", encoder=encoder)
    assert plan.winograd


def test_without_a_compiler_the_default_still_trains(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    agent = tiny_agent(Beacon, batch_size=2048).learn(24)
    assert (agent.plan.tuned, agent.plan.compiled, agent.trainer.engine.updates) == (
        True,
        False,
        4,
    )
    with pytest.raises(UnswayedError, match=r"needs a C\+\+ compiler"):
        tiny_agent(Beacon, engine={"compile": "on"})


@needs_compiler
def test_on_a_cpu_only_large_minibatches_compile():
    assert tiny_agent(Beacon, batch_size=2048).plan.compiled
    assert not tiny_agent(Beacon).plan.compiled
