"""Small fully connected networks."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def linear(inputs: int, outputs: int, gain: float = 1) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def mlp(*sizes: int, layer_norm: bool = False, last_gain: float = 1) -> nn.Sequential:
    """Returns linear layers of these sizes, with a ReLU after each but the last."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        norm = [nn.LayerNorm(outputs)] if layer_norm else []
        layers += [linear(inputs, outputs), *norm, nn.ReLU()]
    return nn.Sequential(*layers, linear(sizes[-2], sizes[-1], last_gain))


class Ensemble(nn.Module):
    """Several networks of one shape, computed as one batch. Hidden layers are normalised."""

    def __init__(self, count: int, *sizes: int, last_gain: float = 1) -> None:
        super().__init__()
        gains = [1.0] * (len(sizes) - 2) + [last_gain]
        self.weights = nn.ParameterList(
            torch.stack([linear(*shape, gain).weight.detach().T for _ in range(count)])
            for shape, gain in zip(pairwise(sizes), gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.zeros(count, 1, size) for size in sizes[1:])

    def forward(self, inputs: Tensor) -> Tensor:
        """Maps (batch, inputs) to (count, batch, outputs)."""
        values = inputs.expand(len(self.biases[0]), -1, -1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                values = F.layer_norm(values, values.shape[-1:]).relu()
            values = torch.baddbmm(bias, values, weight)
        return values
