"""Twin Delayed DDPG (Fujimoto et al., 2018), from pixels."""

import torch
from torch import Tensor

from unswayed.engine.stages import Batch, Loss
from unswayed.learners.twin_critic import TwinCritic
from unswayed.nn.averaging import Momentum
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import CRITIC, POLICY, Observation, Spec
from unswayed.nn.readings import Readings
from unswayed.settings.learners import TD3Settings


def smoothed(action: Tensor, noise: Tensor, clip: float) -> Tensor:
    """Adds clipped noise to an action, for target policy smoothing."""
    return (action + noise.clamp(-clip, clip)).clamp(-1, 1)


class TD3(TwinCritic):
    settings: TD3Settings

    def __init__(
        self, encoder: Encoder, readings: Readings, spec: Spec, settings: TD3Settings
    ) -> None:
        super().__init__(encoder, readings, spec, settings, actor_outputs=spec.action_size)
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
        s, features = self.settings, self.target.encoder(later)
        action = self.target_actor(features, self.readings(later, POLICY)).tanh()
        action = smoothed(action, s.target_noise * torch.randn_like(action), s.target_noise_clip)
        return self.target(features, self.readings(later, CRITIC), action).amin(0)

    def actor_loss(self, batch: Batch, actor_features: Tensor) -> Loss:
        features, now = batch.shared["features"], batch.views["now"]
        action = self.actor(actor_features, self.readings(now, POLICY)).tanh()
        first_q, _ = self.critic(features, self.readings(now, CRITIC), action)
        return Loss(-batch.mean(first_q))
