"""Makes the views that stages ask for, from a minibatch of bytes."""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor

from unswayed.engine.hardware import Plan
from unswayed.engine.stages import Moment, View
from unswayed.nn.augmentations import Augmentation
from unswayed.nn.observations import Observation

PART = 2**20
"""The largest number of values that a CPU augments at a time."""


def scaled(
    observation: Observation, cameras: Collection[str], dtype: torch.dtype, plan: Plan
) -> Observation:
    """Returns the observation with its cameras scaled from bytes to [0, 1]."""
    return _each_camera(observation, cameras, lambda stacks: _scale(stacks, dtype, plan.layout))


class ViewMaker:
    """Augments and scales the cameras of an observation. Vectors pass through unchanged."""

    def __init__(
        self,
        plan: Plan,
        augmentations: Mapping[str, Augmentation],
        cameras: Collection[str],
        remember: Callable[[Observation], None] = lambda view: None,
    ) -> None:
        self._remember = remember
        self._plan, self._augmentations, self._cameras = plan, augmentations, cameras
        self._augment = plan.compile(_augment)
        # Compiled CPU loops load bytes slowly. On a GPU each of these becomes one kernel.
        fused = plan.compile if plan.device.type != "cpu" else lambda function: function
        self._scale, self._move = fused(_scale), fused(_move)

    def views_of(
        self, observations: Mapping[Moment, Observation], picks: Mapping[tuple[str, ...], str]
    ) -> Callable[[View], Observation]:
        """Returns a function that makes each view on first use, and caches it.

        `picks` holds the augmentation that this update has chosen from each list of kinds.
        """
        shifted: dict[tuple[Moment, int], Observation] = {}
        made: dict[View, Observation] = {}

        def make(view: View) -> Observation:
            if view not in made:
                source, key = observations[view.moment], (view.moment, view.draw)
                if view.shift and key not in shifted:
                    shifted[key] = self._moved(source, "shift")
                source = shifted[key] if view.shift else source
                made[view] = self.augmented(source, picks.get(view.strong))
                self._remember(made[view])
            return made[view]

        return make

    def augmented(self, observation: Observation, kind: str | None) -> Observation:
        """Returns the observation under one augmentation, or none, with cameras in [0, 1]."""
        plan = self._plan
        if kind is None or self._augmentations[kind].geometric:
            moved = self._moved(observation, kind) if kind else observation
            return _each_camera(
                moved, self._cameras, lambda stacks: self._scale(stacks, plan.dtype, plan.layout)
            )
        draw, apply, _, compiles = self._augmentations[kind]

        def augment(stacks: Tensor) -> Tensor:
            if not compiles:
                return _augment(stacks, apply, draw(stacks), plan.dtype, plan.layout)
            if plan.compiled and plan.device.type == "cpu":
                return self._in_parts(stacks, apply, draw(stacks))
            return self._augment(stacks, apply, draw(stacks), plan.dtype, plan.layout)

        return _each_camera(observation, self._cameras, augment)

    def _in_parts(
        self, stacks: Tensor, apply: Callable[..., Tensor], parameters: tuple[Tensor, ...]
    ) -> Tensor:
        """Augments in chunks that fit the cache, as floats: compiled loops load bytes slowly."""
        view = torch.empty_like(stacks, dtype=self._plan.dtype, memory_format=self._plan.layout)
        samples = 2 ** max(0, (PART // stacks[0].numel()).bit_length() - 1)
        for place, *part in zip(
            *(x.split(samples) for x in (view, stacks, *parameters)), strict=True
        ):
            frames, *drawn = (x.float() if x.dtype == torch.uint8 else x for x in part)
            # The layout changes outside the compiled part, whose loops vectorise along rows.
            place.copy_(self._augment(frames, apply, tuple(drawn)))
        return view

    def _moved(self, observation: Observation, kind: str) -> Observation:
        draw, apply, *_ = self._augmentations[kind]
        return _each_camera(
            observation, self._cameras, lambda stacks: self._move(stacks, draw, apply)
        )


def _each_camera(
    observation: Observation, cameras: Collection[str], change: Callable[[Tensor], Tensor]
) -> Observation:
    return {name: change(part) if name in cameras else part for name, part in observation.items()}


def _scale(stacks: Tensor, dtype: torch.dtype, layout: torch.memory_format) -> Tensor:
    return stacks.contiguous(memory_format=layout).to(dtype).div_(255)


def _move(
    stacks: Tensor, draw: Callable[[Tensor], tuple[Tensor, ...]], apply: Callable[..., Tensor]
) -> Tensor:
    return apply(stacks, *draw(stacks))


def _augment(
    stacks: Tensor,
    apply: Callable[..., Tensor],
    parameters: tuple[Tensor, ...],
    dtype: torch.dtype = torch.float32,
    layout: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    frames = (stacks / 255).unflatten(1, (-1, 3))
    return apply(frames, *parameters).flatten(1, 2).to(dtype).contiguous(memory_format=layout)
