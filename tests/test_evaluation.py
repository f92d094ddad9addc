from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from probes import Beacon, Painter, assert_same_weights, read_paint, tiny_agent

from unswayed.envs.own.boundary import SEED_LIMIT
from unswayed.objectives.pad import PAD
from unswayed.seeding import derive_seed


class SeedSetsLength(Painter):
    def reset(self, *, seed=None, options=None):
        self.lengths = [1 if seed is None else 1 + seed % 20]
        return super().reset(seed=seed)


@pytest.mark.parametrize("method", ["spd", "pad"])
def test_evaluation_does_not_change_the_weights(method):
    off, rare, frequent = (
        tiny_agent(
            Beacon, method=method, eval_episodes=episodes, eval_every=period, frames=60
        ).learn()
        for episodes, period in [(0, 0), (2, 50), (3, 7)]
    )
    assert [len(agent.history["eval"]) for agent in (off, rare, frequent)] == [0, 4, 18]
    assert_same_weights(off, rare)
    assert_same_weights(off, frequent)


@pytest.mark.parametrize("length", [1, 7, 100])
def test_it_fires_whatever_the_episode_lengths(length):
    env = partial(Painter, [length])
    agent = tiny_agent(env, eval_episodes=1, eval_every=10, num_envs=3, frames=35).learn()
    assert [row["frames"] for row in agent.history["eval"]] == [12, 21, 30, 36]


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
@pytest.mark.parametrize("episodes", [1, 5, 35])
def test_it_scores_the_preassigned_episodes_not_the_first_to_end(mode, episodes):
    env = (
        partial(SyncVectorEnv, [SeedSetsLength] * 3, autoreset_mode=mode)
        if mode
        else SeedSetsLength
    )
    lengths = [
        1 + derive_seed(0, "evaluation", episode) % SEED_LIMIT % 20 for episode in range(episodes)
    ]
    for eval_envs in (None, 4):
        returns = tiny_agent(env, eval_envs=eval_envs).evaluate(episodes=episodes).returns
        assert returns == [n * (n + 1) / 2 for n in lengths]


def test_runs_share_no_env_stream_with_each_other_or_with_evaluation():
    seeds = []

    class Recorder(Painter):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    for seed in range(10):
        tiny_agent(Recorder, seed=seed, num_envs=64, eval_episodes=10, frames=1).learn()
    seeds = [seed for seed in seeds if seed is not None]
    assert len(set(seeds)) == len(seeds) == 10 * (64 + 10)


def test_the_same_episodes_are_played_in_every_condition_and_at_every_time():
    agent = tiny_agent("demo/chase")
    first, again, photos = (agent.evaluate(b, episodes=2) for b in ("simple", "simple", "photos"))
    assert first.returns == again.returns

    def square(evaluation):
        red, green, blue = np.moveaxis(evaluation.clip[0].astype(int), 2, 0)
        return (green > red + 150) & (green > blue + 150)

    assert square(first).any()
    assert np.array_equal(square(first), square(photos))


def test_pad_adapts_a_fresh_copy_per_episode_on_its_last_transition_and_no_reward(monkeypatch):
    taken, seen, infer_action = [], [], PAD.infer_action

    class Recorder(Painter):
        def step(self, action):
            taken.append(action.tolist())
            return super().step(action)

    def watched(method, batch):
        now, after = ((255 * batch.views[name]["pixels"]).round().int() for name in ("now", "next"))
        assert len(now) == 4
        assert not batch.reward.any()
        assert batch.action[0].tolist() == pytest.approx(taken[-1])
        times = [[time for _, _, time in read_paint(stack[0])] for stack in (now, after)]
        seen.append((times, method.encoder.cameras[0].layers[0].weight.clone()))
        return infer_action(method, batch)

    monkeypatch.setattr(PAD, "infer_action", watched)
    one_env = partial(SyncVectorEnv, [partial(Recorder, [3])])
    agent = tiny_agent(one_env, method="pad", shift=0, frame_stack=2)
    assert agent.evaluate(episodes=2).adapted
    assert [times for times, _ in seen] == [[[0, 0], [0, 1]], [[0, 1], [1, 2]]] * 2
    trained = agent.networks.encoder.cameras[0].layers[0].weight
    assert [torch.equal(weight, trained) for _, weight in seen] == [True, False, True, False]


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_adaptation_reaches_the_actions_and_is_reported(learner):
    def evaluations(rate):
        settings = {"learner": learner, "pad": {"learning_rate": rate}, "eval_episodes": 1}
        agent = tiny_agent(Beacon, method="pad", frames=40, **settings).learn()
        assert agent.history["eval"][0]["adapted"] == 1
        assert agent.remarks == {"none": "seen, adapted"}
        return agent.evaluate(episodes=3), agent.evaluate(episodes=3, adapt=False)

    adapted, zero_shot = evaluations(1e-2)
    assert (adapted.adapted, zero_shot.adapted) == (True, False)
    assert adapted.returns != pytest.approx(zero_shot.returns, abs=1e-4)
    adapted, zero_shot = evaluations(1e-12)
    assert adapted.returns == pytest.approx(zero_shot.returns, abs=1e-4)
