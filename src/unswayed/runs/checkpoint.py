"""The checkpoint format: one safetensors file, with all that is not a tensor as JSON within it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from unswayed.errors import UnswayedError
from unswayed.runs.files import replacing

FORMAT_VERSION = 1
FILE_NAME = "checkpoint.safetensors"


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """`state` is a nest of dicts, lists, JSON values and tensors."""
    tensors: dict[str, Tensor] = {}

    def set_aside(node: Any, name: str) -> Any:
        if isinstance(node, Tensor):
            tensors[name] = node.detach().cpu().contiguous()
            return {"$tensor": name}
        if isinstance(node, dict):
            return {key: set_aside(value, f"{name}/{key}") for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [set_aside(value, f"{name}/{index}") for index, value in enumerate(node)]
        if isinstance(node, np.generic):
            return node.item()
        if not isinstance(node, str | int | float | None):
            raise UnswayedError(
                f"cannot save {name}, which is of type {type(node).__name__}. A method's memory "
                "may hold numbers, text, lists and dicts. For an array, register a buffer."
            )
        return node

    outline = json.dumps({part: set_aside(value, part) for part, value in state.items()})
    with replacing(path) as partial:
        try:
            save_file(tensors, partial, {"unswayed_format": str(FORMAT_VERSION), "state": outline})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Takes the file or a run folder. Tensors are mapped, so only those that get used are read."""
    file = path / FILE_NAME if path.is_dir() else path
    if not file.exists():
        raise UnswayedError(f"there is no checkpoint at {path}")
    try:
        with safe_open(file, "pt") as opened:
            header = opened.metadata() or {}
            if "unswayed_format" not in header:
                raise UnswayedError(f"{file} is not an unswayed checkpoint")
            if header["unswayed_format"] != str(FORMAT_VERSION):
                raise UnswayedError(
                    f"{file} has format {header['unswayed_format']}, and this version reads "
                    f"format {FORMAT_VERSION}. Upgrade unswayed."
                )
            return json.loads(
                header["state"],
                object_hook=lambda x: opened.get_tensor(x["$tensor"]) if "$tensor" in x else x,
            )
    except (SafetensorError, OSError, ValueError) as error:
        raise UnswayedError(f"cannot read checkpoint {file}: {error}") from error
