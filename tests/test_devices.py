"""What matters on a machine with a GPU, and can be shown without one."""

import gc
import weakref
from contextlib import contextmanager, nullcontext
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from probes import Beacon, tiny_agent
from test_agreement import Scheduled
from test_own_code import SLOW, WIDE

import unswayed
from unswayed.engine.graphs import GraphedCall
from unswayed.training.networks import Networks, plan_for

CUDA = torch.device("cuda:0")


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("env_id", ["dmc/walker-walk", "drive/highway"])
def test_frames_are_drawn_on_the_cpu_if_warp_lacks_the_gpu(env_id):
    first, second = (
        unswayed.make(env_id, size=16, device=device).reset(seed=0)[0]
        for device in ("cpu", "cuda:99")
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("settings", "captured"),
    [
        ({}, True),
        ({"method": Scheduled}, False),
        ({"encoder": {"kind": type("Own", (torch.nn.Identity,), {})}}, False),
        ({"method": Scheduled, "encoder": {"kind": WIDE}}, False),
        ({"method": SLOW, "encoder": {"kind": WIDE}}, True),
    ],
)
def test_a_users_code_is_captured_only_if_it_says_so(settings, captured):
    agent = tiny_agent(Beacon, engine={"precision": "bfloat16"}, **settings)
    plan = plan_for(agent.spec, agent.settings, CUDA, type(agent.networks.method))
    assert (plan.captured, plan.eager_losses) == (captured, not captured)
    assert agent.plan.taped == captured


def test_nothing_is_collected_during_a_capture(monkeypatch):
    collecting = []

    @contextmanager
    def capture(*_, **__):
        collecting.append(gc.isenabled())
        yield
        collecting.append(gc.isenabled())

    cuda = MagicMock(graph=capture, device=nullcontext, stream=nullcontext)
    monkeypatch.setattr(torch, "cuda", cuda)
    call = GraphedCall(lambda _, x: x + 1, torch.device("cpu"))
    for _ in range(4):
        call(None, torch.ones(1))
    assert collecting == [False, False]
    assert gc.isenabled()


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_a_dropped_agent_frees_its_engine_at_once(learner, no_collector):
    tiny_agent(Beacon).learn(40)  # What torch imports on first use holds on to its callers.
    agent = tiny_agent(Beacon, learner=learner).learn(40)
    engine = weakref.ref(agent.trainer.engine)
    del agent
    assert engine() is None


def test_an_evaluation_frees_the_copies_that_adapted(no_collector, monkeypatch):
    def noting(networks, stages, plan, **more):
        weights.extend(weakref.ref(p) for stage in stages for p in stage.parameters())
        return engine(networks, stages, plan, **more)

    agent, weights, engine = tiny_agent(Beacon, method="pad"), [], Networks.engine
    agent.evaluate(episodes=1)  # What torch imports on first use holds on to its callers.
    monkeypatch.setattr(Networks, "engine", noting)
    assert agent.evaluate(episodes=3).adapted
    assert weights
    assert not any(weight() is not None for weight in weights)


@pytest.mark.parametrize(("plain", "large"), [(False, False), (True, False), (False, True)])
def test_a_run_on_the_cpu_leaves_a_gpu_alone(plain, large, monkeypatch):
    def start(*_):
        raise AssertionError("CUDA was started")

    tiny_agent(Beacon).learn(21)  # Imports would ask about the pretended GPU.
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", start)
    monkeypatch.setattr(torch.accelerator, "current_stream", start)
    if large:
        monkeypatch.setattr("unswayed.engine.hardware.COMPILE_ON_CPU_FROM", 0)
    agent = tiny_agent(Beacon, engine={"plain": plain}, eval_episodes=1).learn(30)
    assert agent.trainer.engine.updates == 10
