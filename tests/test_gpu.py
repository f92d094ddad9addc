import numpy as np
import pytest
import torch
from probes import Beacon, every_variant, tiny_agent
from test_augmentations import KINDS, maker
from test_fast_path import assert_agrees_with_plain
from test_learning import score

import unswayed
from unswayed import Agent
from unswayed.engine.graphs import GraphedCall
from unswayed.engine.hardware import Plan

pytestmark = pytest.mark.gpu
CUDA = torch.device("cuda:0")


def test_each_call_works_once_through_warm_up_capture_and_replay():
    total = torch.zeros((), device=CUDA)
    call = GraphedCall(lambda sign, amount: total.add_(sign * amount), CUDA)
    for amount in range(10):
        call(1, torch.tensor(3.0 * amount))
        call(-1, torch.tensor(1.0 * amount))
    assert total.item() == 90


@pytest.mark.parametrize("kind", KINDS)
def test_two_replays_draw_differently(kind):
    make_view = maker(Plan(CUDA, tuned=True, compiled=True), grayscale_probability=0.3).augmented
    call = GraphedCall(lambda _, observation: make_view(observation, kind), CUDA)
    observation = {"camera": torch.randint(256, (64, 9, 20, 20), dtype=torch.uint8)}
    *_, first, second = (call(None, observation)["camera"].clone() for _ in range(5))
    assert not torch.equal(first, second)


@every_variant
def test_the_default_path_agrees_with_plain(variant):
    assert assert_agrees_with_plain({}, 0.4, device="cuda", **variant).captured


@every_variant
def test_every_method_learns_from_captured_graphs(variant):
    assert score(Beacon, device="cuda", **variant) > 7


def test_it_learns_and_its_checkpoint_goes_on_learning_on_a_cpu(tmp_path):
    settings = {"device": "cuda", "discount": 0.5, "frame_stack": 1}
    tiny_agent(Beacon, **settings).learn(500).save(tmp_path / "agent")
    for device in ("cpu", "cuda"):
        agent = Agent.load(tmp_path / "agent", Beacon, device).learn(30)
        assert agent.evaluate().mean_return > 7


def test_cuda_draws_what_the_cpu_draws():
    pictures = []
    for device in ("cpu", "cuda"):
        env = unswayed.make("dmc/walker-walk", device=device)
        env.reset(seed=0)
        pictures.append(env.step(np.ones(6))[0].astype(int))
    assert np.abs(pictures[0] - pictures[1]).mean() < 1
