"""Proximal Policy Optimisation (Schulman et al., 2017), for discrete and continuous actions.

Policy and value share the encoder and its projection, and one loss trains them all.
"""

import torch
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Reading, Stage
from unswayed.errors import UnswayedError
from unswayed.learners.base import Learner
from unswayed.nn.distributions import Categorical, Distribution, Gaussian
from unswayed.nn.encoders import Encoder
from unswayed.nn.heads import mlp
from unswayed.nn.observations import CRITIC, POLICY, Observation, Spec
from unswayed.nn.readings import Readings
from unswayed.settings.learners import PPOSettings


def policy_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Returns the clipped surrogate objective (equation 7), negated."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: float | None) -> Tensor:
    """Returns the squared error or, with `clip`, the larger of it and the clipped value's."""
    error = (value - target).square()
    if clip is None:
        return error
    return error.maximum((old_value + (value - old_value).clamp(-clip, clip) - target).square())


class PPO(Learner):
    on_policy, takes_discrete = True, True
    settings: PPOSettings

    def __init__(
        self, encoder: Encoder, readings: Readings, spec: Spec, settings: PPOSettings
    ) -> None:
        super().__init__(encoder, readings, spec, settings)
        self.encoder, self.projection = encoder, encoder.projection()
        inputs = {
            group: encoder.latent_size + spec.readings_in(group) for group in (POLICY, CRITIC)
        }
        # A small last layer starts the policy off the same in every state.
        hidden = settings.hidden_sizes
        self.policy_head = mlp(inputs[POLICY], *hidden, spec.action_size, last_gain=0.01)
        self.value_head = mlp(inputs[CRITIC], *hidden, 1)
        self.log_std = None if spec.discrete else nn.Parameter(torch.zeros(spec.action_size))

    def heads(self, features: Tensor, observation: Observation) -> tuple[Distribution, Tensor]:
        """Returns the policy and the value. Only the readings of `observation` are read."""
        latent = self.projection(features)
        policy = self.policy(latent, observation)
        inputs = torch.cat([latent, *self.readings(observation, CRITIC)], dim=1)
        return policy, self.value_head(inputs).squeeze(1)

    def policy(self, latent: Tensor, observation: Observation) -> Distribution:
        output = self.policy_head(torch.cat([latent, *self.readings(observation, POLICY)], dim=1))
        if self.log_std is None:
            return Categorical(output.log_softmax(1))
        return Gaussian(output, self.log_std.expand_as(output))

    def trained_encoder(self) -> tuple[Encoder, nn.Module]:
        return self.encoder, self.projection

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        policy = self.policy(self.latent(observation), observation)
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
