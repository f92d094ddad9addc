"""Independent random streams from one run seed."""

import zlib

import numpy as np


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """A 32-bit seed that is unrelated to those of other runs, purposes and indices."""
    entropy = [zlib.crc32(purpose.encode()), index, seed]
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])
