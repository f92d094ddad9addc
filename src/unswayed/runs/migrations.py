"""Opens checkpoints of earlier formats as today's. Nothing else knows those formats."""

import json
from typing import Any

from unswayed.runs.tensor_file import StoredTensor, TensorFile

Contents = tuple[dict[str, Any], dict[str, StoredTensor]]
"""A checkpoint's outline, and its tensors by name."""


def from_format_1(file: TensorFile) -> Contents:
    """Its outline was plain JSON in the header, and it had no checksums."""

    def convert(node: Any) -> Any:
        if isinstance(node, list):
            return ["list", list(map(convert, node))]
        if isinstance(node, dict) and "$tensor" in node:
            return ["tensor", node["$tensor"]]
        if isinstance(node, dict):
            return {key: convert(value) for key, value in node.items()}
        return node

    return convert(json.loads(file.metadata["state"])), file.tensors(checksums=None)


MIGRATIONS = {"1": from_format_1}
