"""Makes a user's module into an augmentation, and checks what it returns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from unswayed.errors import UnswayedError
from unswayed.nn.augmentations import Augmentation
from unswayed.own_code import find_class

TRIAL_BATCH = 2


def own_augmentation(
    name: str, shapes: Iterable[tuple[int, ...]], device: torch.device
) -> Augmentation:
    """Builds the class, and tries it on stacks of each shape (frames, 3, height, width).

    So a mistake is named before the run has taken a step.
    """
    kind = find_class(name, nn.Module)
    with _blaming(name, "could not be built with no arguments"):
        module = kind().to(device)

    @torch.no_grad()
    def apply(frames: Tensor) -> Tensor:
        shape = tuple(frames.shape)
        with _blaming(name, f"failed on (batch, frames, 3, height, width) = {shape}"):
            result = module(frames.contiguous())
        if not (isinstance(result, Tensor) and result.is_floating_point()):
            got = result.dtype if isinstance(result, Tensor) else type(result).__name__
            raise UnswayedError(f"augmentation {name} must return floats in [0, 1], got {got}")
        if result.shape != shape or result.device != frames.device:
            raise UnswayedError(
                f"augmentation {name} must keep the shape and the device of its frames: it was "
                f"given {shape} on {frames.device}, and returned {tuple(result.shape)} on "
                f"{result.device}"
            )
        return result

    for shape in shapes:
        if not apply(torch.rand(TRIAL_BATCH, *shape, device=device)).isfinite().all():
            raise UnswayedError(f"augmentation {name} returned NaN or infinity")
    return Augmentation(lambda stacks: (), apply, compiles=False)


@contextmanager
def _blaming(name: str, failure: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise UnswayedError(f"augmentation {name} {failure}: {cause}") from error
