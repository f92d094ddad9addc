"""Stable-Baselines3's own training code, run on our networks and our minibatch."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from probes import Beacon, TwoButtons, ready_to_update
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutBufferSamples
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

from unswayed.engine.stages import Batch

PLAIN = {"method": "none", "frame_stack": 1, "engine": {"plain": True}, "discount": 0.9}


class Flicker(gym.Env):
    """Random frames, rewards and endings of both kinds, whatever the actions and the seed."""

    action_space = gym.spaces.Box(-1, 1, (2,))
    observation_space = gym.spaces.Box(0, 255, (3, 12, 12), np.uint8)

    def __init__(self, name=0):
        self.rng = np.random.default_rng(name)

    def reset(self, *, seed=None, options=None):
        return self.rng.integers(0, 256, (3, 12, 12), np.uint8), {}

    def step(self, action):
        terminated, truncated = self.rng.random(2) < 0.15
        return self.reset()[0], self.rng.normal(1, 2), bool(terminated), bool(truncated), {}


class Part(nn.Module):
    """One of our networks, or a piece of one, in the place of one of theirs."""

    def __init__(self, function):
        super().__init__()
        self.forward = function


def latents(encoder, projection):
    return Part(lambda pixels: projection(encoder({"pixels": pixels})))


def peer(algorithm, env, **options):
    model = algorithm("MlpPolicy", env, gamma=0.9, device="cpu", **options)
    model.set_logger(Logger(None, []))
    return model


def shake(module):
    """Makes targets differ from their sources, and a policy from the one that acted."""
    for parameter in module.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)


def as_batch(transitions):
    moments = {"now": "now", "bootstrap": "next"}
    views = {
        name: {"pixels": transitions.observations[moment]["pixels"] / 255}
        for name, moment in moments.items()
    }
    return Batch(views, {}, *transitions[1:])


def gradient(loss, modules):
    parameters = [p for module in modules for p in module.parameters()]
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, parameters)])


def gradient_at_step(optimiser, modules, learner):
    """Their optimisers hold none of our weights, so these stay as they are."""
    found = []

    def take(*_):
        found.append(torch.cat([p.grad.flatten() for m in modules for p in m.parameters()]))
        learner.zero_grad()

    optimiser.register_step_pre_hook(take)
    return found


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_sac_and_td3(name, monkeypatch):
    agent = ready_to_update(Flicker, learner=name, **PLAIN, sac={"temperature": 0.3})
    ours, minibatch = agent.networks.learner, agent.trainer.buffer.minibatch(32, ["now", "next"])
    shake(ours)
    options = {"buffer_size": 10, "tau": 0, "policy_kwargs": {"share_features_extractor": False}}
    if name == "sac":
        model = peer(sb3.SAC, Flicker(), ent_coef=f"auto_{ours.log_temperature.exp()}", **options)
        model.actor.latent_pi = ours.actor.head
        model.actor.mu = Part(lambda output: output[:, :2])
        model.actor.log_std = Part(lambda output: 6 * output[:, 2:].tanh() - 4)
        # They draw for the actor first, and we for the target.
        noises = torch.randn(2, 32, 2)
        monkeypatch.setattr(torch, "randn", partial(lambda it, *_, **__: next(it), iter(noises)))
        draw = partial(lambda it, *_, **__: next(it), iter(noises.flip(0)))
        monkeypatch.setattr(torch.distributions.normal, "_standard_normal", draw)
    else:
        model = peer(sb3.TD3, Flicker(), policy_delay=1, **options)
        slow = ours.target_actor.copy
        model.actor.mu = Part(lambda latent: ours.actor.head(latent).tanh())
        model.actor_target.mu = Part(lambda latent: slow.head(latent).tanh())
        model.actor_target.features_extractor = latents(ours.target.encoder, slow.projection)
    model.actor.features_extractor = latents(ours.critic.encoder, ours.actor.projection)
    for theirs, critic in ((model.critic, ours.critic), (model.critic_target, ours.target)):
        theirs.features_extractor = latents(critic.encoder, critic.projection)
        theirs.q_networks = list(critic.heads)
    monkeypatch.setattr(f"stable_baselines3.{name}.{name}.polyak_update", lambda *_: None)

    now, after = (minibatch.observations[moment]["pixels"] for moment in ("now", "next"))
    ended, reward = (minibatch.discount == 0).float()[:, None], minibatch.reward[:, None]
    assert 0 < ended.mean() < 1
    samples = ReplayBufferSamples(now, minibatch.action, after, ended, reward)
    model.replay_buffer.sample = lambda *_, **__: samples
    targets, mse_loss = [], nn.functional.mse_loss
    monkeypatch.setattr(nn.functional, "mse_loss", lambda q, y: targets.append(y) or mse_loss(q, y))
    for_critic = gradient_at_step(model.critic.optimizer, [ours.critic], ours)
    for_actor = gradient_at_step(model.actor.optimizer, [ours.actor], ours)
    torch.manual_seed(1)
    model.train(gradient_steps=1, batch_size=32)
    logged = model.logger.name_to_value

    torch.manual_seed(1)
    batch, (critic_stage, actor_stage, *others) = as_batch(minibatch), agent.networks.stages()
    critic = critic_stage.loss(batch)
    actor = actor_stage.loss(
        batch._replace(shared={"features": critic.shared["features"].detach()})
    )
    half = 0.5 if name == "sac" else 1  # Their SAC halves its critic's loss. Adam cancels that.
    assert critic.logs["target"].item() == pytest.approx(targets[0].mean().item(), rel=1e-5)
    assert half * critic.value.item() == pytest.approx(logged["train/critic_loss"], rel=1e-5)
    assert actor.value.item() == pytest.approx(logged["train/actor_loss"], rel=1e-4)
    close = partial(torch.testing.assert_close, atol=1e-4, rtol=1e-3)
    close(half * gradient(critic.value, [ours.critic]), for_critic[0])
    close(gradient(actor.value, [ours.actor]), for_actor[0])
    for stage in others:
        # Theirs is linear in the temperature's logarithm, and ours in the temperature.
        loss = stage.loss(batch._replace(shared=actor.shared)).value / ours.log_temperature.exp()
        expected = logged["train/ent_coef_loss"] / ours.log_temperature.item()
        assert loss.item() == pytest.approx(expected, rel=1e-4)


def ppo_peer(ours, env, **options):
    model = peer(sb3.PPO, env, policy_kwargs={"net_arch": []}, **options)
    policy, extractor = model.policy, latents(ours.encoder, ours.projection)
    policy.features_extractor = extractor
    policy.pi_features_extractor = policy.vf_features_extractor = extractor
    policy.action_net, policy.value_net = ours.policy_head, ours.value_head
    if ours.log_std is not None:
        policy.log_std = ours.log_std
    return model


@pytest.mark.parametrize("scale_rewards", [False, True])
def test_gae_over_a_rollout_with_terminations_and_time_limits(scale_rewards):
    makers = [partial(Flicker, name) for name in range(3)]
    vector = partial(gym.vector.SyncVectorEnv, makers, autoreset_mode="SameStep")
    ppo = {"rollout_steps": 40, "gae_lambda": 0.8, "scale_rewards": scale_rewards}
    agent = ready_to_update(vector, learner="ppo", **PLAIN, ppo=ppo)
    columns = agent.trainer.buffer.state_dict()["columns"]
    returns = columns["return"].T[columns["stepped"].T].view(3, 40).T

    envs = VecNormalize(DummyVecEnv(makers), norm_obs=False, norm_reward=scale_rewards, gamma=0.9)
    model = ppo_peer(agent.networks.learner, envs, n_steps=40, batch_size=40, gae_lambda=0.8)
    _, callback = model._setup_learn(120)
    model.collect_rollouts(model.env, callback, model.rollout_buffer, 40)
    assert returns.numpy() == pytest.approx(model.rollout_buffer.returns, abs=1e-4)


@pytest.mark.parametrize("env", [Beacon, TwoButtons])
def test_ppo_loss_and_clipped_gradient(env):
    ppo = {"entropy_weight": 0.03, "value_weight": 0.25, "clip": 0.1, "max_gradient_norm": 0.2}
    agent = ready_to_update(env, learner="ppo", **PLAIN, ppo=ppo, batch_size=32)
    ours, minibatch = agent.networks.learner, agent.trainer.buffer.minibatch(None, ["now"])
    shake(ours)
    old, options = minibatch.recorded, {"ent_coef": 0.03, "vf_coef": 0.25, "clip_range": 0.1}
    spaces = type("Spaces", (Flicker,), {"action_space": Beacon.action_space})()
    if env is TwoButtons:
        spaces.action_space = gym.spaces.Discrete(2)
    model = ppo_peer(
        ours, spaces, n_epochs=1, normalize_advantage=False, max_grad_norm=0.2, **options
    )
    model.policy.ours = ours  # Their clipping then covers the encoder too.
    action = old["sample"].argmax(1) if env is TwoButtons else old["sample"]
    figures = (old[name] for name in ("value", "log_prob", "advantage", "return"))
    samples = RolloutBufferSamples(minibatch.observations["now"]["pixels"], action, *figures)
    model.rollout_buffer.get = lambda _: [samples]
    theirs = gradient_at_step(model.policy.optimizer, [ours], ours)
    model.train()

    engine = agent.trainer.engine
    found = gradient_at_step(engine.optimisers["ppo"], [ours], ours)
    engine.update(lambda *_: minibatch)
    logs, logged = engine.logs(), model.logger.name_to_value
    assert 0 < logs["ppo/clipped"] < 1
    assert logs["ppo/gradient_norm"] > 0.2
    names = {"loss": "loss", "policy": "policy_gradient_loss", "value": "value_loss"}
    for name, theirs_name in (names | {"kl": "approx_kl", "clipped": "clip_fraction"}).items():
        assert logs[f"ppo/{name}"] == pytest.approx(logged[f"train/{theirs_name}"], abs=1e-5)
    assert logs["ppo/entropy"] == pytest.approx(-logged["train/entropy_loss"])
    torch.testing.assert_close(found, theirs, atol=1e-6, rtol=1e-3)
