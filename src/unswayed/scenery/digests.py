"""Identifies the files of some footage by their content, without decoding them."""

import hashlib
import os
from pathlib import Path

from unswayed.scenery.footage import IMAGE_ENDINGS, VIDEO_ENDINGS, walk

# Saved runs hold digests, so these must not change.
MOST_FILES = 1024
MOST_BYTES = 16 * 2**20
BLOCKS = 4


def digest_footage(path: Path) -> str:
    """Returns 16 hex digits, from the size of every video and image and a sample of their bytes.

    The sample is MOST_BYTES in all, of at most MOST_FILES evenly spaced files. Names only set the
    order of the files.
    """
    files = [str(path)]
    if path.is_dir():
        endings = tuple(VIDEO_ENDINGS | IMAGE_ENDINGS)
        files = [entry.path for entry in walk(path, str) if entry.name.lower().endswith(endings)]
    sizes = [_size(file) for file in files]
    digest = hashlib.sha256(" ".join(map(str, sizes)).encode())
    count = min(len(files), MOST_FILES)
    for step in range(count):
        index = step * (len(files) - 1) // max(1, count - 1)
        digest.update(_sample(files[index], sizes[index], MOST_BYTES // count))
    return digest.hexdigest()[:16]


def _size(file: str) -> int:
    try:
        return os.stat(file).st_size
    except OSError:  # Loading the footage names the files that cannot be read.
        return 0


def _sample(file: str, size: int, most: int) -> bytes:
    """Returns the whole file, or `most` bytes in blocks spread from its start to its end."""
    try:
        with open(file, "rb", buffering=0) as stream:
            if size <= most:
                return stream.read(size)
            length, blocks = most // BLOCKS, []
            for block in range(BLOCKS):
                stream.seek(block * (size - length) // (BLOCKS - 1))
                blocks.append(stream.read(length))
            return b"".join(blocks)
    except OSError:
        return b""
