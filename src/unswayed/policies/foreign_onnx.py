"""Runs an ONNX file as a policy, whoever exported it."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from gymnasium import Space, spaces

from unswayed.envs.own.failures import blaming
from unswayed.envs.parts import HUGE
from unswayed.errors import UnswayedError
from unswayed.policies.foreign_actions import has_shape, is_logits
from unswayed.policies.foreign_models import Input, Model
from unswayed.policies.onnx_file import METADATA_KEY

RESHAPING = ("Cast", "Clip", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
ACTION = re.compile(r"(next_)?actions?", re.IGNORECASE)
NO_ACTION = re.compile(r"^(state_)?values?$|log_?(prob|p$|std)|entropy", re.IGNORECASE)


class OnnxModel(Model):
    """It runs whole batches if the file's batch axis has no fixed length."""

    def __init__(self, file: Path) -> None:
        super().__init__(str(file))
        if not file.is_file():
            raise UnswayedError(f"there is no file {file}")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4  # It raises what it would log.
        with blaming(f"the policy {file}", "load"):
            session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
            graph = onnx.load(file, format="protobuf", load_external_data=False).graph
            self.about = json.loads(
                session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}")
            )
            self._batch = _batch_size(session.get_inputs(), session.get_outputs())
            types = {each.name: each.type.tensor_type.elem_type for each in graph.input}
            for each in session.get_inputs():
                self.inputs[each.name] = self._input(each, types[each.name])
        if not self.inputs:
            raise UnswayedError(f"the policy {file} has no input. Export it with one.")
        self._session, self._squashed = session, set() if self.about else _from_tanh(graph)
        self._outputs = [each.name for each in session.get_outputs()]
        self._action: str | None = None

    def check(self, space: Space[Any]) -> None:
        self._action = None
        if self.about and self.about["action"]["discrete"] == isinstance(space, spaces.Box):
            kind = "discrete" if self.about["action"]["discrete"] else "continuous"
            raise self._other_actions(kind, space)

    def run(self, observations: Any, began: np.ndarray, space: Space[Any]) -> Sequence[Any]:
        count, batches = len(began), []
        size = count if self._batch is None else self._batch
        for first in range(0, count, size or 1):
            # The last env fills a fixed batch that has room left.
            rows = np.minimum(np.arange(first, first + size), count - 1) if size else first
            feed = observations
            if size != count:
                feed = {name: np.asarray(each[rows]) for name, each in observations.items()}
            self._action = self._action or self._choose(self._session.run(None, feed), size, space)
            (actions,) = self._session.run([self._action], feed)
            batches.append(_by_env(actions, size))
        actions = np.concatenate(batches)[:count]
        if self._action in self._squashed and isinstance(space, spaces.Box):
            low, high = space.low, space.high
            if has_shape(actions[0], space) and float(np.abs([low, high]).max()) < HUGE:
                return low + (actions.reshape(count, *space.shape) + 1) / 2 * (high - low)
        return actions  # type: ignore[return-value]

    def _input(self, declared: Any, element_type: int) -> Input:
        lengths = declared.shape[self._batch != 0 :]
        shape = tuple(n if isinstance(n, int) else None for n in lengths)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(element_type)
        if not self.about:
            return Input(shape, dtype)
        is_camera = self.about["inputs"][declared.name]["kind"] in ("image", "depth")
        return Input(shape, dtype, self.about["frame_stack"] if is_camera else 1, zeros=False)

    def _choose(self, outputs: list[Any], size: int, space: Space[Any]) -> str:
        """Returns the output that holds the actions: by its name, or else by its shape."""
        found = dict(zip(self._outputs, outputs, strict=True))
        if named := list(found) if len(found) == 1 else list(filter(ACTION.fullmatch, found)):
            return named[0]
        fitting = [
            name
            for name, values in found.items()
            if not NO_ACTION.search(name) and _may_be_action(_by_env(values, size)[0], space)
        ]
        # A value has the shape of a single action. By custom it comes after it.
        if len(fitting) == 1 or self._outputs[0] in fitting:
            return fitting[0]
        listed = ", ".join(f"{name} of shape {np.shape(each)}" for name, each in found.items())
        raise UnswayedError(
            f"cannot tell which output of the policy {self.name} is an action in {space}: it gives "
            f'{listed}. Export it with output_names that call one "action".'
        )


def _batch_size(inputs: list[Any], outputs: list[Any]) -> int | None:
    """Returns the length of the batch axis: None if it may have any, and 0 if there is none."""
    firsts = [each.shape[0] if each.shape else 0 for each in inputs]
    fixed = {n for n in firsts if isinstance(n, int)}
    if len(fixed) != 1:
        return 0 if fixed else None
    (size,), output = fixed, outputs[0]
    has_rows = output.shape[:1] == [size] and (len(output.shape) > 1 or "int" in output.type)
    return size if size == 1 or (has_rows and all(len(each.shape) > 1 for each in inputs)) else 0


def _by_env(values: Any, size: int) -> np.ndarray:
    """Returns an output with a batch axis, which it may have lost or never have had."""
    values = np.asarray(values)
    return values if size and values.shape[:1] == (size,) else values[None]


def _may_be_action(values: np.ndarray, space: Space[Any]) -> bool:
    right_kind = (values.dtype.kind == "f") == isinstance(space, spaces.Box)
    is_binary = isinstance(space, spaces.MultiBinary)  # Which torch gives as floats.
    return (has_shape(values, space) and (right_kind or is_binary)) or is_logits(values, space)


def _from_tanh(graph: onnx.GraphProto) -> set[str]:
    """Returns the names of the values that come straight from a tanh."""
    names: set[str] = set()
    for node in graph.node:
        if node.op_type == "Tanh" or (node.op_type in RESHAPING and node.input[0] in names):
            names.update(node.output)
    return names
