"""What an update has to compute and move, and what this machine could do at best."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from unswayed.bench.timing import time_calls
from unswayed.engine.hardware import Plan


class Cost(TorchDispatchMode):
    """Counts the convolutions and matrix products, and the bytes that they read and write.

    All else could be fused into them, so no schedule of the same products does with less.
    """

    def __init__(self) -> None:
        super().__init__()
        self.operations = self.bytes = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if count := flop_registry.get(func.overloadpacket):
            self.operations += count(*args, **(kwargs or {}), out_val=result)
            self.bytes += sum(
                x.nbytes for x in tree_leaves((args, result)) if isinstance(x, Tensor)
            )
        return result

    def figures(self, updates: int, plan: Plan) -> dict[str, float]:
        """Per update, in the precision of `plan`. The count itself is of float32."""
        operations = self.operations / updates
        moved = self.bytes / updates * plan.dtype.itemsize / 4
        seconds = max(operations / _operations_per_second(plan), moved / _bytes_per_second(plan))
        return {"GFLOP": operations / 1e9, "GB moved": moved / 1e9, "floor ms": 1000 * seconds}


def _operations_per_second(plan: Plan) -> float:
    # As a 1x1 convolution, since the CPU's matrix library is not the quickest on every brand.
    side = 512 if plan.device.type == "cpu" else 8192
    rows = torch.ones(1, 4096, 1, side, dtype=plan.dtype, device=plan.device).permute(0, 3, 1, 2)
    square = rows.new_ones(side, side, 1, 1)
    seconds = time_calls(lambda: torch.conv2d(rows, square), 2, 10, str(plan.device))
    return 2 * 4096 * side**2 / min(seconds)


def _bytes_per_second(plan: Plan) -> float:
    source, copy = torch.ones(2, 2**25, device=plan.device)
    return 2 * source.nbytes / min(time_calls(lambda: copy.copy_(source), 1, 5, str(plan.device)))
