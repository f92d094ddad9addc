"""The messages of both ends: a header, an outline in JSON, and then the bytes of its arrays.

Reading one runs no code, and makes nothing but numbers, text, containers and arrays of numbers.
"""

import json
import math
import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from io import RawIOBase
from numbers import Real
from typing import Any

import numpy as np

from unswayed.errors import UnswayedError

HEADER = struct.Struct("<8sII")
"""`MAGIC`, and the sizes of the outline and of the arrays."""
MAGIC = b"unswayed"
LARGEST_OUTLINE, LARGEST_ARRAYS = 2**24, 2**29
ALIGNMENT = 16
DEEPEST = 32
NUMBERS = re.compile(r"[<>|][biufc]\d{1,2}")
"""The dtypes that cross, by NumPy's names for them."""
MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError)


class Garbled(Exception):
    """What arrived is no message."""


def encode(value: Any) -> bytes:
    """Whatever cannot cross is replaced by an empty object of a class of the same name."""
    arrays: list[np.ndarray] = []
    outline = json.dumps(_outline(value, arrays, ()), separators=(",", ":")).encode()
    size = sum(_padded(array.nbytes) for array in arrays)
    if len(outline) > LARGEST_OUTLINE or size > LARGEST_ARRAYS:
        raise UnswayedError(
            f"a message between interpreters may hold {LARGEST_ARRAYS >> 20} MiB of arrays and "
            f"{LARGEST_OUTLINE >> 20} MiB of other values, and this one has {size >> 20:,} and "
            f"{len(outline) >> 20:,}. Make the env's observations smaller, and give them as arrays."
        )
    pieces: list[Any] = [HEADER.pack(MAGIC, len(outline), size), outline]
    for array in arrays:
        pieces += array.ravel().view(np.uint8).data, bytes(-array.nbytes % ALIGNMENT)
    return b"".join(pieces)


def send(stream: RawIOBase, message: bytes) -> None:
    left = memoryview(message)
    while left:
        left = left[stream.write(left) :]


def receive(stream: RawIOBase) -> Any:
    """Raises `EOFError` if the other end has hung up."""
    header = _read(stream, HEADER.size).tobytes()
    magic, outline_size, arrays_size = HEADER.unpack(header)
    if magic != MAGIC:
        raise Garbled(f"it began with {header!r}")
    if outline_size > LARGEST_OUTLINE or arrays_size > LARGEST_ARRAYS:
        raise Garbled(f"it would have {outline_size + arrays_size:,} bytes")
    outline, arrays = _read(stream, outline_size), _read(stream, arrays_size)
    try:
        return _Reader(arrays).value(json.loads(outline.tobytes()))
    except MALFORMED as error:
        raise Garbled(f"{type(error).__name__}: {error}"[:200]) from None


@lru_cache(maxsize=256)
def stand_in(name: str, *bases: type) -> type:
    """Returns an empty class, so that our messages can name one that only the other end has."""
    return type(name[:100], bases, {})


def _outline(value: Any, arrays: list[np.ndarray], within: tuple[int, ...]) -> Any:
    """Appends to `arrays`. `within` has the ids of the containers that hold `value`."""
    if isinstance(value, (np.ndarray, np.generic)) and NUMBERS.fullmatch(value.dtype.str):
        arrays.append(np.asarray(value))
        return [
            "array" if isinstance(value, np.ndarray) else "scalar",
            value.dtype.str,
            value.shape,
        ]
    if value is None or isinstance(value, (str, int, float)):
        return value
    if id(value) not in within and len(within) < DEEPEST:
        within = (*within, id(value))
        if isinstance(value, Mapping):
            return ["dict", *(_outline(x, arrays, within) for pair in value.items() for x in pair)]
        if isinstance(value, (list, tuple)):
            kind = "list" if isinstance(value, list) else "tuple"
            return [kind, *(_outline(each, arrays, within) for each in value)]
        if (plain := _plain(value)) is not None:
            return _outline(plain, arrays, within)
    return ["other", type(value).__name__]


def _plain(value: Any) -> Any:
    """Returns a tensor, or anything else that stands for numbers, in a form that crosses."""
    with suppress(Exception):  # Any object may have attributes of these names.
        if isinstance(value, np.ndarray):
            return value.tolist() if value.dtype.kind in "OU" else None
        if isinstance(value, (Real, Decimal)):
            return float(value)
        if hasattr(value, "detach"):
            value = value.detach().cpu()
            narrow = value.is_floating_point() and value.element_size() < 4  # As bfloat16 is.
            return (value.float() if narrow else value).numpy()
        if hasattr(value, "__array_interface__") or hasattr(value, "__array__"):
            return np.asarray(value)
        if isinstance(value, Sequence) and not isinstance(value, bytes):
            return list(value)
    return None


class _Reader:
    def __init__(self, arrays: np.ndarray) -> None:
        self._left = arrays

    def value(self, outline: Any) -> Any:
        if not isinstance(outline, list):
            return outline
        kind, *parts = outline
        if kind in ("array", "scalar"):
            array = self._array(*parts)
            return array if kind == "array" else array[()]
        if kind == "other":
            return stand_in(parts[0])()
        values = [self.value(part) for part in parts]
        if kind == "dict":
            return {values[at]: values[at + 1] for at in range(0, len(values), 2)}
        return {"list": list, "tuple": tuple}[kind](values)

    def _array(self, name: str, shape: list[int]) -> np.ndarray:
        sound = len(shape) <= DEEPEST and all(isinstance(n, int) and n >= 0 for n in shape)
        if not (sound and NUMBERS.fullmatch(name)):
            raise ValueError("no array of numbers")
        dtype = np.dtype(name)
        size = math.prod(shape) * dtype.itemsize
        array, self._left = self._left[:size], self._left[_padded(size) :]
        return array.view(dtype).reshape(shape)


def _read(stream: RawIOBase, size: int) -> np.ndarray:
    whole = np.empty(size, np.uint8)
    left = whole.data
    while left:
        if not (count := stream.readinto(left)):
            raise EOFError
        left = left[count:]
    return whole


def _padded(size: int) -> int:
    return size + -size % ALIGNMENT
