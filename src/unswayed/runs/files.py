"""Writes files so that a kill or a full disk leaves the old version whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from unswayed.errors import UnswayedError

SCRATCH_PREFIX = ".unswayed-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a scratch path, and moves it to `path` once the block has ended well."""
    try:
        with TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch:
            partial = Path(scratch, path.name)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    except OSError as error:
        raise UnswayedError(f"cannot write {path}: {error.strerror or error}") from error
