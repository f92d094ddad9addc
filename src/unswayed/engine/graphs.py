"""Records work once and replays it: as CUDA graphs on a GPU, and as tapes on a CPU."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from unswayed.engine.hardware import Plan
from unswayed.engine.tape import Pool, Recorder
from unswayed.engine.transfers import staged, upload
from unswayed.garbage import no_collection

WARM_UP_CALLS = 2
"""Eager calls before a capture, in which kernels compile and optimiser state is made."""


class ReplayedCall:
    """Calls `function(variant, inputs)`, keeping one recording for each variant.

    `inputs` is a nest of tensors, with the same shapes whenever the variant is the same. Each call
    does the work exactly once, warm-up included. A result holds until the next call.
    """

    def __init__(self, function: Callable[[Any, Any], Any], device: torch.device) -> None:
        self._function, self._device = function, device
        self._inputs: dict[Hashable, Any] = {}
        self._places: dict[Hashable, list[torch.Tensor]] = {}
        self._calls: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, tuple[Callable[[], None], Any]] = {}

    def __call__(self, variant: Hashable, inputs: Any) -> Any:
        if variant not in self._inputs:
            self._inputs[variant] = tree_map(partial(torch.empty_like, device=self._device), inputs)
            self._places[variant] = tree_leaves(self._inputs[variant])
        for place, given in zip(self._places[variant], tree_leaves(inputs), strict=True):
            place.copy_(staged(given, self._device), non_blocking=True)
        if variant in self._recordings:
            replay, result = self._recordings[variant]
            replay()
            return result
        self._calls[variant] += 1
        work = partial(self._function, variant, self._inputs[variant])
        if self._calls[variant] <= WARM_UP_CALLS:
            return self._warm_up(work)
        return self._record(variant, work)

    def _warm_up(self, work: Callable[[], Any]) -> Any:
        return work()

    def _record(self, variant: Hashable, work: Callable[[], Any]) -> Any:
        """Also does the work."""
        raise NotImplementedError


class TapedCall(ReplayedCall):
    def __init__(self, function: Callable[[Any, Any], Any], device: torch.device) -> None:
        super().__init__(function, device)
        self._pool: Pool = defaultdict(list)

    def _record(self, variant: Hashable, work: Callable[[], Any]) -> Any:
        with Recorder() as recorder:
            result = work()
        self._recordings[variant] = recorder.tape(result, self._pool)
        return result


class GraphedCall(ReplayedCall):
    def __init__(self, function: Callable[[Any, Any], Any], device: torch.device) -> None:
        super().__init__(function, device)
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, variant: Hashable, inputs: Any) -> Any:
        with torch.cuda.device(self._device):
            return super().__call__(variant, inputs)

    def _warm_up(self, work: Callable[[], Any]) -> Any:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = work()
        torch.cuda.current_stream().wait_stream(self._stream)
        return result

    def _record(self, variant: Hashable, work: Callable[[], Any]) -> Any:
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as those of a user's env, may go on using the GPU.
        capture = torch.cuda.graph(graph, self._pool, self._stream, "thread_local")
        with no_collection(), capture:
            result = work()
        self._recordings[variant] = graph.replay, result
        graph.replay()
        return result


def on_device(function: Callable[[Any, Any], Any], plan: Plan) -> Callable[[Hashable, Any], Any]:
    """`function` with its inputs on the plan's device, and recorded if the plan replays work."""
    device = plan.device
    if device.type == "cpu" and plan.replayed:
        return TapedCall(function, device)
    if device.type == "cpu":  # An env may give its frames on a GPU all the same.
        return lambda variant, inputs: function(variant, tree_map(torch.Tensor.cpu, inputs))

    def call(variant: Hashable, inputs: Any) -> Any:
        with plan.cuda_libraries():
            return function(variant, tree_map(partial(upload, device=device), inputs))

    return GraphedCall(call, device) if plan.replayed else call
