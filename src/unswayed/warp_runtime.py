"""Starts Warp, which runs the renderer and the CPU convolutions."""

import os
from functools import cache

import warp as wp


@cache
def start_warp() -> None:
    """Without a GPU, Warp's native library warns on stderr that there is none. This mutes it."""
    wp.config.log_level = wp.LOG_WARNING
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            wp.init()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def warp_device(name: str) -> str:
    """That device, or the CPU if torch alone can use it, as with ROCm or an older driver."""
    start_warp()
    gpus = [gpu for gpu in wp.get_cuda_devices() if gpu.arch in wp.get_cuda_supported_archs()]
    wanted = "cuda:0" if name == "cuda" else name
    return wanted if any(gpu.alias == wanted for gpu in gpus) else "cpu"
