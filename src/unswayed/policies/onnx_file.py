"""Traces a policy, describes it, and writes it once ONNX Runtime agrees with the agent."""

import json
import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from google.protobuf.message import DecodeError
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, NameFixPass

from unswayed.envs.ids import EnvId
from unswayed.errors import UnswayedError
from unswayed.policies.policy import Policy
from unswayed.policies.traceable import RawPolicy
from unswayed.runs.files import replacing
from unswayed.runs.header import Config

METADATA_KEY, FORMAT_VERSION = "unswayed", 1
OPSET = 18
TOLERANCE = 1e-4
"""Of an action, or of half its range where that is more than 1."""
CHECKED_BATCHES = (1, 5)


def write_onnx(
    file: Path, trained: Policy, config: Config, camera_shape: Sequence[int] | None
) -> dict[str, Any]:
    """Returns the metadata that it wrote into the file."""
    _check_path(file)
    policy = RawPolicy(trained, config.settings, camera_shape)
    model = _trace(policy)
    # A GPU's own convolutions round by more than the tolerance.
    reference = trained if trained.plan.device.type == "cpu" else policy.plain
    about = _describe(config, policy) | {"largest_difference": _compare(reference, policy, model)}
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(about)})
    with replacing(file) as partial:
        partial.write_bytes(model.SerializeToString())
    return about


def signature(path: Path) -> list[str]:
    """A line for each input of an exported file, and one for its output."""
    graph = onnx.load_model_from_string(path.read_bytes()).graph
    return [
        f"{side} {value.name}: {onnx.helper.printable_type(value.type)}"
        for side, values in (("input", graph.input), ("output", graph.output))
        for value in values
    ]


def _check_path(path: Path) -> None:
    if not path.parent.is_dir():
        raise UnswayedError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not _is_policy(path):
        raise UnswayedError(f"{path} exists, and is not an exported policy. Choose another --out.")


def _is_policy(path: Path) -> bool:
    if path.is_file() and path.stat().st_size < onnx.checker.MAXIMUM_PROTOBUF:
        with suppress(DecodeError):
            notes = onnx.load_model_from_string(path.read_bytes()).metadata_props
            return any(note.key == METADATA_KEY for note in notes)
    return False


def _trace(policy: RawPolicy) -> onnx.ModelProto:
    example = [torch.from_numpy(part) for part in policy.random_inputs(2).values()]
    batch = torch.export.Dim("batch", min=1)
    # It reports its own deprecations, and each optional library that is not installed.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            traced = torch.export.export(
                policy, (example,), dynamic_shapes=([{0: batch}] * len(example),)
            )
            program = torch.onnx.export(traced, opset_version=OPSET, verbose=False)
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UnswayedError(
            f"the policy cannot be traced to ONNX: {cause}\nAn encoder of your own must not branch "
            "on a tensor, and must read the batch's size as x.shape[0], not as len(x)."
        ) from error
    assert program is not None
    graph, names = program.model.graph, list(policy.spec.inputs)
    for value, name in zip(graph.inputs, names, strict=True):
        value.name = name
    graph.outputs[0].name = "next_action" if "action" in names else "action"
    for value in (*graph.inputs, *graph.outputs):
        assert value.shape is not None
        value.shape = value.shape.copy()
        value.shape[0] = "batch"
    NameFixPass()(program.model)  # An input may have the name of a value within.
    ClearMetadataAndDocStringPass()(program.model)  # They hold stack traces, with paths.
    return program.model_proto


def _compare(reference: Policy, policy: RawPolicy, model: onnx.ModelProto) -> float:
    """Returns the largest difference from `predict`, which must be within the tolerance."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    spec, differences = reference.spec, []
    for count in CHECKED_BATCHES:
        inputs = policy.random_inputs(count)
        stacks = {
            name: inputs[name].reshape(count, -1, *policy.spec.inputs[name].shape)
            for name in spec.cameras
        }
        (actions,), (expected, _) = session.run(None, inputs), reference.predict(inputs | stacks)
        differences += np.abs(actions - expected).reshape(count, -1).tolist()
    low, high = np.array(spec.action_low), np.array(spec.action_high)
    allowed = TOLERANCE * np.maximum(1, (high - low) / 2) + 1e-6 * np.abs(high + low)
    if not (np.array(differences) <= (0 if spec.discrete else allowed)).all():
        raise UnswayedError(
            f"the exported policy's actions differ from the agent's by {np.max(differences):.2g}, "
            "so nothing was written. Does an encoder of your own draw random numbers?"
        )
    return float(np.max(differences))


def _describe(config: Config, policy: RawPolicy) -> dict[str, Any]:
    s, spec = config.settings, policy.spec
    inputs = {name: asdict(form) for name, form in spec.inputs.items()}
    for name in (name for name, form in spec.inputs.items() if form.kind == "vector"):
        inputs[name] |= {"low": None, "high": None}
    bounds = {"low": spec.action_low, "high": spec.action_high, "table": spec.action_table}
    return {
        "format": FORMAT_VERSION,
        "version": version("unswayed"),
        # A user's names may hold paths, before the colon or among the arguments.
        "env": EnvId.parse(s.env).name,
        "method": s.method.rpartition(":")[2],
        "learner": s.learner,
        "frames": config.frames,
        "frame_stack": spec.frame_stack,
        "action_repeat": s.action_repeat,
        "inputs": inputs,
        "action": {"discrete": spec.discrete, **bounds},
    }
