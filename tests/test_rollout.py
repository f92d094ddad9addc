"""From env to PPO's minibatches. The painted pixels say where each frame came from."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import example, given
from hypothesis import strategies as st
from probes import Beacon, Painter, TwoButtons, read_paint, ready_to_update, tiny_agent, weights

from unswayed import Agent, UnswayedError
from unswayed.buffers.reward_scale import RewardScale

PLAIN_PPO = {"learner": "ppo", "method": "none"}


def painters(lengths, mode, terminates=False):
    makers = [partial(Painter, each, name, terminates) for name, each in enumerate(lengths)]
    return partial(SyncVectorEnv, makers, autoreset_mode=mode)


def next_rollout(trainer):
    """Every minibatch of the next rollout, with nothing learnt from them."""
    with trainer.active():
        while not trainer.buffer.full:
            trainer.step()
    minibatches = []
    while trainer.buffer.full:
        minibatches.append(trainer.buffer.minibatch(None, ["now", "next"]))
        trainer.buffer.updated()
    return minibatches


@given(
    lengths=st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), min_size=1, max_size=3),
    depth=st.integers(1, 4),
    steps=st.integers(1, 8),
    batch_size=st.integers(1, 9),
    terminates=st.booleans(),
    mode=st.sampled_from(list(AutoresetMode)),
)
@example([[1], [1], [1]], 4, 8, 5, True, AutoresetMode.NEXT_STEP)
@example([[1], [1], [9]], 4, 8, 5, False, AutoresetMode.SAME_STEP)
def test_each_epoch_has_each_real_step_once_with_its_true_stacks_and_return(
    lengths, depth, steps, batch_size, terminates, mode
):
    ppo = {"rollout_steps": steps, "epochs": 1, "gae_lambda": 0, "scale_rewards": False}
    settings = {"frame_stack": depth, "batch_size": batch_size, "discount": 0.5, "ppo": ppo}
    agent = tiny_agent(painters(lengths, mode, terminates), **PLAIN_PPO, **settings)
    found = []
    for rollouts in (1, 2, 3):
        for batch in next_rollout(agent.trainer):
            assert len(batch.valid) == min(batch_size, steps * len(lengths))
            now, after = (batch.observations[moment]["pixels"] for moment in ("now", "next"))
            value, later = (agent.networks.learner.value({"pixels": x / 255}) for x in (now, after))
            for index in np.flatnonzero(batch.valid):
                env, episode, time = read_paint(now[index])[-1]
                found.append((env, episode, time))
                length = lengths[env][episode % len(lengths[env])]
                assert time < length
                for stack, newest in ((now[index], time), (after[index], time + 1)):
                    times = [max(0, newest - back) for back in reversed(range(depth))]
                    assert read_paint(stack) == [(env, episode, t) for t in times]
                discount = 0 if terminates and time + 1 == length else 0.5
                expected = value[index].item(), time + 1 + discount * later[index].item()
                recorded = [batch.recorded[name][index].item() for name in ("value", "return")]
                assert recorded == pytest.approx(expected, abs=0.01)
        assert len(set(found)) == len(found) == rollouts * steps * len(lengths)


def test_filler_steps_reach_no_loss_normaliser_or_counter():
    def trained(mode):
        env = painters([[1, 1, 4, 2]], mode, terminates=True)
        agent = tiny_agent(env, **PLAIN_PPO, ppo={"rollout_steps": 12})
        # A filler's action is a draw too, so both runs act without noise.
        agent.networks.learner.log_std.data.fill_(-40)
        agent.networks.learner.policy_head.requires_grad_(False)[-1].weight.zero_()
        row = agent.learn(24).history["train"][-1]
        return {name: value for name, value in row.items() if "ppo/" not in name}, row["ppo/value"]

    (with_fillers, loss), (without, expected) = map(
        trained, (AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED)
    )
    assert with_fillers | {"seconds": 0} == pytest.approx(without | {"seconds": 0}, rel=1e-2)
    assert loss == pytest.approx(expected, rel=1e-2)
    assert (without["frames"], without["episodes"], without["updates"]) == (24, 12, 4)


@given(st.lists(st.lists(st.sampled_from("sef"), min_size=2, max_size=2), min_size=1, max_size=30))
def test_the_reward_scale_is_the_deviation_of_the_returns_of_real_steps(script):
    # Each env takes a step, takes its episode's last one, or spends a filler.
    scale, rng, running, returns = RewardScale(0.9, [0, 0]), np.random.default_rng(0), [0, 0], []
    for kinds in np.array([["s", "s"], *script]):
        reward = rng.normal(1, 2, 2)
        scaled = scale(reward, kinds != "f")
        scale.restart(kinds == "e")
        for env in np.flatnonzero(kinds != "f"):
            returns.append(0.9 * running[env] + reward[env])
            running[env] = returns[-1] if kinds[env] == "s" else 0
    assert scaled == pytest.approx(np.clip(reward / np.std(returns), -10, 10), rel=0.02)


def test_advantages_are_standardised_over_the_rollout():
    agent = tiny_agent(Beacon, **PLAIN_PPO, ppo={"epochs": 1})
    advantages = torch.cat([batch.recorded["advantage"] for batch in next_rollout(agent.trainer)])
    assert (advantages.mean(), advantages.std(correction=0)) == pytest.approx((0, 1), abs=1e-5)


@pytest.mark.parametrize("env", [Beacon, TwoButtons])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_ratio_starts_at_one_in_every_rollout(env, precision):
    ppo, engine = {"rollout_steps": 16, "epochs": 1}, {"precision": precision}
    agent = tiny_agent(env, **PLAIN_PPO, ppo=ppo, engine=engine, log_every=16).learn(64)
    assert [row["ppo/kl"] for row in agent.history["train"]] == pytest.approx([0] * 4, abs=1e-6)


def test_the_env_and_objectives_get_the_clipped_action_and_the_loss_the_sample():
    batch = ready_to_update(Beacon, **PLAIN_PPO).trainer.buffer.minibatch(None, [])
    assert batch.recorded["sample"].abs().max() > 1
    assert torch.equal(batch.action, batch.recorded["sample"].clamp(-1, 1))


@pytest.mark.parametrize("method", ["none", "spd", "rair", "curl", "soda", "pad", "drac"])
def test_a_leftover_minibatch_of_one_keeps_everything_finite(method):
    agent = tiny_agent(Beacon, learner="ppo", method=method, ppo={"rollout_steps": 17}).learn(17)
    assert agent.history["train"][-1]["updates"] == 4
    assert all(tensor.isfinite().all() for tensor in weights(agent).values())


def test_restarts_that_take_no_step_do_not_crowd_out_the_rollout(tmp_path):
    env, file = partial(Painter, [1]), tmp_path / "agent"
    agent = tiny_agent(env, **PLAIN_PPO, ppo={"rollout_steps": 4, "epochs": 1}).learn(2)
    for _ in range(12):
        agent.save(file)
        agent = Agent.load(file, env, "cpu")
        assert agent.trainer.tally.steps == 2
    (batch,) = next_rollout(agent.trainer)
    stacks = batch.observations["now"]["pixels"]
    assert sorted(read_paint(stack)[-1][1] for stack in stacks) == [0, 0, 1, 1]


def test_predict_gives_the_number_of_a_discrete_action():
    agent, frames = tiny_agent(TwoButtons, **PLAIN_PPO), np.zeros((50, 9, 12, 12), np.uint8)
    assert agent.predict(frames[0])[0] in TwoButtons().action_space
    assert set(agent.predict(frames, deterministic=False)[0]) == {3, 4}


@pytest.mark.parametrize("learner", ["sac", "td3"])
def test_discrete_actions_need_ppo(learner):
    with pytest.raises(UnswayedError, match="Use --learner ppo"):
        tiny_agent(TwoButtons, learner=learner)
