"""Soft Actor-Critic from the simulator's state, made to learn in minutes on one core.

Its critics are small, are computed as one batch, and predict a distribution over returns, as in C51
(Bellemare et al., 2017). It uses their mean, where SAC takes their minimum.
"""

import math
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from unswayed.engine.stages import Batch, Loss, Reading, Stage, View
from unswayed.errors import UnswayedError
from unswayed.learners.base import Learner
from unswayed.learners.sac import temperature_loss
from unswayed.nn.averaging import PolynomialAverage
from unswayed.nn.distributions import squashed_gaussian
from unswayed.nn.encoders import Encoder
from unswayed.nn.heads import Ensemble
from unswayed.nn.observations import POLICY, Observation, Spec
from unswayed.nn.readings import Readings
from unswayed.settings.learners import StateSACSettings

LOG_STD_LOW, LOG_STD_HIGH = -5, 2
LOWEST, HIGHEST = -20, 100
"""The range of the atoms. Rewards are scaled so that no return exceeds it."""


def projected(probabilities: Tensor, values: Tensor, atoms: Tensor) -> Tensor:
    """Shares the probability of each value between the two atoms on either side of it."""
    last = atoms.shape[0] - 1
    place = ((values - atoms[0]) * (last / (atoms[-1] - atoms[0]))).clamp(0, last)
    below = place.floor().clamp(max=last - 1)
    upper, index = probabilities * (place - below), below.long()
    result = torch.zeros_like(upper).scatter_add_(1, index, probabilities - upper)
    return result.scatter_add_(1, index + 1, upper)


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Returns the critics' loss, summed over them."""
    return -(target * logits.log_softmax(-1)).sum((0, 2))


class StateSAC(Learner):
    on_policy, favours_recent = False, True
    settings: StateSACSettings
    atoms: Tensor
    largest_value: Tensor

    def __init__(
        self, encoder: Encoder, readings: Readings, spec: Spec, settings: StateSACSettings
    ) -> None:
        super().__init__(encoder, readings, spec, settings)
        if spec.cameras:
            raise UnswayedError("state-sac learns from the state alone. Use --preset teacher.")
        state, actions, width = spec.readings_in(POLICY), spec.action_size, settings.hidden_size
        self.encoder, self._action_size = encoder, actions
        self.actor = Ensemble(1, state, width, width, 2 * actions, last_gain=0.1)
        self.critics = Ensemble(2, state + actions, width, width, settings.atoms)
        self.targets = deepcopy(self.critics).requires_grad_(False)
        self.average = PolynomialAverage(nn.ModuleList([self.actor]))
        self.log_temperature = nn.Parameter(torch.tensor(math.log(settings.temperature)))
        self.register_buffer("atoms", torch.linspace(LOWEST, HIGHEST, settings.atoms))
        self.register_buffer("largest_value", torch.tensor(1e-3))

    def trained_encoder(self) -> tuple[Encoder, nn.Module]:
        return self.encoder, nn.Identity()

    def latent(self, observation: Observation) -> Tensor:
        return torch.cat(self.readings(observation, POLICY), dim=1)

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        if deterministic:
            return self.average.copy[0](self.latent(observation))[0, :, : self._action_size].tanh()
        return self._sample(self.latent(observation))[0]

    def exploration_state(self, envs: int) -> dict[str, Tensor]:
        self._noise = self.atoms.new_zeros(envs, self._action_size)
        return {"noise": self._noise}

    def explore(self, observation: Observation) -> dict[str, Tensor]:
        kept, fresh = self.settings.noise_correlation, torch.randn_like(self._noise)
        self._noise.mul_(kept).add_(fresh, alpha=math.sqrt(1 - kept**2))
        return {"action": self._sample(self.latent(observation), self._noise)[0]}

    def stages(self, reading: Reading) -> list[Stage]:
        s, rate = self.settings, self.settings.learning_rate
        targets, sources = list(self.targets.parameters()), list(self.critics.parameters())
        decaying = partial(Stage, learning_rate=rate, weight_decay=s.weight_decay)
        return [
            decaying(
                "critic",
                self.fit_critics,
                [self.critics],
                views={"now": View(), "later": View("bootstrap")},
                after=partial(torch._foreach_lerp_, targets, sources, s.target_rate),
                after_period=2,
            ),
            decaying("actor", self.fit_actor, [self.actor], period=2, after=self.average.follow),
            Stage("temperature", self.fit_temperature, [self.log_temperature], rate, period=2),
        ]

    def fit_critics(self, batch: Batch) -> Loss:
        with torch.no_grad():
            state, later = self.latent(batch.views["now"]), self.latent(batch.views["later"])
            action, log_prob = self._sample(later)
            probabilities = self.targets(torch.cat([later, action], 1)).softmax(-1).mean(0)
            bonus = -self.log_temperature.exp() * log_prob
            reward = self._scaled_reward(batch) + batch.discount * bonus
            values = torch.addcmul(reward[:, None], batch.discount[:, None], self.atoms)
            target = projected(probabilities, values, self.atoms)
        logits = self.critics(torch.cat([state, batch.action], 1))
        return Loss(cross_entropy(logits, target).mean(), shared={"state": state})

    def fit_actor(self, batch: Batch) -> Loss:
        state = batch.shared["state"]
        action, log_prob = self._sample(state)
        value = (self.critics(torch.cat([state, action], 1)).softmax(-1) @ self.atoms).mean()
        entropy = -log_prob.mean()
        loss = -value - self.log_temperature.detach().exp() * entropy
        return Loss(loss, {"entropy": entropy.detach()}, shared={"entropy": entropy})

    def fit_temperature(self, batch: Batch) -> Loss:
        temperature = self.log_temperature.exp()
        loss = temperature_loss(temperature, -batch.shared["entropy"], -self._action_size)
        return Loss(loss, {"value": temperature.detach()})

    def _scaled_reward(self, batch: Batch) -> Tensor:
        """Scales rewards so that the largest so far, if it went on for ever, is the top atom."""
        for_ever = batch.reward.abs() / (1 - batch.discount).clamp(min=1e-3)
        self.largest_value.clamp_(min=for_ever.max())
        return batch.reward * (HIGHEST / self.largest_value)

    def _sample(self, state: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mean, raw_log_std = self.actor(state)[0].chunk(2, dim=1)
        log_std = LOG_STD_LOW + (LOG_STD_HIGH - LOG_STD_LOW) / 2 * (raw_log_std.tanh() + 1)
        return squashed_gaussian(mean, log_std, torch.randn_like(mean) if noise is None else noise)
