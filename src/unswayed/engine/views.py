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
        dtype, layout = self._plan.dtype, self._plan.layout
        if shift and self._shift:
            stacks = augmentations.shift(stacks, augmentations.draw_shift(stacks, self._shift))
        if strong is None:
            return stacks.contiguous(memory_format=layout).to(dtype).div_(255)
        draw, apply = augmentations.STRONG[strong]
        # The layout changes outside the compiled part, whose loops vectorise along rows.
        return self._augment(stacks, apply, draw(stacks), dtype).contiguous(memory_format=layout)


def _augment(
    stacks: Tensor, apply: Callable[..., Tensor], parameters: tuple[Tensor, ...], dtype: torch.dtype
) -> Tensor:
    frames = stacks.float().div_(255).unflatten(1, (-1, 3))
    return apply(frames, *parameters).flatten(1, 2).to(dtype)
