"""The checkpoint format: one safetensors file, whose last tensor is the outline of the rest."""

import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unswayed.errors import UnswayedError
from unswayed.runs.files import replacing
from unswayed.runs.migrations import MIGRATIONS, Contents
from unswayed.runs.outline import Tensors, pack, unpack
from unswayed.runs.tensor_file import StoredTensor, TensorFile, write_tensors

FORMAT_VERSION = 2
FILE_NAME = "checkpoint.safetensors"
OUTLINE = "outline.json.zlib"


class Checkpoint(Mapping[str, Any]):
    """A saved dict. Each value is read from the file, and verified, when it is looked up."""

    def __init__(self, outline: dict[str, Any], tensors: dict[str, StoredTensor]) -> None:
        self._outline, self._tensors = outline, tensors

    def __getitem__(self, key: str) -> Any:
        return unpack(self._outline[key], self._tensors)

    def __iter__(self) -> Iterator[str]:
        return iter(self._outline)

    def __len__(self) -> int:
        return len(self._outline)

    def part(self, key: str) -> "Checkpoint":
        """The dict under `key`, with nothing read yet."""
        return Checkpoint(self._outline[key], self._tensors)

    def unread(self) -> dict[str, Any]:
        """All of it, with its tensors left in the file for `write_checkpoint` to copy."""
        return unpack(self._outline, self._tensors, take=lambda stored: stored)

    def read_into(self, targets: Mapping[str, Tensor]) -> None:
        """Fills tensors on any device with those saved under their keys, a piece at a time."""
        stored = self.unread()
        for key, target in targets.items():
            stored[key].read_into(target)


def write_checkpoint(path: Path, state: Mapping[str, Any]) -> None:
    """`state` is a nest of dicts, lists, JSON values and tensors."""
    tensors: Tensors = {}
    outline = json.dumps({part: pack(value, part, tensors) for part, value in state.items()})
    compressed = bytearray(zlib.compress(outline.encode(), level=1))
    tensors[OUTLINE] = torch.frombuffer(compressed, dtype=torch.uint8)
    with replacing(path) as partial:
        write_tensors(partial, tensors, {"unswayed_format": str(FORMAT_VERSION)})


def read_checkpoint(path: Path) -> Checkpoint:
    """Takes the file or a run folder, of this format or an earlier one."""
    file = _open(path)
    version = file.metadata["unswayed_format"]
    readers = MIGRATIONS | {str(FORMAT_VERSION): _contents}
    if version not in readers:
        raise UnswayedError(
            f"{file.path} has format {version}, and this version reads formats up to "
            f"{FORMAT_VERSION}. Upgrade unswayed."
        )
    try:
        return Checkpoint(*readers[version](file))
    except (LookupError, TypeError, ValueError) as error:
        raise file.damaged("its header cannot be read") from error


def _open(path: Path) -> TensorFile:
    file = path / FILE_NAME if path.is_dir() else path
    if not file.exists():
        raise UnswayedError(f"there is no checkpoint at {path}")
    try:
        if "unswayed_format" in (opened := TensorFile(file)).metadata:
            return opened
    except OSError as error:
        raise UnswayedError(f"cannot read checkpoint {file}: {error.strerror}") from error
    except (TypeError, ValueError):
        pass
    raise UnswayedError(
        f"cannot read checkpoint {file}: it is damaged, or not an unswayed checkpoint. "
        f"Give a run folder, its {FILE_NAME}, or a file from Agent.save."
    )


def _contents(file: TensorFile) -> Contents:
    tensors = file.tensors(dict(json.loads(file.metadata["checksums"])))
    return json.loads(zlib.decompress(tensors[OUTLINE].read().numpy().data)), tensors
