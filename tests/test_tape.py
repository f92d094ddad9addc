"""A tape must give the very bits of the eager calls that it stands for."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from probes import (
    Beacon,
    TwoButtons,
    WithJoints,
    assert_same_weights,
    every_variant_if_slow,
    tiny_agent,
)

from unswayed.engine.graphs import TapedCall
from unswayed.engine.hardware import Plan

CPU = torch.device("cpu")
STEPS = [
    lambda x, y: x + y,
    lambda x, y: (x @ y.T).tanh(),
    lambda x, y: x.clone().t_().mul_(y),
    lambda x, y: torch.cat([x, y])[1:4],
    lambda x, y: x + torch.rand_like(y),
    lambda x, y: x.T.reshape(-1).view(3, 3) - y.flip(0),
    lambda x, y: torch.empty(3, 3).copy_(x).add_(y[0]),
    lambda x, y: x.max(1, keepdim=True).values * y.double().float(),
    lambda x, y: torch.zeros(3, 3).add_(x),
]


def assert_taping_changes_nothing(monkeypatch, env, **settings):
    taped = tiny_agent(env, **settings).learn(100)
    assert taped.plan.taped
    monkeypatch.setattr(Plan, "taped", False)
    eager = tiny_agent(env, **settings).learn(100)
    assert_same_weights(taped, eager)
    for ours, expected in zip(taped.history["train"], eager.history["train"], strict=True):
        assert ours | {"seconds": 0} == expected | {"seconds": 0}


@every_variant_if_slow
def test_every_method(variant, monkeypatch):
    assert_taping_changes_nothing(monkeypatch, Beacon, **variant)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (WithJoints, {"encoder": {"centre_radius": 2}}),
        (TwoButtons, {"learner": "ppo", "encoder": {"kind": "impala"}}),
        (Beacon, {"engine": {"precision": "bfloat16"}}),
    ],
)
def test_other_networks(env, settings, monkeypatch):
    assert_taping_changes_nothing(monkeypatch, env, **settings)


@given(st.lists(st.tuples(*[st.integers(0, 99)] * 3), min_size=1, max_size=20))
def test_memory_is_reused_only_once_nothing_reads_it(program):
    def run(variant, first):
        values = [first]
        for step, left, right in program[variant:]:
            values.append(STEPS[step % 9](values[left % len(values)], values[right % len(values)]))
        return values[len(values) // 2], values[-1]

    taped = TapedCall(run, CPU)
    for call in range(10):
        given, outcomes = torch.randn(3, 3), []
        for function in (taped, run):
            torch.manual_seed(call)
            outcomes.append(function(call % 2, given))
        torch.testing.assert_close(*outcomes, rtol=0, atol=0, equal_nan=True)


def test_work_that_reads_a_tensor_back_is_never_replayed():
    taped = TapedCall(lambda _, x: x * x.sum().item(), CPU)
    for _ in range(2):
        taped(None, torch.ones(2))
    with pytest.raises(RuntimeError, match="reads a tensor back"):
        taped(None, torch.ones(2))


def test_a_users_code_runs_anew_in_every_update():
    class Counting(torch.nn.Linear):
        calls = 0

        def __init__(self, channels, height, width):
            super().__init__(width, 2)

        def forward(self, pixels):
            Counting.calls += 1
            return super().forward(pixels)

    agent = tiny_agent(Beacon, method="none", encoder={"kind": Counting}).learn(40)
    before = Counting.calls
    agent.learn(10)
    # Each step acts once, and its update encodes for the actor, the target and the critic.
    assert Counting.calls - before == 10 * 4
