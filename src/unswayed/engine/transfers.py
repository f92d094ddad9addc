"""Copies between the host and a GPU that do not wait for the work queued there."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map


def staged(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` in pinned memory if it is bound for a GPU, as other copies would block."""
    return tensor.pin_memory() if device.type == "cuda" and tensor.is_cpu else tensor


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    return staged(tensor, device).to(device, non_blocking=device.type == "cuda")


def download(tensors: Any, device: torch.device) -> Callable[[], Any]:
    """Starts to copy a nest of tensors. The function that it returns gives them as NumPy arrays.

    That function waits for this copy alone, and not for any work that is queued after it.
    """
    copies = tree_map(lambda x: x.to("cpu", copy=True, non_blocking=True), tensors)
    copied = torch.cuda.current_stream(device).record_event() if device.type == "cuda" else None

    def arrays() -> Any:
        if copied:
            copied.synchronize()
        return tree_map(lambda x: x.numpy().copy(), copies)  # Pinned memory goes back to its pool.

    return arrays
