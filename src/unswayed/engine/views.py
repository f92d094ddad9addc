"""Makes the views that stages ask for, from a minibatch of bytes."""

from collections.abc import Callable

import torch
from torch import Tensor

from unswayed.engine.hardware import Plan
from unswayed.nn import augmentations
from unswayed.nn.observations import Observation


class ViewMaker:
    def __init__(self, plan: Plan, shift: int) -> None:
        self._plan, self._shift = plan, shift
        self._augment = plan.compile(_augment)

    def __call__(self, observation: Observation, shift: bool, strong: str | None) -> Observation:
        """Cameras are augmented and scaled to [0, 1]. Vectors pass through."""
        return {
            name: self._camera(part, shift, strong) if part.dim() == 4 else part
            for name, part in observation.items()
        }

    def _camera(self, stacks: Tensor, shift: bool, strong: str | None) -> Tensor:
        sources = augmentations.draw_shift(stacks, self._shift) if shift and self._shift else None
        kind = augmentations.STRONG[strong] if strong else None
        apply, parameters = (kind.apply, kind.draw(stacks)) if kind else (None, ())
        return self._augment(stacks, sources, apply, parameters, self._plan.dtype, self._plan.layout)


def _augment(
    stacks: Tensor,
    sources: Tensor | None,
    apply: Callable[..., Tensor] | None,
    parameters: tuple[Tensor, ...],
    dtype: torch.dtype,
    layout: torch.memory_format,
) -> Tensor:
    if sources is not None:
        stacks = augmentations.shift(stacks, sources)
    pixels = stacks.float().div_(255)
    if apply is not None:
        pixels = apply(pixels.unflatten(1, (-1, 3)), *parameters).flatten(1, 2)
    return pixels.to(dtype).contiguous(memory_format=layout)
