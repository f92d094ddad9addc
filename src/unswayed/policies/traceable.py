"""All of `Agent.predict` as one module that traces: from raw frames to the env's actions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from unswayed.agent import Agent
from unswayed.engine.hardware import Plan
from unswayed.engine.views import scaled
from unswayed.envs.own.ids import is_built_in
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Input, Spec
from unswayed.objectives.base import Objective
from unswayed.training.networks import Networks

PLAIN = Plan(torch.device("cpu"))
LONGEST_SIDE = 4096


class RawPolicy(nn.Module):
    """It has its own copy of the weights, on the plain path, as no other can be traced."""

    def __init__(self, agent: Agent, camera_shape: Sequence[int] | None = None) -> None:
        super().__init__()
        self.spec = replace(agent.spec, inputs=_inputs(agent, camera_shape))
        without_method = agent.settings.model_copy(update={"options": {}})
        self.networks = Networks(agent.spec, without_method, PLAIN, Objective)
        self.networks.load_weights(agent.networks.weights())
        self.requires_grad_(False).eval()

    def forward(self, given: list[Tensor]) -> Tensor:
        raw = {}
        for (name, form), part in zip(self.spec.inputs.items(), given, strict=True):
            raw[name] = part.unflatten(1, (-1, 3)) if _joined(form) else part
        observation = scaled(self.spec.prepare(raw), torch.float32, PLAIN)
        return _to_env(self.spec, self.networks.learner.act(observation, deterministic=True))

    def random_inputs(self, count: int) -> dict[str, np.ndarray]:
        """A batch as the file takes it. Samples differ in level, since noise averages out."""
        draws, batch = np.random.default_rng(count), {}
        for name, form in self.spec.inputs.items():
            stack = [self.spec.frame_stack] if form.is_camera else []
            shape = [3 * stack[0], *form.size] if _joined(form) else [*stack, *form.shape]
            shares = draws.random((count, *shape), np.float32)
            shares **= np.linspace(1, 3, count).reshape(-1, *[1] * len(shape))
            low, high = (-1, 1) if form.kind == "vector" else (form.low, form.high)
            dtype = "int64" if form.kind == "category" else "float32"
            dtype = "uint8" if form.is_camera and form.dtype == "uint8" else dtype
            values = low + shares * (high - low)
            batch[name] = (values if dtype == "float32" else values.round()).astype(dtype)
        return batch


def _joined(form: Input) -> bool:
    """Whether its frames come joined along their channels, as `unswayed.make` gives them."""
    return form.is_rgb and form.channels == "first"


def _inputs(agent: Agent, camera_shape: Sequence[int] | None) -> dict[str, Input]:
    spec, s = agent.spec, agent.settings
    inputs = {name: spec.input(name) for name in (*spec.cameras, *spec.vectors)}
    if not spec.inputs and is_built_in(s.env):
        # The checkpoint is too old to hold the size of the env's own frames.
        for name, (height, width) in spec.cameras.items():
            drawn = [3, s.render_size, round(s.render_size * width / height)]
            inputs[name] = replace(inputs[name], shape=drawn)
    if camera_shape is None:
        return inputs
    shape = list(camera_shape)
    camera = Input("image", shape, "uint8", "first" if shape[:1] == [3] else "last")
    if not (len(shape) == 3 and camera.is_rgb and all(3 < n <= LONGEST_SIDE for n in camera.size)):
        raise UnswayedError(
            "camera_shape must be HEIGHT WIDTH 3 or 3 HEIGHT WIDTH, with sides from 4 to "
            f"{LONGEST_SIDE}, got {' '.join(map(str, shape))}"
        )
    if not any(form.is_rgb for form in inputs.values()):
        raise UnswayedError("camera_shape is for cameras of RGB bytes, and this agent has none")
    return {name: camera if form.is_rgb else form for name, form in inputs.items()}


def _to_env(spec: Spec, actions: Tensor) -> Tensor:
    """`Spec.to_env` in torch."""
    if spec.discrete:
        numbers = actions.argmax(-1) + round(spec.action_low[0])
        return torch.tensor(spec.action_table)[numbers] if spec.action_table else numbers
    dtype = torch.float64 if spec.action_dtype == "float64" else torch.float32
    low, high = (torch.tensor(side, dtype=dtype) for side in (spec.action_low, spec.action_high))
    flat = ((high + low) / 2 + actions.to(dtype) * ((high - low) / 2)).maximum(low).minimum(high)
    return flat if spec.action_shape is None else flat.reshape(-1, *spec.action_shape)
