"""Compiles kernels, and calls them on tensors from any thread."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import warp as wp
from torch import Tensor

from unswayed.nn.winograd.memory import new_scratch
from unswayed.warp_runtime import start_warp

OPTIONS = {
    "enable_backward": False,
    "optimization_level": 3,
    "cpu_compiler_flags": "-march=native -ffp-contract=fast -fno-vectorize",
}
"""The kernels are written in vectors already, so their loops are not to be vectorised."""

_loading = threading.Lock()


def launcher(function: Callable[..., None]) -> Callable[..., None]:
    """Compiles a kernel, and returns a function that runs it and passes it scratch memory last."""
    start_warp()
    kernel = wp.kernel(function, module="unique", module_options=OPTIONS)
    _command(kernel, threading.get_ident())  # Compiles it here, where an interrupt can reach.

    def launch(*arguments: Any) -> None:
        thread = threading.get_ident()
        command = _command(kernel, thread)
        values = (*arguments, _scratch(thread))
        command.set_params([_address(v) if isinstance(v, Tensor) else v for v in values])
        command.launch()

    return launch


def _address(tensor: Tensor) -> int:
    if not (
        tensor.is_cpu and tensor.is_contiguous() and tensor.dtype in (torch.float, torch.uint8)
    ):
        raise ValueError("Winograd's kernels take only contiguous float32 tensors on the CPU")
    return tensor.data_ptr()


@cache
def _command(kernel: Any, thread: int) -> wp.Launch:
    with _loading:
        command = wp.Launch(kernel, wp.get_device("cpu"), block_dim=1)
    command.set_dim(1)
    return command


@cache
def _scratch(thread: int) -> Tensor:
    return new_scratch()
