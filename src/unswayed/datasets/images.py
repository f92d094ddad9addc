"""Decodes the frames of a camera whose images are inside the parquet files."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unswayed.datasets.files import fault, reading
from unswayed.datasets.small_frames import averaged, is_small
from unswayed.datasets.tables import arrow, streamed
from unswayed.scenery.depth import is_deep

BATCH = 16


@dataclass(frozen=True)
class Images:
    """One episode in a column of images."""

    file: Path
    episode: int
    key: str
    rows: range


class ImageCursor:
    """An open column that stays where its last episode ended, as a row group may hold many."""

    def __init__(self, images: Images) -> None:
        self.file = images.file
        with reading(images.file, images.episode, arrow().ArrowException):
            self._table = streamed(images.file)
        about = self._table.metadata
        sizes = (about.row_group(group).num_rows for group in range(about.num_row_groups))
        self._starts = np.array([0, *accumulate(sizes)])
        self._cells: Iterator[Any] = iter(())
        self._at = -1

    def frames(self, images: Images, size: tuple[int, int] | None) -> Iterator[np.ndarray]:
        """Without a `size`, each frame has its own."""
        failures = arrow().ArrowException, Image.DecompressionBombError, SyntaxError
        with reading(images.file, images.episode, *failures):
            self._seek(images)
            for step in range(len(images.rows)):
                self._at += 1
                yield _decoded(next(self._cells, None), images, step, size)

    def close(self) -> None:
        self._cells = iter(())
        self._table.close()

    def _seek(self, images: Images) -> None:
        first = images.rows.start
        group = int(self._starts.searchsorted(first, "right")) - 1
        if not self._starts[group] <= self._at <= first:
            groups = range(group, len(self._starts) - 1)
            self._cells = _cells(self._table, images.key, groups)
            self._at = int(self._starts[group])
        next(islice(self._cells, first - self._at, first - self._at), None)
        self._at = first


def _cells(table: Any, key: str, groups: range) -> Iterator[Any]:
    for group in groups:
        for batch in table.iter_batches(BATCH, [group], [key], use_threads=False):
            yield from batch.column(0).to_pylist()


def _decoded(cell: Any, images: Images, step: int, size: tuple[int, int] | None) -> np.ndarray:
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    if not isinstance(content, bytes):
        fix = "Save the data set with its images embedded, as lerobot does."
        raise fault(
            images.file, images.episode, f"has no image in {images.key} at step {step}", fix
        )
    try:
        with Image.open(BytesIO(content), formats=("PNG", "JPEG", "WEBP", "TIFF", "BMP")) as image:
            if is_deep(image):
                cause = f"has images of over 8 bits in {images.key}, such as depth"
                fix = "Remove that camera from the features in meta/info.json."
                raise fault(images.file, images.episode, cause, fix)
            rgb = image.convert("RGB")
    except OSError as error:
        raise ValueError(f"the image in {images.key} at step {step} does not decode") from error
    size = size or (rgb.height, rgb.width)
    scaled = rgb if is_small(rgb.size) else rgb.resize(size[::-1], Image.Resampling.BOX)
    return averaged(np.asarray(scaled), size)
