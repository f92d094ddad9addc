"""Twin Delayed DDPG (Fujimoto et al., 2018), from pixels."""

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from unswayed.engine.stages import Batch, Loss
from unswayed.learners.twin_critic import TwinCritic, TwinCriticSettings
from unswayed.nn.averaging import Momentum
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import Observation, Spec


class TD3Settings(TwinCriticSettings):
    """Twin Delayed DDPG."""

    target_rate: float = Field(default=0.005, gt=0, le=1)
    """How far the target networks move towards the trained ones."""
    noise: NonNegativeFloat = 0.1
    """Deviation of the exploration noise, for actions in [-1, 1]."""
    target_noise: NonNegativeFloat = 0.2
    """Deviation of the noise that smooths the target's action."""
    target_noise_clip: NonNegativeFloat = 0.5
    """Its bound."""


def smoothed(action: Tensor, noise: Tensor, clip: float) -> Tensor:
    return (action + noise.clamp(-clip, clip)).clamp(-1, 1)


class TD3(TwinCritic):
    settings: TD3Settings

    def __init__(self, encoder: Encoder, spec: Spec, settings: TD3Settings) -> None:
        super().__init__(encoder, spec, settings, actor_outputs=spec.action_size)
        self.target_actor = Momentum(self.actor, settings.target_rate)

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        action = self._actor_output(observation, averaged=deterministic).tanh()
        if deterministic:
            return action
        return (action + self.settings.noise * torch.randn_like(action)).clamp(-1, 1)

    def after_actor(self) -> None:
        super().after_actor()
        self.target_actor.follow()

    def next_value(self, later: Observation) -> Tensor:
        s, inputs = self.settings, (self.target.encoder(later), self._vectors(later))
        action = self.target_actor(*inputs).tanh()
        action = smoothed(action, s.target_noise * torch.randn_like(action), s.target_noise_clip)
        return self.target(*inputs, action).amin(0)

    def actor_loss(self, batch: Batch, seen: Tensor) -> Loss:
        features, vectors = batch.shared["features"], self._vectors(batch.views["now"])
        first_q, _ = self.critic(features, vectors, self.actor(seen, vectors).tanh())
        return Loss(-batch.mean(first_q))
