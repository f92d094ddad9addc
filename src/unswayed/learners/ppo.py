"""Proximal Policy Optimisation (Schulman et al., 2017), for discrete and continuous actions.

Policy and value share the encoder and its projection, and one loss trains them all.
"""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Reading, Stage
from unswayed.errors import UnswayedError
from unswayed.learners.base import Learner
from unswayed.nn.distributions import Categorical, Distribution, Gaussian
from unswayed.nn.encoders import Encoder
from unswayed.nn.heads import mlp
from unswayed.nn.observations import Observation, Spec
from unswayed.settings.section import Section


class PPOSettings(Section):
    """Proximal Policy Optimisation. Its minibatch is --batch-size."""

    rollout_steps: PositiveInt = Field(default=2048, le=10**7)
    """Steps of each env in a rollout."""
    epochs: PositiveInt = Field(default=10, le=1000)
    """Passes over each rollout."""
    learning_rate: PositiveFloat = 3e-4
    """Of policy, value and encoder."""
    hidden_sizes: tuple[Annotated[int, Field(ge=1, le=8192)], ...] = (256, 256)
    """Hidden layers of the policy's head, and of the value's."""
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    """Of generalised advantage estimation."""
    clip: PositiveFloat = 0.2
    """How far the probability ratio may leave 1."""
    clip_value: bool = False
    """Clip the value's change by as much."""
    value_weight: NonNegativeFloat = 0.5
    """Of the value's squared error."""
    entropy_weight: NonNegativeFloat = 0.0
    """Of the entropy bonus."""
    max_gradient_norm: PositiveFloat = 0.5
    """Gradients are scaled down to it."""
    scale_rewards: bool = True
    """Divide rewards by the running deviation of the return. Reported returns are raw."""
    scale_discount: float | None = Field(default=None, ge=0, le=1)
    """The discount of that return. By default --discount."""


def policy_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Equation 7, negated."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: float | None) -> Tensor:
    error = (value - target).square()
    if clip is None:
        return error
    return error.maximum((old_value + (value - old_value).clamp(-clip, clip) - target).square())


class PPO(Learner):
    on_policy, takes_discrete = True, True
    settings: PPOSettings

    def __init__(self, encoder: Encoder, spec: Spec, settings: PPOSettings) -> None:
        super().__init__(encoder, spec, settings)
        self.encoder, self.projection = encoder, encoder.projection()
        inputs = encoder.latent_size + sum(spec.vectors.values())
        # A small last layer starts the policy off the same in every state.
        self.policy_head = mlp(inputs, *settings.hidden_sizes, spec.action_size, last_gain=0.01)
        self.value_head = mlp(inputs, *settings.hidden_sizes, 1)
        self.log_std = None if spec.discrete else nn.Parameter(torch.zeros(spec.action_size))

    def heads(self, features: Tensor, observation: Observation) -> tuple[Distribution, Tensor]:
        """The policy and the value. Only the vectors of `observation` are read."""
        inputs = torch.cat([self.projection(features), *self._vectors(observation)], dim=1)
        output, value = self.policy_head(inputs), self.value_head(inputs).squeeze(1)
        if self.log_std is None:
            return Categorical(output.log_softmax(1)), value
        return Gaussian(output, self.log_std.expand_as(output)), value

    def trained_encoder(self) -> tuple[Encoder, nn.Module]:
        return self.encoder, self.projection

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        policy, _ = self.heads(self.encoder(observation), observation)
        return (policy.mode() if deterministic else policy.sample()).clamp(-1, 1)

    def explore(self, observation: Observation) -> dict[str, Tensor]:
        policy, value = self.heads(self.encoder(observation), observation)
        sample = policy.sample()
        recorded = {"sample": sample, "log_prob": policy.log_prob(sample), "value": value}
        return {"action": sample.clamp(-1, 1), **recorded}

    def value(self, observation: Observation) -> Tensor:
        return self.heads(self.encoder(observation), observation)[1]

    def stages(self, reading: Reading) -> list[Stage]:
        if len(reading.now) > 1:
            raise UnswayedError("ppo reads one view, and this method gives it several")
        (view,), s = reading.now, self.settings
        stage = Stage(
            "ppo",
            self.fit,
            [self],
            s.learning_rate,
            views={"now": view},
            max_gradient_norm=s.max_gradient_norm,
            adam_epsilon=1e-5,
        )
        return [stage]

    def fit(self, batch: Batch) -> Loss:
        s, old = self.settings, batch.recorded
        features = self.encoder(batch.views["now"])
        policy, value = self.heads(features, batch.views["now"])
        log_ratio = policy.log_prob(old["sample"]) - old["log_prob"]
        ratio, value_clip = log_ratio.exp(), s.clip if s.clip_value else None
        per_sample = {
            "policy": policy_loss(ratio, old["advantage"], s.clip),
            "value": value_loss(value, old["value"], old["return"], value_clip),
            "entropy": policy.entropy(),
            "kl": ratio - 1 - log_ratio,
            "clipped": ((ratio - 1).abs() > s.clip).float(),
        }
        logs = {name: batch.mean(values) for name, values in per_sample.items()}
        loss = logs["policy"] + s.value_weight * logs["value"] - s.entropy_weight * logs["entropy"]
        return Loss(loss, logs, shared={"features": features})
