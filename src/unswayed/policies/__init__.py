"""Policies: what turns observations into actions, and their export."""

import os

# ONNX Runtime reports its use to Microsoft, unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
