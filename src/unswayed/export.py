"""A trained policy as an ONNX file."""

import os

# ONNX Runtime reports its use to Microsoft, unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from unswayed.policies.onnx_file import export_policy

__all__ = ["export_policy"]
