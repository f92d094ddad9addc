"""Puts an observation's readings on one scale, whatever units the env gives them in."""

import torch
from torch import Tensor, nn

from unswayed.nn.moments import merged
from unswayed.nn.observations import Observation, Spec

LIMIT = 10
"""Deviations at which a reading is clipped."""
LEAST_DEVIATION, LEAST_SHARE = 1e-12, 1e-6
"""A reading that varies by less, or by less than this share of its mean, counts as constant."""


class Normaliser(nn.Module):
    """Scales each number by its running mean and deviation.

    `observe` adds to the statistics, and `publish` puts them to use. So a learner that needs the
    same inputs throughout a rollout can wait for its end.
    """

    count: Tensor
    moments: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, length: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("moments", torch.zeros(2, length, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(length))
        self.register_buffer("scale", torch.ones(length))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) * self.scale).clamp(-LIMIT, LIMIT)

    def observe(self, values: Tensor) -> None:
        """Merges a batch into the mean and the variance."""
        variance, mean = torch.var_mean(values.double(), dim=0, correction=0)
        self.count += len(values)
        before, share = self.moments, len(values) / self.count
        self.moments.copy_(torch.stack(merged(before[0], before[1], mean, variance, share)))

    def publish(self) -> None:
        """Scales by all that has been observed. A constant reading is only centred."""
        mean, deviation = self.moments[0], self.moments[1].sqrt()
        varies = deviation > LEAST_DEVIATION + LEAST_SHARE * mean.abs()
        self.mean.copy_(mean)
        self.scale.copy_(torch.where(varies, 1 / deviation, 1))


class Readings(nn.Module):
    """Gives the networks each group's readings. Categories stay one-hot."""

    def __init__(self, spec: Spec, normalise: bool) -> None:
        super().__init__()
        self._groups = {group: list(spec.of_group(group).vectors) for group in spec.groups}
        numbers = (name for name in spec.vectors if spec.inputs[name].kind == "vector")
        self._scaled = list(numbers) if normalise else []
        self.normalisers = nn.ModuleList(Normaliser(spec.vectors[name]) for name in self._scaled)

    def forward(self, observation: Observation, group: str, noise: float = 0) -> list[Tensor]:
        """`noise` is in deviations, so it is added only to the readings that are scaled."""

        def scaled(name: str) -> Tensor:
            values = self.normalisers[self._scaled.index(name)](observation[name])
            return values + noise * torch.randn_like(values) if noise else values

        names = self._groups[group]
        return [scaled(name) if name in self._scaled else observation[name] for name in names]

    def observe(self, observation: Observation) -> None:
        for name, normaliser in zip(self._scaled, self._each(), strict=True):
            normaliser.observe(observation[name].to(normaliser.mean.device, non_blocking=True))

    def publish(self) -> None:
        for normaliser in self._each():
            normaliser.publish()

    def _each(self) -> list[Normaliser]:
        return list(self.normalisers)  # type: ignore[arg-type]
