"""Tells whether frames show the same picture, whatever their compression, scale or tone."""

from collections.abc import Sequence
from functools import cache

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
GRID = 12
SOFT_EDGE = 6
"""Steps of many more grey levels than this count alike, so that a black border cannot dominate."""
FAINT_EDGE = 2
SAME_PICTURE = 0.9
"""Re-encoded dash-camera clips scored 0.98 and up, and two drives on one road at most 0.71."""
SAME_SCENE = 0.5
SORTINGS = 16
CHUNK = 256


def sketches(frames: np.ndarray) -> np.ndarray:
    """For each frame, the steps in brightness between the cells of a coarse grid, as bytes."""
    rows, columns = _averager(frames.shape[1]), _averager(frames.shape[2]).T
    parts = []
    for start in range(0, len(frames), CHUNK):
        cells = rows @ (frames[start : start + CHUNK] @ LUMA) @ columns
        steps = np.hstack([np.diff(cells, axis=axis).reshape(len(cells), -1) for axis in (1, 2)])
        steps[np.abs(steps).max(1) < FAINT_EDGE] = 0  # Blank, which unrelated clips can both be.
        parts.append(np.rint(127 * steps / (np.abs(steps) + SOFT_EDGE)).astype(np.int8))
    return np.concatenate(parts)


def is_sequence(frames: np.ndarray) -> bool:
    """Whether most frames resemble the one before, as a video's do and an album's do not."""
    drawn = sketches(frames)
    drawn = drawn[drawn.any(1)]
    return len(drawn) < 2 or bool(np.median(_likeness(drawn[1:], drawn[:-1])) > SAME_SCENE)


def find_copy(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> tuple[int, int] | None:
    """A clip of each side, by index, if most frames of a clip on either are among the other's."""
    (a, a_clips), (b, b_clips) = _pooled(ours), _pooled(theirs)
    if not (len(a) and len(b)):
        return None
    in_b, in_a = _twins(a, b)
    if found := _mostly_twinned(a_clips, in_b, b_clips):
        return found
    found = _mostly_twinned(b_clips, in_a, a_clips)
    return found and (found[1], found[0])


@cache
def _averager(pixels: int) -> np.ndarray:
    """The matrix that averages a line of pixels into GRID cells."""
    return np.eye(pixels, dtype=np.float32).repeat(GRID, 0).reshape(GRID, pixels, pixels).mean(1)


def _likeness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The cosine of each pair of rows."""
    ab, aa, bb = (
        np.einsum("ij,ij->i", x, y, dtype=np.float32) for x, y in [(a, b), (a, a), (b, b)]
    )
    return ab / np.sqrt(aa * bb)


def _pooled(clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The sketches of all frames that are not blank, and the clip that each comes from."""
    drawn = np.concatenate([sketches(clip) for clip in clips])
    owners = np.repeat(np.arange(len(clips)), [len(clip) for clip in clips])
    return drawn[drawn.any(1)], owners[drawn.any(1)]


def _twins(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sketch, one on the other side that shows the same picture, or -1.

    Comparing all pairs would take quadratic time. Sorted by the sides of random planes that they
    lie on, near twins are often neighbours, so several such sortings find nearly all of them.
    """
    planes = np.random.default_rng(0).standard_normal((a.shape[1], 32 * SORTINGS), np.float32)
    a_keys, b_keys = _keys(a, planes), _keys(b, planes)
    return _search(a, a_keys, b, b_keys), _search(b, b_keys, a, a_keys)


def _keys(drawn: np.ndarray, planes: np.ndarray) -> np.ndarray:
    chunks = np.split(drawn, range(CHUNK, len(drawn), CHUNK))
    bits = np.concatenate([np.packbits(chunk @ planes > 0, axis=1) for chunk in chunks])
    return bits.view(np.uint32).T


def _search(
    sought: np.ndarray, sought_keys: np.ndarray, pool: np.ndarray, pool_keys: np.ndarray
) -> np.ndarray:
    twins = np.full(len(sought), -1)
    for keys, others in zip(sought_keys, pool_keys, strict=True):
        order = np.argsort(others)
        place = np.searchsorted(others[order], keys)
        for neighbours in (order[place - 1], order[place % len(order)]):
            twins = np.where(_likeness(sought, pool[neighbours]) > SAME_PICTURE, neighbours, twins)
    return twins


def _mostly_twinned(
    owners: np.ndarray, twins: np.ndarray, other_owners: np.ndarray
) -> tuple[int, int] | None:
    copies = np.flatnonzero(2 * np.bincount(owners, twins >= 0) > np.bincount(owners))
    if not len(copies):
        return None
    originals = other_owners[twins[(owners == copies[0]) & (twins >= 0)]]
    return int(copies[0]), int(np.bincount(originals).argmax())
