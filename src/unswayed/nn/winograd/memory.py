"""How the kernels reach memory.

They take bare addresses of contiguous tensors, with offsets counted in floats. Warp's arrays hold
their strides in variables and test each index for a sign, which costs as much as the arithmetic.
So does its `range`, unless the bounds are constants, hence the `while` loops.
"""

# Warp's kernel language is Python only in syntax.
# mypy: ignore-errors

import torch
import warp as wp
from torch import Tensor

LANES, CACHE_LINE = 8, 16
V = wp.types.vector(LANES, wp.float32)
"""A vector of eight channels, which fills one register."""
Address = wp.uint64
Size = wp.vec3i
"""The samples, height and width of maps that are laid out channels last."""

# The parts of a thread's scratch memory. The first two stand in for pixels beyond a map's edge,
# and the third holds the vectors of zeros, of ones, of twos and so on.
ZEROS, LOWEST, COUNTING, HALF_DONE = 0, 256, 384, 512
TILES, MIXED, SCRATCH_SIZE = 2560, 66_560, 130_560


@wp.func(inline=True)
def at(address: Address, offset: int):
    return address + Address(wp.int64(offset) * wp.int64(4))


def accessors(dtype):
    """Returns functions that load and store a `dtype`."""

    @wp.func(inline=True)
    def load(address: Address, offset: int):
        return wp.array(ptr=at(address, offset), shape=(1,), dtype=dtype)[0]

    @wp.func(inline=True)
    def store(address: Address, offset: int, value: dtype):
        cell = wp.array(ptr=at(address, offset), shape=(1,), dtype=dtype)
        cell[0] = value

    return load, store


load, store = accessors(V)
load_number, store_number = accessors(wp.float32)


@wp.func(inline=True)
def where_above(a: V, b: V, above: V, otherwise: V):
    result = V()
    for lane in range(LANES):
        result[lane] = wp.where(a[lane] > b[lane], above[lane], otherwise[lane])
    return result


@wp.func(inline=True)
def larger(a: V, b: V):
    """Returns the maximum in one instruction, unlike `wp.max`, and passes on a NaN in `b`."""
    return where_above(a, b, a, b)


@wp.func(inline=True)
def prefetch(address: Address, start: int, stop: int, scratch: Address):
    """Reads a number from each cache line. Their sum is stored only so that the reads are kept."""
    total, offset = float(0), start
    while offset < stop:
        total += load_number(address, offset)
        offset += CACHE_LINE
    store_number(scratch, HALF_DONE, total)


def new_scratch() -> Tensor:
    scratch = torch.zeros(SCRATCH_SIZE, dtype=torch.float32)
    scratch[LOWEST:COUNTING] = -torch.inf
    scratch[COUNTING:HALF_DONE] = torch.arange(HALF_DONE - COUNTING) // LANES
    return scratch
