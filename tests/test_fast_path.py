"""Holds each part of the fast path to a plain float32 run of the same stages."""

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from probes import Beacon, tiny_agent
from torch import nn

from unswayed import UnswayedError
from unswayed.engine.hardware import Plan, can_compile
from unswayed.engine.views import ViewMaker
from unswayed.nn import winograd
from unswayed.nn.augmentations import STRONG

CPU = torch.device("cpu")
needs_compiler = pytest.mark.skipif(not can_compile(CPU), reason="needs a C++ compiler")


def losses_and_gradients(agent, updates=2):
    """Weights are held still, so that each stage is judged without the rounding of the last."""
    agent.learn(agent.settings.warmup_steps)
    training, gradients = agent.training, []
    # Fresh biases are zero, which puts all of a black background exactly on the ReLU's kink.
    noise = torch.Generator().manual_seed(0)
    for parameter in agent.networks.encoder.parameters():
        parameter.data += 0.02 * torch.randn(parameter.shape, generator=noise).to(parameter)

    def keep(optimiser, *_):
        group = optimiser.param_groups[0]
        gradients.append(torch.cat([p.grad.flatten() for p in group["params"]]))
        group["lr"] = 0

    for optimiser in training.engine.optimisers.values():
        optimiser.register_step_pre_hook(keep)
    with training.active():
        for _ in range(updates):
            training.engine.update(training.replay.sample(16, training.engine.moments))
    return training.engine.logs(), gradients


def assert_agrees_with_plain(engine, tolerance, env=Beacon, **settings):
    fast = tiny_agent(env, engine=engine, **settings)
    losses, gradients = losses_and_gradients(fast)
    plain = losses_and_gradients(tiny_agent(env, engine={"plain": True}, **settings))
    assert losses == pytest.approx(plain[0], rel=tolerance, abs=tolerance / 10)
    for ours, expected in zip(gradients, plain[1], strict=True):
        assert (ours - expected).norm() < tolerance * expected.norm()
    return fast.plan


@pytest.mark.parametrize("schedule", ["alternating", "joint"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.2)])
def test_eager(schedule, precision, tolerance):
    engine = {"compile": "off", "precision": precision}
    plan = assert_agrees_with_plain(engine, tolerance, spd={"schedule": schedule})
    assert str(plan) == f"cpu, {precision}"


@needs_compiler
@pytest.mark.parametrize(
    ("schedule", "precision", "tolerance"),
    [("alternating", "float32", 1e-4), ("joint", "bfloat16", 0.2)],
)
def test_compiled(schedule, precision, tolerance):
    # Losses are compiled whole, so a graph break or the recompile limit would raise.
    spd = {"schedule": schedule, "augmentations": ["grayscale"]}
    assert assert_agrees_with_plain(
        {"compile": "on", "precision": precision}, tolerance, spd=spd
    ).compiled


@needs_compiler
@pytest.mark.parametrize("kind", STRONG)
def test_compiled_augmentation(kind):
    observation = {"camera": torch.randint(256, (5, 9, 20, 20), dtype=torch.uint8)}
    views = []
    for plan in (Plan(CPU), Plan(CPU, tuned=True, compiled=True)):
        torch.manual_seed(0)
        views.append(ViewMaker(plan, 2)(observation, True, kind))
    torch.testing.assert_close(*views, atol=1e-5, rtol=0)


def test_the_papers_networks_with_winograd():
    encoder = {"channels": 32, "strides": (2, 1, 1, 1), "latent_size": 50}
    engine = {"compile": "off", "precision": "float32"}
    # A rounding difference at a ReLU's kink changes a gradient by more than rounding.
    plan = assert_agrees_with_plain(engine, 5e-3, "demo/chase", preset="paper", encoder=encoder)
    assert plan.winograd


@given(
    batch=st.integers(1, 5),
    height=st.integers(15, 44),
    width=st.integers(15, 44),
    stride=st.integers(1, 2),
    depth=st.integers(1, 3),
    threads=st.integers(1, 3),
)
@example(19, 84, 84, 2, 3, 2)
def test_winograd_agrees_with_direct_convolution(batch, height, width, stride, depth, threads):
    torch.manual_seed(0)
    layers = [nn.Conv2d(6, 32, 3, stride), *(nn.Conv2d(32, 32, 3) for _ in range(depth))]
    direct = nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU())))
    pixels = torch.rand(batch, 6, height, width)
    expected = direct(pixels).permute(0, 2, 3, 1)
    upstream, parameters = torch.rand_like(expected), list(direct.parameters())
    torch.set_num_threads(threads)
    try:
        result = winograd.convolve(layers, stride, pixels)
        gradients = torch.autograd.grad(result, parameters, upstream)
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(1)
    torch.testing.assert_close(result, expected, atol=2e-5, rtol=0)
    for ours, theirs in zip(
        gradients, torch.autograd.grad(expected, parameters, upstream), strict=True
    ):
        assert (ours - theirs).norm() < 5e-3 * theirs.norm()


def test_without_a_compiler_the_default_still_trains(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    agent = tiny_agent(Beacon, batch_size=2048).learn(24)
    assert (agent.plan.tuned, agent.plan.compiled, agent.training.engine.updates) == (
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
