"""All of `Policy.predict` as one module that traces: from raw frames to the env's actions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from unswayed.engine.hardware import Plan
from unswayed.engine.views import scaled
from unswayed.envs.parts import Part
from unswayed.errors import UnswayedError
from unswayed.nn.observations import Spec
from unswayed.policies.policy import Policy
from unswayed.settings.fields import Settings

PLAIN = Plan(torch.device("cpu"))
LONGEST_SIDE = 4096


class RawPolicy(nn.Module):
    """It has its own copy of the weights, on the plain path, as no other can be traced."""

    def __init__(
        self, policy: Policy, settings: Settings, camera_shape: Sequence[int] | None
    ) -> None:
        super().__init__()
        self.spec = replace(policy.spec, inputs=_inputs(policy.spec, camera_shape))
        self.plain = Policy(policy.whole_spec, settings, PLAIN)
        self.plain.load_weights(policy.weights())
        self.requires_grad_(False).eval()

    def forward(self, given: list[Tensor]) -> Tensor:
        raw = {}
        for (name, form), part in zip(self.spec.inputs.items(), given, strict=True):
            raw[name] = part.unflatten(1, (-1, 3)) if _joined(form) else part
        observation = scaled(self.spec.prepare(raw), self.spec.cameras, torch.float32, PLAIN)
        actions = self.plain.learner.act(observation, deterministic=True)
        if self.spec.discrete:
            return self.spec.unscale(actions, torch.tensor)
        dtype = torch.float64 if self.spec.action_dtype == "float64" else torch.float32
        return self.spec.unscale(actions.to(dtype), partial(torch.tensor, dtype=dtype))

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


def _joined(form: Part) -> bool:
    """Whether its frames come joined along their channels, as `unswayed.make` gives them."""
    return form.is_rgb and form.channels == "first"


def _inputs(spec: Spec, camera_shape: Sequence[int] | None) -> dict[str, Part]:
    inputs = dict(spec.inputs)
    if camera_shape is None:
        return inputs
    shape = list(camera_shape)
    camera = Part("image", shape, "uint8", "first" if shape[:1] == [3] else "last")
    if not (len(shape) == 3 and camera.is_rgb and all(3 < n <= LONGEST_SIDE for n in camera.size)):
        raise UnswayedError(
            "camera_shape must be HEIGHT WIDTH 3 or 3 HEIGHT WIDTH, with sides from 4 to "
            f"{LONGEST_SIDE}, got {' '.join(map(str, shape))}"
        )
    if not any(form.is_rgb for form in inputs.values()):
        raise UnswayedError("camera_shape is for cameras of RGB bytes, and this agent has none")
    return {name: camera if form.is_rgb else form for name, form in inputs.items()}
