import gymnasium as gym
import numpy as np
import pytest
import torch
from probes import Beacon, Painter, WithJoints, assert_same_weights, tiny_agent, weights

import unswayed
from unswayed import Agent, UnswayedError


def test_predict_on_a_plain_env_plays_as_evaluation_does():
    agent = tiny_agent(unswayed.make("demo/chase", "photos")).learn(30)
    assert (agent.settings.background, agent.settings.test_background) == ("photos", ("simple",))
    env, total = unswayed.make("demo/chase", "photos"), 0
    observation, _ = env.reset(seed=unswayed.seeding.derive_seed(0, "evaluation", 0))
    for _ in range(50):
        action, state = agent.predict(observation)
        observation, reward, *_ = env.step(action)
        total += reward
    assert state is None
    assert total == pytest.approx(agent.evaluate(episodes=1).mean_return)


def test_predict_takes_either_layout_alone_or_in_a_batch():
    agent = tiny_agent(Beacon)
    frames = np.random.default_rng(0).integers(0, 256, (4, 3, 12, 12, 3), np.uint8)
    stacks = frames.transpose(0, 1, 4, 2, 3).reshape(4, 9, 12, 12)
    expected = agent.predict(stacks)[0]
    assert len(np.unique(expected)) == 4
    assert agent.predict(frames)[0] == pytest.approx(expected)
    for one in (frames[2], stacks[2], stacks[2].repeat(2, 1).repeat(2, 2), np.vstack(stacks[1:3])):
        assert agent.predict(one)[0] == pytest.approx(expected[2], abs=1e-5)
    assert not np.array_equal(*(agent.predict(stacks, deterministic=False)[0] for _ in range(2)))


@pytest.mark.parametrize(
    "observation",
    [np.zeros((9, 12, 12)), np.zeros((12, 12, 3), np.uint8), np.zeros(5, np.uint8), {"other": 1}],
)
def test_predict_refuses_what_is_not_a_stack_of_bytes(observation):
    with pytest.raises(UnswayedError, match="observation"):
        tiny_agent(Beacon).predict(observation)


def test_uneven_action_bounds_are_honoured():
    taken = []

    class Uneven(Painter):
        action_space = gym.spaces.Box(np.float32([0, -30]), np.float32([0.1, -10]))

        def step(self, action):
            taken.append(action)
            return super().step(action)

    agent = tiny_agent(Uneven, warmup_steps=200, sac={"average_policy": False}).learn(220)
    assert all(action in Uneven.action_space for action in taken)
    assert np.ptp(taken, axis=0) == pytest.approx([0.1, 20], rel=0.05)
    with torch.no_grad():
        agent.networks.learner.actor.head[-1].bias[:2] = torch.tensor([100, -100])
    assert agent.predict(np.zeros((9, 12, 12), np.uint8))[0] == pytest.approx([0.1, -30])


def test_a_saved_agent_predicts_the_same_without_its_env(tmp_path):
    agent = tiny_agent(WithJoints, frame_stack=1).learn(30)
    agent.save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent", device="cpu")
    observation = {"wrist.cam": np.full((3, 12, 12), 99, np.uint8), "joints": [1.0]}
    assert np.array_equal(loaded.predict(observation)[0], agent.predict(observation)[0])
    assert (loaded.frames, loaded.history) == (30, agent.history)
    with pytest.raises(UnswayedError, match="env of your own"):
        loaded.learn(10)


def test_a_run_depends_on_its_seed_alone_and_leaves_torchs_generator_alone():
    whole = tiny_agent(Beacon).learn(50)
    parts = tiny_agent(Beacon()).learn(30)
    torch.manual_seed(123)
    before = torch.get_rng_state()
    assert_same_weights(whole, parts.learn(20))
    assert torch.equal(torch.get_rng_state(), before)
    other, ours = weights(tiny_agent(Beacon, seed=1).learn(50)), weights(whole)
    assert [name for name in ours if torch.equal(other[name], ours[name])] == [
        "learner.average.steps"
    ]


def test_memory_that_cannot_be_saved_is_named(tmp_path):
    agent = tiny_agent(Beacon)
    agent.networks.method.memory = {"best": np.float32(2), "seen": {1, 2}}
    with pytest.raises(UnswayedError, match="memory/seen, which is of type set"):
        agent.save(tmp_path / "agent")
    assert not list(tmp_path.iterdir())
