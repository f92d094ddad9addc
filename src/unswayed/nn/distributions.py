"""Action distributions. A discrete action is a one-hot vector."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the action tanh(mean + std * noise), and its log-probability."""
    raw = mean + log_std.exp() * noise
    gaussian = -0.5 * noise.square() - log_std - HALF_LOG_TAU
    # log(1 - tanh(raw)^2), in a form that stays finite where tanh rounds to 1.
    squash = 2 * (math.log(2) - raw - F.softplus(-2 * raw))
    return raw.tanh(), (gaussian - squash).sum(-1)


def action_error(inferred: Tensor, action: Tensor, discrete: bool) -> Tensor:
    """Returns the cross-entropy of logits, or the mean squared error of a continuous action."""
    if discrete:
        return -(action * inferred.log_softmax(-1)).sum(-1)
    return (inferred - action).square().mean(-1)


class Gaussian(NamedTuple):
    mean: Tensor
    log_std: Tensor

    def mode(self) -> Tensor:
        return self.mean

    def sample(self) -> Tensor:
        noise = torch.randn(self.mean.shape, device=self.mean.device)
        return self.mean + self.log_std.exp() * noise

    def log_prob(self, sample: Tensor) -> Tensor:
        noise = (sample - self.mean) / self.log_std.exp()
        return (-0.5 * noise.square() - self.log_std - HALF_LOG_TAU).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + 0.5 + HALF_LOG_TAU).sum(-1)

    def kl(self, other: "Gaussian") -> Tensor:
        log_ratio = self.log_std - other.log_std
        apart = (self.mean - other.mean) / other.log_std.exp()
        return (0.5 * ((2 * log_ratio).exp() + apart.square() - 1) - log_ratio).sum(-1)


class Categorical(NamedTuple):
    log_probs: Tensor

    def mode(self) -> Tensor:
        return _one_hot(self.log_probs)

    def sample(self) -> Tensor:
        # The Gumbel trick, as torch.multinomial reads its input back to the host to check it.
        uniform = torch.rand(self.log_probs.shape, device=self.log_probs.device)
        return _one_hot(self.log_probs - (-uniform.log()).log())

    def log_prob(self, sample: Tensor) -> Tensor:
        return (sample * self.log_probs).sum(-1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl(self, other: "Categorical") -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)


Distribution = Gaussian | Categorical


def _one_hot(scores: Tensor) -> Tensor:
    return torch.zeros_like(scores).scatter_(-1, scores.argmax(-1, keepdim=True), 1.0)
