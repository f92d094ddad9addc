"""The checkpoint format: one safetensors file, whose last tensor is the outline of the rest."""

import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unswayed.runs import migrations
from unswayed.runs.files import replacing
from unswayed.runs.header import FORMAT_VERSION, Config
from unswayed.runs.outline import Tensors, pack, unpack
from unswayed.runs.tensor_file import StoredTensor, TensorFile, write_tensors

OUTLINE = "outline.json.zlib"


class Checkpoint(Mapping[str, Any]):
    """A saved dict. Each value is read from the file, and verified, when it is looked up."""

    def __init__(self, outline: dict[str, Any], tensors: dict[str, StoredTensor]) -> None:
        self._outline, self._tensors = outline, tensors

    def __getitem__(self, key: str) -> Any:
        return unpack(self._outline[key], self._tensors)

    def __iter__(self) -> Iterator[str]:
        return iter(self._outline)

    def __contains__(self, key: object) -> bool:
        return key in self._outline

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


def write_checkpoint(path: Path, config: Config, state: Mapping[str, Any]) -> None:
    """`state` is a nest of dicts, lists, JSON values and tensors."""
    tensors: Tensors = {}
    outline = json.dumps({part: pack(value, part, tensors) for part, value in state.items()})
    compressed = bytearray(zlib.compress(outline.encode(), level=1))
    tensors[OUTLINE] = torch.frombuffer(compressed, dtype=torch.uint8)
    with replacing(path) as partial:
        write_tensors(partial, tensors, config.to_metadata())


def read_checkpoint(path: Path) -> tuple[Config, Checkpoint]:
    """Takes a file or a run folder, of this format or an earlier one."""
    file = TensorFile(path)
    header, metadata = file.header, file.header.metadata
    try:
        if header.version < FORMAT_VERSION:
            outline, tensors = migrations.outline(metadata), file.tensors(checksums=None)
        else:
            tensors = file.tensors(dict(json.loads(metadata["checksums"])))
            outline = json.loads(zlib.decompress(tensors[OUTLINE].read().numpy().data))
    except (LookupError, TypeError, ValueError) as error:
        raise file.damaged("its header cannot be read") from error
    return header.config(), Checkpoint(outline, tensors)
