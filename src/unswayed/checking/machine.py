"""Checks of the machine. Whether a run needs what is lacking shows in that run's trial."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile

import av
import psutil
import torch

from unswayed.checking.findings import Finding, guarded, in_bytes
from unswayed.engine.hardware import can_compile
from unswayed.envs.procgen import TASKS, Levels, ProcgenBatch
from unswayed.extras import EXTRAS, install_command, installed, unsuitable
from unswayed.memory import available_memory
from unswayed.runs.pictures import CLIP_CODECS
from unswayed.training.threads import usable_cores
from unswayed.warp_runtime import start_warp

DECODERS = ("h264", "hevc", "vp9", "av1", "mjpeg", "gif")


def check_machine() -> Iterator[Finding]:
    for check in (versions, cuda, compiler, cores, memory, extras, codecs, caches):
        yield from guarded(check.__name__, "warning", check())


def versions() -> Iterator[Finding]:
    names = ("unswayed", "torch", "gymnasium", "mujoco")
    packages = (f"{name} {version}" for name in names if (version := installed(name)))
    yield Finding("versions", "ok", f"Python {platform.python_version()}, {', '.join(packages)}")
    if sys.platform != "linux":
        yield Finding("system", "note", f"{platform.system()}, and only Linux has been tried")


def cuda() -> Iterator[Finding]:
    try:
        # A GPU that this build of torch has no kernels for is "available" all the same.
        torch.ones(1, device="cuda").add(1).item()
    except (AssertionError, RuntimeError) as error:
        found = f"not usable: {str(error).splitlines()[0].partition('. ')[0]}"
        if (shown := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            yield Finding("cuda", "note", found, f"CUDA_VISIBLE_DEVICES is {shown!r}. Unset it?")
        elif shutil.which("nvidia-smi"):
            built = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
            fix = (
                f"This torch is built for {built}. Install one that suits your GPU and the CUDA "
                "version that nvidia-smi shows, or update the driver."
            )
            yield Finding("cuda", "warning", found, fix)
        else:
            yield Finding("cuda", "note", found, "Runs use the CPU. Keep to --preset quick.")
        return
    for index in range(torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(index)
        yield Finding("cuda", "ok", f"cuda:{index} is {gpu.name}, {in_bytes(gpu.total_memory)}")


def compiler() -> Iterator[Finding]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if can_compile(device):
        yield Finding("compiler", "ok", f"losses can be compiled for {device}")
    else:
        fix = "Install g++ and Python's headers (on Debian or Ubuntu: g++ python3-dev)"
        fix += ", and Triton." if device.type == "cuda" else "."
        yield Finding("compiler", "note", "none, so large updates are slower", fix)


def cores() -> Iterator[Finding]:
    found = (
        f"{len(usable_cores())} usable, and torch's threads are at most {torch.get_num_threads()}"
    )
    yield Finding("cores", "ok", found)


def memory() -> Iterator[Finding]:
    free, total = available_memory(), psutil.virtual_memory().total
    yield Finding("memory", "ok", f"{in_bytes(free)} available of {in_bytes(total)}")


def extras() -> Iterator[Finding]:
    clashes = {extra: found for extra in EXTRAS if (found := unsuitable(extra))}
    for extra, found in clashes.items():
        fix = f"If you want it, and no other package needs what you have: {install_command(extra)}"
        yield Finding("extras", "note", f"{extra} needs {' and '.join(found)}", fix)
    others = {extra: module for extra, module in EXTRAS.items() if extra not in clashes}
    present = [extra for extra, module in others.items() if find_spec(module)]
    if present:
        yield Finding("extras", "ok", ", ".join(present))
    if absent := [extra for extra in others if extra not in present]:
        fix = f"If you want them: {install_command(*absent)}"
        yield Finding("extras", "note", f"not installed: {', '.join(absent)}", fix)
    if "procgen" in present:
        yield from guarded("procgen", "note", procgen())


def procgen() -> Iterator[Finding]:
    game = next(iter(TASKS))
    ProcgenBatch(game, Levels.named("train", game), 1)
    yield Finding("procgen", "ok", "EnvPool loads")


def codecs() -> Iterator[Finding]:
    wanted = [*DECODERS, *dict.fromkeys(CLIP_CODECS.values())]
    if missing := [name for name in wanted if name not in av.codecs_available]:
        fix = "PyAV's wheel has them: pip install --force-reinstall --only-binary av av"
        yield Finding("codecs", "warning", f"PyAV lacks {', '.join(missing)}", fix)
    else:
        yield Finding("codecs", "ok", ", ".join(wanted))


def caches() -> Iterator[Finding]:
    for variable, find in (("WARP_CACHE_PATH", _warp), ("TORCHINDUCTOR_CACHE_DIR", _inductor)):
        try:
            folder = find()
            TemporaryFile(dir=folder).close()
        except OSError as error:
            found = f"compiled kernels cannot be kept: {error}"
            yield Finding("caches", "warning", found, f"Set {variable} to a writable folder.")
        else:
            yield Finding("caches", "ok", f"{folder} is writable")


def _warp() -> Path:
    import warp

    start_warp()
    return Path(str(warp.config.kernel_cache_dir))


def _inductor() -> Path:
    from torch._inductor.runtime.cache_dir_utils import cache_dir

    return Path(cache_dir())
