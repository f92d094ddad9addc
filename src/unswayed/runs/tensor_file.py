"""Safetensors files, written and read a piece at a time, with a CRC-32 for each tensor.

The safetensors library copies whole tensors to the host, and a replay on a GPU may not fit there.
"""

import json
import math
import os
import weakref
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unswayed.errors import UnswayedError
from unswayed.runs.header import open_checkpoint

PIECE_BYTES = 2**22
DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "U64": torch.uint64,
    "U32": torch.uint32,
    "U16": torch.uint16,
    "U8": torch.uint8,
    "BOOL": torch.bool,
    "C64": torch.complex64,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
}
CODES = {dtype: code for code, dtype in DTYPES.items()}


class TensorFile:
    """It stays open, so it can still be read after a newer file has taken its name."""

    def __init__(self, path: Path) -> None:
        self.header, self._file = open_checkpoint(path)
        self.path, self.damaged = self.header.path, self.header.damaged
        weakref.finalize(self, self._file.close)

    def tensors(self, checksums: Mapping[str, int] | None) -> dict[str, "StoredTensor"]:
        """All of them, unread. With no checksums, their bytes are taken on trust."""
        found = {
            name: StoredTensor(
                self,
                name,
                DTYPES[entry["dtype"]],
                torch.Size(entry["shape"]),
                self.header.end + int(entry["data_offsets"][0]),
                None if checksums is None else checksums[name],
            )
            for name, entry in self.header.entries.items()
        }
        size = self.header.end + sum(tensor.nbytes for tensor in found.values())
        if size != os.fstat(self._file.fileno()).st_size:
            raise self.damaged("it is not as long as its header says")
        return found

    def read_into(self, buffer: Tensor, offset: int) -> None:
        try:
            self._file.seek(offset)
            count = self._file.readinto(buffer.numpy().data)
        except OSError as error:
            raise UnswayedError(f"cannot read {self.path}: {error.strerror}") from error
        if count != len(buffer):
            raise self.damaged("it is not as long as its header says")


@dataclass(frozen=True)
class StoredTensor:
    """A tensor that is still in its file. Whatever reads it also verifies it."""

    file: TensorFile
    name: str
    dtype: torch.dtype
    shape: torch.Size
    offset: int
    checksum: int | None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> Tensor:
        return self.read_into(torch.empty(self.shape, dtype=self.dtype, device="cpu"))

    def read_into(self, target: Tensor) -> Tensor:
        """`target` is contiguous, and on any device."""
        if (target.dtype, target.shape) != (self.dtype, self.shape):
            raise UnswayedError(
                f"{self.name} in {self.file.path} is {self.dtype} of shape {tuple(self.shape)}, "
                f"and this run needs {target.dtype} of shape {tuple(target.shape)}"
            )
        flat, done = target.view(-1), 0
        for piece in self.pieces():
            values = piece.view(self.dtype)
            flat[done : done + len(values)].copy_(values)
            done += len(values)
        return target

    def pieces(self) -> Iterator[Tensor]:
        """Its bytes, in one reused buffer. Raises after the last piece if they are damaged."""
        buffer, checksum = _buffer_for(self), _first_checksum(self.name, self)
        for start in range(0, self.nbytes, PIECE_BYTES):
            piece = buffer[: self.nbytes - start]
            self.file.read_into(piece, self.offset + start)
            checksum = zlib.crc32(piece.numpy().data, checksum)
            yield piece
        if self.checksum not in (None, checksum):
            raise self.file.damaged(f"{self.name} does not match its checksum")


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor | StoredTensor], metadata: Mapping[str, str]
) -> None:
    """Adds the `checksums` to the metadata."""
    # With the widest elements first, every tensor is aligned.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize)
    entries: dict[str, Any] = {}
    end = 0
    for name, tensor in ordered:
        offsets = [end, end := end + tensor.nbytes]
        code, shape = CODES[tensor.dtype], list(tensor.shape)
        entries[name] = {"dtype": code, "shape": shape, "data_offsets": offsets}

    def header(checksums: Mapping[str, int]) -> bytes:
        about = {**metadata, "checksums": json.dumps(checksums)}
        return json.dumps({"__metadata__": about, **entries}, separators=(",", ":")).encode()

    # The header is written last, into room that is enough for any checksums.
    checksums = dict.fromkeys(tensors, 2**32 - 1)
    room = 8 * math.ceil(len(header(checksums)) / 8)
    with path.open("wb") as file:
        file.seek(8 + room)
        for name, tensor in ordered:
            checksums[name] = _first_checksum(name, tensor)
            for piece in tensor.pieces() if isinstance(tensor, StoredTensor) else _pieces(tensor):
                checksums[name] = zlib.crc32(piece.numpy().data, checksums[name])
                file.write(piece.numpy().data)
        file.seek(0)
        file.write(room.to_bytes(8, "little") + header(checksums).ljust(room))


def _first_checksum(name: str, tensor: Tensor | StoredTensor) -> int:
    """So that a checksum also covers what the header says about its tensor."""
    return zlib.crc32(json.dumps([name, CODES[tensor.dtype], list(tensor.shape)]).encode())


def _buffer_for(tensor: Tensor | StoredTensor) -> Tensor:
    return torch.empty(min(tensor.nbytes, PIECE_BYTES), dtype=torch.uint8, device="cpu")


def _pieces(tensor: Tensor) -> Iterator[Tensor]:
    """Its bytes on the host, in one reused buffer."""
    buffer = _buffer_for(tensor)
    for block in _blocks(tensor.detach()):
        piece = buffer[: block.nbytes]
        piece.view(block.dtype).view(block.shape).copy_(block)
        yield piece


def _blocks(tensor: Tensor) -> Iterator[Tensor]:
    """Views of at most a piece each, which together hold its elements in order."""
    if tensor.nbytes > PIECE_BYTES:
        rows = PIECE_BYTES // tensor[0].nbytes
        for part in tensor.split(rows) if rows else tensor:
            yield from _blocks(part)
    elif tensor.nbytes:
        yield tensor
