"""Replays work on a GPU as CUDA graphs."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

WARM_UP_CALLS = 2
"""Eager calls before a capture, in which kernels compile and optimiser state is made."""


class GraphedCall:
    """Calls `function(variant, inputs)`, keeping one graph for each variant.

    `inputs` is a nest of tensors, with the same shapes whenever the variant is the same. Each call
    does the work exactly once, warm-up included. A result holds until the next call.
    """

    def __init__(self, function: Callable[[Any, Any], Any], device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._inputs: dict[Hashable, Any] = {}
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Any]] = {}

    def __call__(self, variant: Hashable, inputs: Any) -> Any:
        with torch.cuda.device(self._device):
            if variant not in self._inputs:
                self._inputs[variant] = tree_map(
                    partial(torch.empty_like, device=self._device), inputs
                )
            fixed = self._inputs[variant]
            for place, given in zip(tree_leaves(fixed), tree_leaves(inputs), strict=True):
                place.copy_(given)
            self._calls[variant] += 1
            if self._calls[variant] <= WARM_UP_CALLS:
                return self._warm_up(variant)
            if variant not in self._graphs:
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
                    self._graphs[variant] = graph, self._function(variant, fixed)
            graph, result = self._graphs[variant]
            graph.replay()
            return result

    def _warm_up(self, variant: Hashable) -> Any:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*capturable=True")  # Adam's, until the capture.
            result = self._function(variant, self._inputs[variant])
        torch.cuda.current_stream().wait_stream(self._stream)
        return result


def on_device(
    function: Callable[[Any, Any], Any], device: torch.device, captured: bool
) -> Callable[[Hashable, Any], Any]:
    """`function` with its inputs moved to `device`, and replayed as graphs if `captured`."""
    if captured:
        return GraphedCall(function, device)
    if device.type == "cpu":
        return function
    return lambda variant, inputs: function(variant, tree_map(lambda x: x.to(device), inputs))
