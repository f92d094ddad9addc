"""Decides what the machine at hand can do, and what pays on it."""

import ctypes
import logging
import os
import platform
import shutil
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from unswayed.errors import UnswayedError
from unswayed.settings.learners import EngineSettings

COMPILE_ON_CPU_FROM = 500_000
"""Pixels in a minibatch. The rule ignores the budget, so that a longer one changes no rounding."""
WINOGRAD_THREADS = 4
"""Its workers share the interpreter lock, so many cores are left to direct convolution."""


@dataclass(frozen=True)
class Plan:
    """The default is the plain path."""

    device: torch.device
    dtype: torch.dtype = torch.float32
    tuned: bool = False
    """Channels last, fused Adam and, on a GPU, graph replay."""
    compiled: bool = False
    winograd: bool = False
    """Our own CPU convolutions."""
    eager_losses: bool = False
    """Only the views are compiled, as the losses hold code that may not be traced."""
    graphs: bool = True
    """Whether a tuned plan may record its work and replay it."""
    small: bool = False
    """Whether Python's share of an update is large enough for a CPU to gain from that."""

    @classmethod
    def choose(
        cls,
        settings: EngineSettings,
        device: torch.device,
        pixels: int,
        suits_winograd: bool,
        capturable: bool = True,
    ) -> "Plan":
        """`capturable` says that the networks' and losses' Python may be run once, then skipped."""
        if settings.plain:
            return cls(device)
        half = (
            _has_bfloat16(device)
            if settings.precision == "auto"
            else settings.precision == "bfloat16"
        )
        if settings.compile == "on" and not can_compile(device):
            raise UnswayedError(
                "engine.compile is on, but that needs a C++ compiler, Python's headers and, "
                "on a GPU, Triton. Install them, or use auto."
            )
        small = pixels < COMPILE_ON_CPU_FROM
        # Torch's compiler starts CUDA wherever it sees a GPU, even to compile for the CPU.
        pays = device.type == "cuda" or not (small or torch.cuda.is_available())
        compiled = {"on": True, "off": False, "auto": pays and can_compile(device)}
        dtype = torch.bfloat16 if half else torch.float32
        few_cores = device.type == "cpu" and torch.get_num_threads() <= WINOGRAD_THREADS
        winograd = suits_winograd and few_cores and not half
        return cls(
            device,
            dtype,
            tuned=True,
            compiled=compiled[settings.compile],
            winograd=winograd,
            eager_losses=winograd or not (capturable or settings.compile == "on"),
            graphs=capturable,
            small=small,
        )

    def __str__(self) -> str:
        features = {
            "plain": not self.tuned,
            "compiled": self.compiled,
            "Winograd": self.winograd,
            "CUDA graphs": self.captured,
            "taped": self.taped,
        }
        parts = [str(self.device), str(self.dtype).removeprefix("torch.")]
        return ", ".join(parts + [name for name, used in features.items() if used])

    @property
    def captured(self) -> bool:
        return self.tuned and self.graphs and self.device.type == "cuda"

    @property
    def taped(self) -> bool:
        # Compiled and Warp kernels run outside torch's operators, where a tape cannot see them.
        operators_only = self.device.type == "cpu" and not (self.compiled or self.winograd)
        return self.tuned and self.graphs and self.small and operators_only

    @property
    def replayed(self) -> bool:
        return self.captured or self.taped

    @property
    def layout(self) -> torch.memory_format:
        return torch.channels_last if self.tuned else torch.contiguous_format

    @contextmanager
    def cuda_libraries(self) -> Iterator[None]:
        """Sets cuDNN and cuBLAS up for this plan, and then puts the program's own settings back."""
        cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
        # Torch has two interfaces for this. Only one is always safe to read, and one to write.
        libraries: Any = cudnn.conv, matmul  # type: ignore[attr-defined]
        rounded = [each.fp32_precision == "tf32" for each in libraries]
        timed = cudnn.benchmark
        # Beside bfloat16, TF32's rounding is small. A plan in float32 gets all of its bits.
        cudnn.allow_tf32 = matmul.allow_tf32 = self.dtype != torch.float32
        cudnn.benchmark = self.captured and not cudnn.deterministic
        try:
            yield
        finally:
            cudnn.allow_tf32, matmul.allow_tf32 = rounded
            cudnn.benchmark = timed

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if not self.compiled:
            return function
        # On a machine with no GPU, it says so at each start.
        logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
        # Every agent in a process compiles the same functions for shapes of its own.
        torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 64)
        # Torch's own generator gives the draws of the plain path, and is in the checkpoint.
        options: dict[str, Any] = {"fallback_random": True}
        return torch.compile(function, fullgraph=True, dynamic=False, options=options)


def keep_freed_memory() -> None:
    """Stops glibc from handing each update's buffers back to the system, to fault them in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((mmap_threshold, 2**25), (trim_threshold, 2**30), (top_pad, 2**26)):
            ctypes.CDLL(None).mallopt(option, size)


def find_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    device = "cuda:0" if name == "cuda" else name
    if device not in present:
        choices = ", ".join(["auto", "cpu", *present])
        raise UnswayedError(f"device {name!r} is not available here. Choose from: {choices}.")
    return torch.device(device)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def can_compile(device: torch.device) -> bool:
    return bool(
        shutil.which(os.environ.get("CXX", "g++"))
        and Path(sysconfig.get_path("include"), "Python.h").exists()
        and (device.type == "cpu" or find_spec("triton"))
    )
