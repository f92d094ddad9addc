"""Fingerprints of frames, which recognise a picture whatever its compression, scale or tone.

Saved runs hold fingerprints, so this layout must not change. A fingerprint is a uint8 array of
shape (frames, 61), with one row for each distinct frame that is not blank. A row is made so:

1. The frame's luma (0.299 R + 0.587 G + 0.114 B, 0 to 255) is averaged over 12 x 12 equal cells.
2. Each of the 11 x 11 points where four cells meet gives a difference, in row-major order:
   d = top left + bottom right - top right - bottom left. Straight edges between flat areas, such
   as a level horizon or a black bar beside a blank picture, cancel out of it.
3. Its feature is round(7.49 d / (|d| + 8)), from -7 to 7, so that no strong edge dominates.
4. The 121 features and a final zero are each raised by 8 and packed two to a byte, high half first.

The order of the rows means nothing, and fingerprints can be concatenated.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
GRID = 12
FEATURES = (GRID - 1) ** 2
CHUNK = 256

BLANK_CONTRAST = 8
"""A frame is blank if its cells span fewer grey levels than this."""
BLANK_FEATURE = 3
"""A frame is also blank if none of its features is this large, as with a smooth gradient."""
LOGO_FEATURES = 16
"""How many features a logo, or the corners of a black border, can account for."""
MIN_DETAIL = 40
"""A frame is plain if the squares of its other features sum to less than this."""

SAME_PICTURE = 0.9
"""A cosine. Copies score about 0.98, and two drives on one road 0.62, or 0.87 in black bars."""
SAME_PLAIN_PICTURE = 0.98

# For is_sequence. Changing these would regroup the images that saved runs resume on.
SAME_SCENE = 0.5
SOFT_EDGE = 6
FAINT_EDGE = 2

SORTINGS = 32
BLOCK = 128


def fingerprint_clip(clip: np.ndarray) -> np.ndarray:
    """Returns the fingerprint of a clip of shape (frames, height, width, 3).

    Plain frames, such as a fade or a logo on black, are left out unless the clip has no others.
    """
    features = np.concatenate([_features(cells) for cells in _cell_means(clip)])
    detailed = _detail(features) >= MIN_DETAIL
    features = features[detailed if detailed.any() else np.abs(features).max(1) >= BLANK_FEATURE]
    halves = np.full((len(features), FEATURES + 1), 8, np.uint8)
    halves[:, :FEATURES] = features + 8
    rows = halves[:, ::2] << 4 | halves[:, 1::2]
    return rows[list({row.tobytes(): index for index, row in enumerate(rows)}.values())]


def find_copy(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> tuple[int, int] | None:
    """Returns the indices of a fingerprint on each side that share a picture, or None."""
    a, b = _unpack(np.concatenate(ours)), _unpack(np.concatenate(theirs))
    match = _find_match(a, b) if len(a) and len(b) else None
    return match and (_owner(ours, match[0]), _owner(theirs, match[1]))


def is_sequence(frames: np.ndarray) -> bool:
    """Returns whether most frames resemble the one before, as in a video and not in an album."""
    edges = np.concatenate([_edges(cells) for cells in _cell_means(frames)])
    edges = edges[edges.any(1)]
    if len(edges) < 2:
        return True
    norms = _dot(edges, edges)
    cosines = _dot(edges[1:], edges[:-1]) / np.sqrt(norms[1:] * norms[:-1])
    return bool(np.median(cosines) > SAME_SCENE)


def _cell_means(frames: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the mean luma of each cell of the grid, for a chunk of frames at a time."""
    rows, columns = _averager(frames.shape[1]), _averager(frames.shape[2]).T
    for start in range(0, len(frames), CHUNK):
        yield rows @ (frames[start : start + CHUNK] @ LUMA) @ columns


@cache
def _averager(pixels: int) -> np.ndarray:
    """Returns the matrix that averages a line of pixels into GRID cells."""
    return np.eye(pixels, dtype=np.float32).repeat(GRID, 0).reshape(GRID, pixels, pixels).mean(1)


def _features(cells: np.ndarray) -> np.ndarray:
    """Returns each frame's features, which are zero if it has too little contrast."""
    differences = np.diff(np.diff(cells, axis=1), axis=2).reshape(len(cells), FEATURES)
    differences[np.ptp(cells, axis=(1, 2)) < BLANK_CONTRAST] = 0
    return np.rint(7.49 * differences / (np.abs(differences) + 8)).astype(np.int8)


def _edges(cells: np.ndarray) -> np.ndarray:
    """Returns the differences between adjacent cells, which outlast motion better than features."""
    edges = np.hstack([np.diff(cells, axis=axis).reshape(len(cells), -1) for axis in (1, 2)])
    edges[np.abs(edges).max(1) < FAINT_EDGE] = 0
    return np.rint(127 * edges / (np.abs(edges) + SOFT_EDGE)).astype(np.int8)


def _detail(features: np.ndarray) -> np.ndarray:
    """Returns each frame's sum of squared features, without the LOGO_FEATURES largest."""
    return np.sort(features**2, axis=1)[:, :-LOGO_FEATURES].sum(1)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b, dtype=np.float32)


def _unpack(fingerprint: np.ndarray) -> np.ndarray:
    halves = np.stack([fingerprint >> 4, fingerprint & 15], axis=2).astype(np.int8)
    return halves.reshape(len(fingerprint), FEATURES + 1)[:, :FEATURES] - 8


def _owner(fingerprints: Sequence[np.ndarray], row: int) -> int:
    """Returns the index of the fingerprint that holds this row of their concatenation."""
    return int(np.searchsorted(np.cumsum([*map(len, fingerprints)]), row, side="right"))


def _find_match(a: np.ndarray, b: np.ndarray) -> tuple[int, int] | None:
    """Returns the indices of a row of features on each side that show one picture, or None."""
    a_squares, b_squares = _dot(a, a), _dot(b, b)
    # At least half of the detail must agree too, so that a shared logo alone is no match.
    needed = np.clip(1 - _detail(a) / a_squares / 2, SAME_PICTURE, SAME_PLAIN_PICTURE)
    a_unit, b_unit = a / np.sqrt(a_squares)[:, None], b / np.sqrt(b_squares)[:, None]
    for rows, columns in _candidates(a_unit, b_unit):
        cosines = a_unit[rows] @ b_unit[columns].T
        margins = cosines.max(1) - needed[rows]
        if margins[best := margins.argmax()] > 0:
            return int(rows[best]), int(columns[cosines[best].argmax()])
    return None


def _candidates(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields blocks of row indices of `a` and `b` that are worth comparing.

    Comparing all pairs would take quadratic time. This is locality-sensitive hashing: sorted by the
    sides of random planes that they lie on, similar rows are close in at least one of the sortings.
    """
    rng = np.random.default_rng(0)
    for _ in range(SORTINGS):
        planes = rng.standard_normal((FEATURES, 32), np.float32)
        a_keys, b_keys = (np.packbits(x @ planes > 0, axis=1).view(">u4")[:, 0] for x in (a, b))
        a_order, b_order = np.argsort(a_keys, kind="stable"), np.argsort(b_keys, kind="stable")
        places = np.searchsorted(b_keys[b_order], a_keys[a_order])
        for start in range(0, len(a), BLOCK):
            first, last = places[start : start + BLOCK][[0, -1]]
            yield a_order[start : start + BLOCK], b_order[max(0, first - BLOCK) : last + BLOCK]
