"""A trained agent as an ONNX file."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from unswayed.agent import Agent
from unswayed.policies.onnx_file import write_onnx


def export_policy(
    agent: Agent, path: str | PathLike[str], camera_shape: Sequence[int] | None = None
) -> dict[str, Any]:
    """Writes the agent's deterministic policy as one ONNX file, and returns its metadata.

    Args:
        agent: It is left as it is.
        path: A new file, or an earlier export.
        camera_shape: Of one RGB frame as it will be given, such as (480, 640, 3). By default
            the env's.
    """
    return write_onnx(Path(path).expanduser(), agent.policy, agent.config(), camera_shape)
