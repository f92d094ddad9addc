"""SPD's four strong augmentations, from a minibatch of bytes to floats, beside kornia's."""

from collections.abc import Callable
from importlib.util import find_spec

import torch

from unswayed.bench.timing import Measured, time_calls
from unswayed.engine.hardware import Plan, keep_freed_memory
from unswayed.engine.views import ViewMaker
from unswayed.errors import UnswayedError
from unswayed.nn.augmentations import augmentations
from unswayed.objectives.spd import SPD
from unswayed.settings.learners import EngineSettings
from unswayed.settings.methods import SPDSettings

BATCH, FRAMES, SIZE = 128, 3, 84


def ours(device: str, rounds: int) -> Measured:
    stacks = {"camera": _stacks(device)}
    plan = Plan.choose(EngineSettings(), torch.device(device), BATCH * FRAMES * SIZE**2, False)
    maker = ViewMaker(plan, augmentations((4, 4), SPD.grayscale_probability), stacks)
    if device == "cpu":
        keep_freed_memory()

    def all_four() -> None:
        for kind in SPDSettings().augmentations:
            maker.augmented(stacks, kind)

    all_four()
    return Measured(time_calls(all_four, 5, rounds, device))


def kornia(device: str, rounds: int) -> Measured:
    """It draws per frame, not per stack, and its random filter does not mix the channels."""
    if not find_spec("kornia"):
        raise UnswayedError("not installed (pip install kornia)")
    from kornia import augmentation, filters

    stacks = _stacks(device)
    kinds: list[Callable[[torch.Tensor], torch.Tensor]] = [
        augmentation.RandomGrayscale(p=SPD.grayscale_probability),
        lambda frames: filters.filter2d(frames, frames.new_empty(len(frames), 3, 3).normal_()),
        augmentation.RandomErasing(scale=(0.014, 0.12), p=1),
        augmentation.ColorJiggle(0.4, 0.4, 0.4, 0.35, p=1),
    ]

    def all_four() -> None:
        for kind in kinds:
            kind(stacks.view(-1, 3, SIZE, SIZE) / 255)

    all_four()
    return Measured(time_calls(all_four, 2, rounds, device))


def _stacks(device: str) -> torch.Tensor:
    return torch.randint(256, (BATCH, 3 * FRAMES, SIZE, SIZE), dtype=torch.uint8, device=device)
