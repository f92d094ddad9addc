"""What SAC and TD3 share: two Q functions, their EMA target, and the loss that trains the encoder.

The actor reads the encoder's features and never moves them.
"""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Reading, Stage, View
from unswayed.errors import UnswayedError
from unswayed.learners.base import Learner
from unswayed.nn.averaging import PolynomialAverage
from unswayed.nn.encoders import Encoder
from unswayed.nn.heads import mlp
from unswayed.nn.observations import CRITIC, POLICY, Observation, Spec
from unswayed.nn.readings import Readings
from unswayed.settings.learners import TwinCriticSettings


def critic_target(reward: Tensor, discount: Tensor, next_values: Tensor) -> Tensor:
    """Returns the TD target, averaged over the views in `next_values`, (views, batch)."""
    return reward + discount * next_values.mean(0)


def critic_loss(qs: Tensor, target: Tensor) -> Tensor:
    """Returns the squared TD error, summed over the first axis: both Q values of each view."""
    return (qs - target).square().sum(0)


class Critic(nn.Module):
    def __init__(self, encoder: Encoder, spec: Spec, hidden: int, layer_norm: bool) -> None:
        super().__init__()
        self.encoder, self.projection = encoder, encoder.projection()
        inputs = encoder.latent_size + spec.readings_in(CRITIC) + spec.action_size
        self.heads = nn.ModuleList(
            mlp(inputs, hidden, hidden, 1, layer_norm=layer_norm) for _ in range(2)
        )

    def forward(self, features: Tensor, vectors: list[Tensor], action: Tensor) -> Tensor:
        """Returns both Q values, (2, batch)."""
        inputs = torch.cat([self.projection(features), *vectors, action], dim=1)
        return torch.stack([head(inputs).squeeze(1) for head in self.heads])


class Actor(nn.Module):
    def __init__(self, encoder: Encoder, spec: Spec, hidden: int, outputs: int) -> None:
        super().__init__()
        self.projection = encoder.projection()
        self.head = mlp(encoder.latent_size + spec.readings_in(POLICY), hidden, hidden, outputs)

    def forward(self, features: Tensor, vectors: list[Tensor]) -> Tensor:
        return self.head(torch.cat([self.projection(features), *vectors], dim=1))


class TwinCritic(Learner):
    on_policy = False
    settings: TwinCriticSettings

    def __init__(
        self,
        encoder: Encoder,
        readings: Readings,
        spec: Spec,
        settings: TwinCriticSettings,
        actor_outputs: int,
    ) -> None:
        super().__init__(encoder, readings, spec, settings)
        self.critic = Critic(encoder, spec, settings.hidden_size, settings.critic_layer_norm)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.actor = Actor(encoder, spec, settings.hidden_size, actor_outputs)
        self.average = (
            PolynomialAverage(nn.ModuleList([encoder, self.actor]))
            if settings.average_policy
            else None
        )

    def next_value(self, later: Observation) -> Tensor:
        """Returns the value of the observation that the TD target bootstraps from."""
        raise NotImplementedError

    def actor_loss(self, batch: Batch, actor_features: Tensor) -> Loss:
        """Returns the loss of acting on `actor_features`. The critic reads the first view."""
        raise NotImplementedError

    def fit_actor(self, batch: Batch) -> Loss:
        weak = self.actor_loss(batch, batch.shared["features"])
        if not self.settings.strong_actor:
            return weak
        strong = self.actor_loss(batch, batch.shared["strong_features"])
        return weak._replace(value=(weak.value + strong.value) / 2)

    def after_actor(self) -> None:
        if self.average:
            self.average.follow()

    def trained_encoder(self) -> tuple[Encoder, nn.Module]:
        return self.critic.encoder, self.critic.projection

    def latent(self, observation: Observation) -> Tensor:
        encoder, actor = self._policy(averaged=True)
        return actor.projection(encoder(observation))

    def adopt_average(self) -> None:
        if self.average:
            self.average.adopt()
        self.average = None

    def stages(self, reading: Reading) -> list[Stage]:
        s = self.settings
        if s.strong_views:
            # SPD's strong view is this one too, if the kinds are the same, and is then made once.
            fitted = (*reading.now, View("now", True, s.strong_views, draw=1))
            weight = reading.weight * len(reading.now) / len(fitted)
            reading = Reading(fitted, reading.bootstrap, weight)
        if s.strong_actor and len(reading.now) == 1:
            raise UnswayedError("strong_actor needs a strong view. Set strong_views, or use svea.")
        now = {f"now{index or ''}": view for index, view in enumerate(reading.now)}
        later = {f"bootstrap{index or ''}": view for index, view in enumerate(reading.bootstrap)}
        targets, sources = list(self.target.parameters()), list(self.critic.parameters())

        def fit_critic(batch: Batch) -> Loss:
            views = ([batch.views[name] for name in names] for names in (now, later))
            return self._fit_critic(batch, *views, weight=reading.weight)

        return [
            Stage(
                "critic",
                fit_critic,
                [self.critic],
                s.learning_rate,
                views=now | later,
                after=partial(torch._foreach_lerp_, targets, sources, s.target_rate),
                after_period=s.target_period,
            ),
            Stage(
                "actor",
                self.fit_actor,
                [self.actor.head if self.critic.encoder.shares_projection else self.actor],
                s.learning_rate,
                views={"now": reading.now[0]},
                period=s.actor_period,
                after=self.after_actor,
            ),
        ]

    def _fit_critic(
        self, batch: Batch, now: list[Observation], later: list[Observation], *, weight: float
    ) -> Loss:
        with torch.no_grad():
            next_values = torch.stack([self.next_value(view) for view in later])
            reward = self.settings.reward_scale * batch.reward
            target = critic_target(reward, batch.discount, next_values)
        features = [self.critic.encoder(view) for view in now]
        readings = self.readings(now[0], CRITIC)
        qs = torch.cat([self.critic(f, readings, batch.action) for f in features])
        loss = weight * batch.mean(critic_loss(qs, target))
        shared = {"features": features[0], "strong_features": features[-1]}
        return Loss(loss, {"target": batch.mean(target)}, shared)

    def _actor_output(self, observation: Observation, averaged: bool) -> Tensor:
        encoder, actor = self._policy(averaged)
        return actor(encoder(observation), self.readings(observation, POLICY))

    def _policy(self, averaged: bool) -> Any:
        """Returns the policy's encoder and actor, or their averaged copies."""
        return self.average.copy if averaged and self.average else (self.critic.encoder, self.actor)
