"""Small frames are stored and resized exactly, since an agent sees nearly each pixel of them."""

from functools import lru_cache

import numpy as np

MOST_PIXELS = 256 * 256


def is_small(size: tuple[int, ...]) -> bool:
    return size[0] * size[1] <= MOST_PIXELS


def averaged(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Returns the bytes that `nn/frames.py` would. A scaler is sharper at uneven ratios."""
    if frame.shape[:2] == size:
        return np.array(frame)
    rows, columns = map(windows, frame.shape, size)
    planes = np.ascontiguousarray(frame.transpose(2, 0, 1), np.float32)
    means = rows @ planes @ columns.T / rows.sum(1, keepdims=True) / columns.sum(1)
    return np.ascontiguousarray(means.round().transpose(1, 2, 0), np.uint8)


@lru_cache(maxsize=64)
def windows(old: int, new: int) -> np.ndarray:
    """Returns a (new, old) matrix, with ones where a new pixel covers any of an old one."""
    target, source = np.arange(new)[:, None], np.arange(old)
    covered = ((source + 1) * new > target * old) & (source * new < (target + 1) * old)
    return covered.astype(np.float32)
