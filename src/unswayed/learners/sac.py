"""Soft Actor-Critic from pixels (Haarnoja et al., 2018; Yarats et al., 2019).

The critic's loss trains the encoder. The actor reads the encoder's features and never moves them.
"""

import copy
import math
from functools import partial

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Stage, View
from unswayed.nn.averaging import RecentAverage
from unswayed.nn.distributions import squashed_gaussian
from unswayed.nn.encoders import Encoder
from unswayed.nn.heads import mlp
from unswayed.nn.observations import Observation, Spec
from unswayed.section import Section

LOG_STD_LOW, LOG_STD_HIGH = -10, 2


class SACSettings(Section):
    """Soft Actor-Critic."""

    learning_rate: PositiveFloat = 1e-3
    """Of actor, critic and encoder."""
    hidden_size: PositiveInt = Field(default=256, le=8192)
    """Width of the actor's and the critic's two hidden layers."""
    critic_layer_norm: bool = False
    """LayerNorm after the critic's hidden layers."""
    target_rate: float = Field(default=0.01, gt=0, le=1)
    """How far the target critic moves towards the critic."""
    target_period: PositiveInt = 2
    """Updates between its moves."""
    actor_period: PositiveInt = 2
    """Updates between steps of the actor and the temperature."""
    temperature: PositiveFloat = 0.1
    """The entropy's weight at the start."""
    temperature_learning_rate: PositiveFloat = 1e-3
    """Of the temperature's logarithm."""
    reward_scale: PositiveFloat = 1.0
    """Multiplies the rewards that the critic learns from. Reported returns are raw."""
    average_policy: bool = False
    """Deterministic actions come from weights averaged over about the last tenth of training."""


def soft_target(
    reward: Tensor, discount: Tensor, next_qs: Tensor, next_log_prob: Tensor, temperature: Tensor
) -> Tensor:
    return reward + discount * (next_qs.amin(0) - temperature * next_log_prob)


def critic_loss(qs: Tensor, target: Tensor) -> Tensor:
    return (qs - target).square().sum(0)


def actor_loss(qs: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    return temperature * log_prob - qs.amin(0)


def temperature_loss(temperature: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    return temperature * (-log_prob - target_entropy)


class Actor(nn.Module):
    def __init__(self, encoder: Encoder, spec: Spec, hidden: int) -> None:
        super().__init__()
        self.projection = encoder.projection()
        inputs = encoder.latent_size + sum(spec.vectors.values())
        self.head = mlp(inputs, hidden, hidden, 2 * spec.action_size)

    def forward(self, features: Tensor, vectors: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The mean and log deviation of the action, before its tanh."""
        inputs = torch.cat([self.projection(features), *vectors], dim=1)
        mean, spread = self.head(inputs).chunk(2, dim=1)
        return mean, LOG_STD_LOW + (LOG_STD_HIGH - LOG_STD_LOW) / 2 * (spread.tanh() + 1)

    def sample(self, features: Tensor, vectors: list[Tensor]) -> tuple[Tensor, Tensor]:
        mean, log_std = self(features, vectors)
        return squashed_gaussian(mean, log_std, torch.randn(mean.shape, device=mean.device))


class Critic(nn.Module):
    def __init__(self, encoder: Encoder, spec: Spec, hidden: int, layer_norm: bool) -> None:
        super().__init__()
        self.encoder, self.projection = encoder, encoder.projection()
        inputs = encoder.latent_size + sum(spec.vectors.values()) + spec.action_size
        self.heads = nn.ModuleList(
            mlp(inputs, hidden, hidden, 1, layer_norm=layer_norm) for _ in range(2)
        )

    def forward(self, features: Tensor, vectors: list[Tensor], action: Tensor) -> Tensor:
        """Both Q values, (2, batch)."""
        inputs = torch.cat([self.projection(features), *vectors, action], dim=1)
        return torch.stack([head(inputs).squeeze(1) for head in self.heads])


class SAC(nn.Module):
    def __init__(self, encoder: Encoder, spec: Spec, settings: SACSettings) -> None:
        super().__init__()
        self.settings, self.shares_projection = settings, encoder.shares_projection
        self.vector_names, self.target_entropy = list(spec.vectors), -spec.action_size
        self.critic = Critic(encoder, spec, settings.hidden_size, settings.critic_layer_norm)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.actor = Actor(encoder, spec, settings.hidden_size)
        self.average = (
            RecentAverage(nn.ModuleList([encoder, self.actor])) if settings.average_policy else None
        )
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.temperature)))

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        vectors = self._vectors(observation)
        if not deterministic:
            return self.actor.sample(self.critic.encoder(observation), vectors)[0]
        encoder, actor = self.average.copy if self.average else (self.critic.encoder, self.actor)
        return actor(encoder(observation), vectors)[0].tanh()

    def stages(self, now: View, bootstrap: View) -> list[Stage]:
        s = self.settings
        actor = self.actor.head if self.shares_projection else self.actor
        targets, sources = list(self.target.parameters()), list(self.critic.parameters())
        return [
            Stage(
                "critic",
                self.fit_critic,
                [self.critic],
                s.learning_rate,
                views={"now": now, "bootstrap": bootstrap},
                after=partial(torch._foreach_lerp_, targets, sources, s.target_rate),
                after_period=s.target_period,
            ),
            Stage(
                "actor",
                self.fit_actor,
                [actor],
                s.learning_rate,
                views={"now": now},
                period=s.actor_period,
                after=self.average.follow if self.average else None,
            ),
            Stage(
                "temperature",
                self.fit_temperature,
                [self.log_temperature],
                s.temperature_learning_rate,
                period=s.actor_period,
            ),
        ]

    def fit_critic(self, batch: Batch) -> Loss:
        now, later = batch.views["now"], batch.views["bootstrap"]
        with torch.no_grad():
            action, log_prob = self.actor.sample(self.critic.encoder(later), self._vectors(later))
            next_qs = self.target(self.target.encoder(later), self._vectors(later), action)
            reward, temperature = self.settings.reward_scale * batch.reward, self._temperature()
            target = soft_target(reward, batch.discount, next_qs, log_prob, temperature)
        features = self.critic.encoder(now)
        qs = self.critic(features, self._vectors(now), batch.action)
        loss = batch.mean(critic_loss(qs, target))
        return Loss(loss, {"target": batch.mean(target)}, shared={"features": features})

    def fit_actor(self, batch: Batch) -> Loss:
        inputs = batch.shared["features"], self._vectors(batch.views["now"])
        action, log_prob = self.actor.sample(*inputs)
        loss = actor_loss(self.critic(*inputs, action), log_prob, self._temperature().detach())
        logs = {"entropy": -batch.mean(log_prob.detach())}
        return Loss(batch.mean(loss), logs, shared={"log_prob": log_prob})

    def fit_temperature(self, batch: Batch) -> Loss:
        temperature = self._temperature()
        loss = temperature_loss(temperature, batch.shared["log_prob"], self.target_entropy)
        return Loss(batch.mean(loss), {"value": temperature.detach()})

    def _temperature(self) -> Tensor:
        return self.log_temperature.exp()

    def _vectors(self, observation: Observation) -> list[Tensor]:
        return [observation[name] for name in self.vector_names]
