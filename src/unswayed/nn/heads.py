"""Small fully connected networks."""

from itertools import pairwise

from torch import nn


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
