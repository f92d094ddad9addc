"""Folds a frozen network's BatchNorms into the convolutions before them."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

NORMS = "BatchNorm2d", "BatchNormAct2d"
"""In the second of these classes, timm joins a BatchNorm to the activation after it."""


class _Trace(TorchFunctionMode):
    """Notes the convolutions and BatchNorms that run within it, and how often a tensor is read."""

    def __init__(self) -> None:
        super().__init__()
        self.reads: Counter[Tensor] = Counter()
        self.kernel_behind: dict[Tensor, Tensor] = {}
        self.input_by_mean: dict[Tensor, Tensor] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):  # Not a look at a shape.
            self.reads.update(x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor))
        if func is F.conv2d:
            self.kernel_behind[result] = args[1]
        elif func is F.batch_norm:
            self.input_by_mean[args[1]] = args[0]
        return result


@torch.no_grad()
def fold_batch_norms(network: nn.Module, example: Tensor) -> None:
    """Changes a network in evaluation mode into one that gives the same results sooner.

    The order of a network's layers does not say what feeds what, so `example` is run through it.
    """
    with _Trace() as trace:
        network(example)
    convolutions: dict[Any, nn.Conv2d] = {
        layer.weight: layer for layer in network.modules() if isinstance(layer, nn.Conv2d)
    }
    norms: dict[str, Any] = {
        name: layer for name, layer in network.named_modules() if type(layer).__name__ in NORMS
    }
    for name, norm in norms.items():
        given: Any = trace.input_by_mean.get(norm.running_mean)
        layer = convolutions.get(trace.kernel_behind.get(given))
        # A skip connection may read the same output, and needs it as it was.
        if layer and all(trace.reads[x] == 1 for x in (given, layer.weight, norm.running_mean)):
            statistics = norm.running_mean, norm.running_var, norm.eps
            layer.weight, layer.bias = fuse_conv_bn_weights(
                layer.weight, layer.bias, *statistics, norm.weight, norm.bias
            )
            network.set_submodule(name, getattr(norm, "act", nn.Identity()))
