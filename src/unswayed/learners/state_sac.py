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
from unswayed.nn.averaging import PolynomialAverage
from unswayed.nn.distributions import squashed_gaussian
from unswayed.nn.encoders import Encoder
from unswayed.nn.heads import Ensemble
from unswayed.nn.observations import POLICY, Observation, Spec
from unswayed.nn.readings import Readings
from unswayed.settings.learners import StateSACSettings

LOG_STD_LOW, LOG_STD_HIGH = -5, 2
LARGEST_VALUE, LEAST_REACH = 100, 20
"""Rewards are scaled so that no return is larger than the first. The atoms reach at least the
second on both sides of zero, which leaves room for the entropy bonus."""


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
    on_policy = False
    settings: StateSACSettings
    extremes: Tensor
    """The lowest and the highest return that the rewards so far could add up to."""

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
        self.register_buffer("extremes", torch.tensor([0, 1e-9]))

    def trained_encoder(self) -> tuple[Encoder, nn.Module]:
        return self.encoder, nn.Identity()

    def latent(self, observation: Observation) -> Tensor:
        return torch.cat(self.readings(observation, POLICY), dim=1)

    def act(self, observation: Observation, deterministic: bool) -> Tensor:
        if deterministic:
            return self.average.copy[0](self.latent(observation))[0, :, : self._action_size].tanh()
        return self._sample(self.latent(observation))[0]

    def exploration_state(self, envs: int) -> dict[str, Tensor]:
        self._noise = self.extremes.new_zeros(envs, self._action_size)
        return {"noise": self._noise}

    def explore(self, observation: Observation) -> dict[str, Tensor]:
        kept, fresh = self.settings.noise_correlation, torch.randn_like(self._noise)
        self._noise.mul_(kept).add_(fresh, alpha=math.sqrt(1 - kept**2))
        return {"action": self._sample(self.latent(observation), self._noise)[0]}

    def stages(self, reading: Reading) -> list[Stage]:
        s, rate = self.settings, self.settings.learning_rate
        targets, sources = list(self.targets.parameters()), list(self.critics.parameters())
        return [
            Stage(
                "critic",
                self.fit_critics,
                [self.critics],
                rate,
                views={"now": View(), "later": View("bootstrap")},
                after=partial(torch._foreach_lerp_, targets, sources, s.target_rate),
                after_period=2,
            ),
            Stage("actor", self.fit_actor, [self.actor], rate, period=2, after=self.average.follow),
            Stage("temperature", self.fit_temperature, [self.log_temperature], rate, period=2),
        ]

    def fit_critics(self, batch: Batch) -> Loss:
        with torch.no_grad():
            state, later = self.latent(batch.views["now"]), self.latent(batch.views["later"])
            action, log_prob = self._sample(later)
            probabilities = self.targets(torch.cat([later, action], 1)).softmax(-1).mean(0)
            self._widen_extremes(batch)
            scale, atoms = self.scale_and_atoms()
            reward = scale * batch.reward - batch.discount * self.log_temperature.exp() * log_prob
            values = torch.addcmul(reward[:, None], batch.discount[:, None], atoms)
            target = projected(probabilities, values, atoms)
        logits = self.critics(torch.cat([state, batch.action], 1))
        return Loss(cross_entropy(logits, target).mean(), shared={"state": state, "atoms": atoms})

    def fit_actor(self, batch: Batch) -> Loss:
        state, atoms = batch.shared["state"], batch.shared["atoms"]
        action, log_prob = self._sample(state)
        value = self.q_value(state, action, atoms).mean()
        entropy = -log_prob.mean()
        loss = -value - self.log_temperature.detach().exp() * entropy
        return Loss(
            loss, {"entropy": entropy.detach()}, shared={"entropy": entropy, "value": value}
        )

    def fit_temperature(self, batch: Batch) -> Loss:
        temperature, actions = self.log_temperature.exp(), self._action_size
        least = self.settings.least_temperature * batch.shared["value"].abs() + 1e-9
        # SAC aims for an entropy of -1 in each dimension. This also keeps the temperature up.
        excess = (batch.shared["entropy"] + actions).minimum(actions * (temperature / least - 1))
        return Loss(temperature * excess.detach(), {"value": temperature.detach()})

    def q_value(self, state: Tensor, action: Tensor, atoms: Tensor) -> Tensor:
        """Returns the mean of the critics' expected returns, for each sample."""
        return (self.critics(torch.cat([state, action], 1)).softmax(-1) @ atoms).mean(0)

    def scale_and_atoms(self) -> tuple[Tensor, Tensor]:
        """Returns the factor on rewards, and the scaled returns that the critics choose among."""
        scale = LARGEST_VALUE / self.extremes.abs().max()
        low, high = (scale * self.extremes).abs().clamp(min=LEAST_REACH)
        shares = torch.linspace(0, 1, self.settings.atoms, device=scale.device)
        return scale, shares * (low + high) - low

    def _widen_extremes(self, batch: Batch) -> None:
        for_ever = batch.reward / (1 - batch.discount).clamp(min=1e-3)
        self.extremes.copy_(torch.stack(torch.cat([self.extremes, for_ever]).aminmax()))

    def _sample(self, state: Tensor, noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mean, raw_log_std = self.actor(state)[0].chunk(2, dim=1)
        log_std = LOG_STD_LOW + (LOG_STD_HIGH - LOG_STD_LOW) / 2 * (raw_log_std.tanh() + 1)
        return squashed_gaussian(mean, log_std, torch.randn_like(mean) if noise is None else noise)
