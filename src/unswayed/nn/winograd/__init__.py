"""The encoders' convolutions by Winograd's method (Lavin and Gray, 2016), for the CPU.

Without bfloat16, a direct convolution already runs near the peak rate, so the only gain left is to
multiply less. A 4x4 tile of outputs takes 36 products here, against 144, and a 5x5 tile takes 49,
against 225. Each thread takes a few samples at a time through all the layers, so that their maps
stay in its cache.
"""

from unswayed.nn.winograd.chain import convolve
from unswayed.nn.winograd.trunk import run_stages

__all__ = ["convolve", "run_stages"]
