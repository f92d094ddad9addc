"""Soft Actor-Critic from pixels (Haarnoja et al., 2018; Yarats et al., 2019)."""

import math

import torch
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Reading, Stage
from unswayed.learners.twin_critic import TwinCritic
from unswayed.nn.distributions import squashed_gaussian
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import CRITIC, POLICY, Observation, Spec
from unswayed.nn.readings import Readings
from unswayed.settings.learners import SACSettings

LOG_STD_LOW, LOG_STD_HIGH = -10, 2


def soft_value(qs: Tensor, log_prob: Tensor, temperature: Tensor) -> Tensor:
    """Returns min Q plus the entropy bonus, which is the critic's target and the actor's aim."""
    return qs.amin(0) - temperature * log_prob


def temperature_loss(temperature: Tensor, log_prob: Tensor, target_entropy: float) -> Tensor:
    return temperature * (-log_prob - target_entropy)


def sample(actor_output: Tensor) -> tuple[Tensor, Tensor]:
    """Samples an action, and returns it with its log-probability."""
    mean, raw_log_std = actor_output.chunk(2, dim=1)
    log_std = LOG_STD_LOW + (LOG_STD_HIGH - LOG_STD_LOW) / 2 * (raw_log_std.tanh() + 1)
    return squashed_gaussian(mean, log_std, torch.randn(mean.shape, device=mean.device))


class SAC(TwinCritic):
    settings: SACSettings

    def __init__(
        self, encoder: Encoder, readings: Readings, spec: Spec, settings: SACSettings
    ) -> None:
        super().__init__(encoder, readings, spec, settings, actor_outputs=2 * spec.action_size)
        self.target_entropy = -spec.action_size
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.temperature)))

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        output = self._actor_output(observation, averaged=deterministic)
        return output.chunk(2, dim=1)[0].tanh() if deterministic else sample(output)[0]

    def stages(self, reading: Reading) -> list[Stage]:
        s = self.settings
        temperature = Stage(
            "temperature",
            self.fit_temperature,
            [self.log_temperature],
            s.temperature_learning_rate,
            period=s.actor_period,
        )
        return [*super().stages(reading), temperature]

    def next_value(self, later: Observation) -> Tensor:
        action, log_prob = sample(self._actor_output(later, averaged=False))
        qs = self.target(self.target.encoder(later), self.readings(later, CRITIC), action)
        return soft_value(qs, log_prob, self.log_temperature.exp())

    def actor_loss(self, batch: Batch, actor_features: Tensor) -> Loss:
        features, now = batch.shared["features"], batch.views["now"]
        action, log_prob = sample(self.actor(actor_features, self.readings(now, POLICY)))
        temperature = self.log_temperature.detach().exp()
        qs = self.critic(features, self.readings(now, CRITIC), action)
        value = soft_value(qs, log_prob, temperature)
        logs = {"entropy": -batch.mean(log_prob.detach())}
        return Loss(-batch.mean(value), logs, shared={"log_prob": log_prob})

    def fit_temperature(self, batch: Batch) -> Loss:
        temperature = self.log_temperature.exp()
        loss = temperature_loss(temperature, batch.shared["log_prob"], self.target_entropy)
        return Loss(batch.mean(loss), {"value": temperature.detach()})
