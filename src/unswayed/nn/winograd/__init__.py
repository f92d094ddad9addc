"""The encoders' convolutions by Winograd's method (Lavin and Gray, 2016), for the CPU.

Without bfloat16, a direct convolution already runs near the peak rate, so the only gain left is to
multiply less. A 4x4 tile of outputs takes 36 products here, against 144, and a 5x5 tile takes 49,
against 225. Each thread takes a few samples at a time through all the layers, so that their maps
stay in its cache.

The rest of the program uses only `suits_winograd` and `run_winograd`. The other modules are loaded
on first use, as Warp is slow to import.
"""

from collections.abc import Callable
from typing import Literal

from torch import Tensor, nn

from unswayed.nn.observations import Spec
from unswayed.settings.learners import EncoderSettings

CHANNELS = 32
"""The `encoder.channels` that the kernels are written for."""
MIN_CONV_SIDE, MIN_CONV_BATCH = 24, 16
"""With smaller maps or fewer samples, the conv encoder is quicker by direct convolution."""


def suits_winograd(spec: Spec, settings: EncoderSettings) -> bool:
    """Whether the kernels handle this encoder, and its frames are large enough to gain."""
    if settings.channels != CHANNELS:
        return False
    if settings.kind != "conv":
        return settings.kind == "impala"
    first, *others = settings.strides
    large = all(min(size) // first >= MIN_CONV_SIDE for size in spec.cameras.values())
    return large and set(others) == {1}


def run_winograd(
    kind: Literal["conv", "impala"],
    layers: nn.Module,
    pixels: Tensor,
    direct: Callable[[Tensor], Tensor],
) -> Tensor:
    """Returns the flat features of a trunk's `layers`, or calls `direct` where that is quicker."""
    if kind == "impala":
        from unswayed.nn.winograd.trunk import run_impala

        return run_impala(layers, pixels).relu().flatten(1)
    if len(pixels) < MIN_CONV_BATCH:
        return direct(pixels)
    from unswayed.nn.winograd.chain import run_chain

    return run_chain(layers, pixels).flatten(1)
