"""Twin Delayed DDPG (Fujimoto et al., 2018), from pixels."""

from unswayed.nn.readings import Readings
from unswayed.nn.observations import CRITIC, POLICY
from unswayed.settings.learners import TD3Settings
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from unswayed.engine.stages import Batch, Loss
from unswayed.learners.twin_critic import TwinCritic, TwinCriticSettings
from unswayed.nn.averaging import Momentum
from unswayed.nn.encoders import Encoder
from unswayed.nn.observations import Observation, Spec




def smoothed(action: Tensor, noise: Tensor, clip: float) -> Tensor:
    return (action + noise.clamp(-clip, clip)).clamp(-1, 1)


class TD3(TwinCritic):
    settings: TD3Settings

    def __init__(self, encoder: Encoder, readings: Readings, spec: Spec, settings: TD3Settings) -> None:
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
        s, inputs = self.settings, (self.target.encoder(later), self._vectors(later))
        action = self.target_actor(*inputs).tanh()
        action = smoothed(action, s.target_noise * torch.randn_like(action), s.target_noise_clip)
        return self.target(*inputs, action).amin(0)

    def actor_loss(self, batch: Batch, seen: Tensor) -> Loss:
        features, vectors = batch.shared["features"], self._vectors(batch.views["now"])
        first_q, _ = self.critic(features, vectors, self.actor(seen, vectors).tanh())
        return Loss(-batch.mean(first_q))
