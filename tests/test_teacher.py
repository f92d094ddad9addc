"""The equations of the teacher's learner, and the rule that ends its run."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from probes import Simulated, tiny_agent

from unswayed import Agent
from unswayed.learners.state_sac import projected
from unswayed.runs.folder import RunFolder
from unswayed.training.evaluation import Evaluator
from unswayed.training.stopping import has_stopped_improving

ATOMS = torch.tensor([0.0, 10, 20])


def test_a_value_is_shared_between_its_two_atoms_and_clipped_to_the_ends():
    probabilities, values = torch.tensor([[0.5, 0.3, 0.2]]), torch.tensor([[2.5, 10, 99]])
    assert projected(probabilities, values, ATOMS)[0].tolist() == pytest.approx([0.375, 0.425, 0.2])


@given(st.lists(st.floats(0, 20), min_size=3, max_size=3), st.integers(0, 99))
def test_projecting_keeps_the_mass_and_the_mean(values, seed):
    probabilities = torch.randn(1, 3, generator=torch.Generator().manual_seed(seed)).softmax(1)
    result = projected(probabilities, torch.tensor([values]), ATOMS)
    assert result.min() >= 0
    assert result.sum() == pytest.approx(1)
    assert result @ ATOMS == pytest.approx(probabilities @ torch.tensor(values), abs=1e-4)


@pytest.mark.parametrize(
    ("scale", "offset"),
    [(1, 0), (1000, 0), (0.001, 0), (1, -5)],
    ids=["plain", "large", "tiny", "cost"],
)
def test_a_teacher_learns_whatever_the_scale_of_its_rewards(scale, offset):
    from gymnasium.wrappers import TransformReward

    def env():
        return TransformReward(Simulated(dark=True), lambda reward: scale * reward + offset)

    agent = tiny_agent(env, preset="teacher", discount=0.5).learn(400)
    assert (agent.evaluate(episodes=10).mean_return - 10 * offset) / scale > 6


@pytest.mark.parametrize(
    ("returns", "highest", "stops"),
    [
        ([500, 990], 1000, True),
        ([500, 990], None, False),
        ([500, 955, 940], 1000, False),
        ([500, 955, 940, 951], 1000, True),
        ([100, 870, 880, 880, 875], 1000, False),
        ([100, 870, 880, 880, 875, 881], 1000, True),
        ([100, 300, 500, 520, 560, 600], 1000, False),
        ([0, 0, 0, 0, 0, 0, 0, 0], None, False),
        ([0, 30, 28, 25, 30, 29], 1000, False),
        ([-150, -40, -30, -31, -29.9, -30], None, True),
        ([-150, -90, -60, -50, -40, -30], None, False),
    ],
)
def test_a_run_stops_once_its_second_half_has_gained_nothing(returns, highest, stops):
    assert has_stopped_improving(returns, highest) == stops


@pytest.mark.parametrize(("frames", "ends"), [(1000, 121), (90, 90)])
def test_it_ends_with_its_best_policy_and_stays_finished(frames, ends, tmp_path, monkeypatch):
    scores, evaluated, evaluate = iter([1, 9, 3, 4, 2, 5, 0]), [], Evaluator.__call__

    def scripted(evaluator, *arguments):
        result = evaluate(evaluator, *arguments)
        result.returns[:] = [next(scores)]
        evaluated.append(agent.predict({"@state": np.ones(1, np.float32)})[0])
        return result

    monkeypatch.setattr(Evaluator, "__call__", scripted)
    settings = {"frames": frames, "eval_every": 20, "eval_episodes": 1, "warmup_steps": 5}
    build = partial(tiny_agent, Simulated, preset="teacher", out=tmp_path, **settings)
    agent = build()
    assert agent.learn().frames == ends
    assert evaluated[-1] == evaluated[1] != evaluated[2]
    assert build().finished
    assert RunFolder(tmp_path).has_reached(frames)
    policy = Agent.load(tmp_path / "policy.safetensors")
    assert policy.predict({"@state": np.ones(1, np.float32)})[0] == evaluated[1]
