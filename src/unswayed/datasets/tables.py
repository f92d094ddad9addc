"""Converts between the columns of a parquet file and arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from unswayed.datasets.files import reading
from unswayed.errors import need


@cache
def arrow() -> Any:
    """Returns pyarrow, with its `parquet` module imported."""
    need("pyarrow.parquet", "recordings")
    return need("pyarrow", "recordings")


def streamed(file: Path) -> Any:
    """Opens a parquet file to be read page by page, as a column of images may be gigabytes."""
    return arrow().parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)


@contextmanager
def open_table(file: Path, episode: int | None) -> Iterator[Any]:
    with reading(file, episode, arrow().ArrowException), streamed(file) as table:
        yield table


def numbers(column: Any) -> np.ndarray | None:
    """Returns a column as one array, with NaN in empty cells. None if it is uneven or text."""
    pa = arrow()
    values, shape = column.combine_chunks(), [len(column)]
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    while isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        lengths = values.value_lengths().to_numpy(zero_copy_only=False)
        if not len(lengths) or (lengths != lengths[0]).any():
            return None
        values, shape = values.flatten(), [*shape, int(lengths[0])]
    kinds = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean
    if not any(is_kind(values.type) for is_kind in kinds):
        return None
    if values.null_count:
        values = values.cast(pa.float64(), safe=False)
    return values.to_numpy(zero_copy_only=False).reshape(shape)


def table_of(columns: dict[str, np.ndarray]) -> Any:
    """Returns arrays as lerobot stores them: one number bare, and more in lists."""
    pa, stored = arrow(), {}
    for key, values in columns.items():
        stored[key], shape = pa.array(values.ravel()), values.shape[1:]
        for length in reversed(shape) if shape != (1,) else ():
            stored[key] = pa.FixedSizeListArray.from_arrays(stored[key], length)
    return pa.table(stored)
