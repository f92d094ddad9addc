"""Gives every sample of a minibatch scenery of its own.

Where a camera has a mask, its background is replaced. Where it has none, a picture is blended over
it or replaces one of its colours. The picture slides across the stack's frames, as a video would.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from unswayed.nn.augmentations import Augmentation
from unswayed.nn.corruptions import corrupt_some
from unswayed.nn.observations import Observation, Spec
from unswayed.settings.learners import CorruptionKind

KEPT = 0.1
"""The share of samples that keep the env's own scenery."""
SLIDE = 0.08
"""The most that a picture moves from frame to frame, as a share of the frame's height."""
OWN_COLOUR = 0.25
"""The share of pictures that are tinted like something in the frame."""
BLEND = 0.6
"""The most weight that an overlay gets."""
KEY_REACH = 30, 150
"""How far a pixel may be from a colour that is replaced, summed over its channels."""
LIGHT: tuple[CorruptionKind, ...] = ("dark", "glare", "tint", "shadows")


class Keying(NamedTuple):
    """With no mask: how many of a sample's colours are replaced, and in what share of samples."""

    colours: int
    share: float


ONE_COLOUR, MANY_COLOURS = Keying(1, 0.5), Keying(5, 0.75)
"""Several colours most often take the whole background, and still spare small objects."""


class Pictures:
    """Pictures of one size, joined into a strip from which a frame can be read at any pixel.

    A frame that starts within a row or a picture has a seam, which is just one more edge.
    """

    def __init__(self, pictures: Tensor, size: Sequence[int]) -> None:
        """`pictures` are bytes, (count, 3, height, width)."""
        self._height, self._width = size
        pictures = F.interpolate(pictures.float(), list(size), mode="area").round().byte()
        planes = pictures.repeat(-(-8 // len(pictures)), 1, 1, 1).transpose(0, 1).flatten(1)
        self._length = planes.shape[1]
        self._windows = planes.flatten().unfold(0, self._height * self._width, 1)

    def draw(self, batch: int, frames: int) -> Tensor:
        """Returns a moving picture for each sample, (batch, frames, 3, height, width)."""
        device, reach = self._windows.device, SLIDE * self._height
        speed = _uniform((2, batch, 1), -1, 1, device) * _uniform((batch, 1), 0, reach, device)
        down, right = (speed * torch.arange(frames, device=device)).round().long()
        starts = self._length - self._height * self._width
        start = torch.randint(starts, (batch, 1), device=device) + down * self._width + right
        channels = torch.rand(batch, 1, 3, device=device).argsort()
        grey = torch.rand(batch, 1, 1, device=device) < 0.2
        channels = torch.where(grey, channels[..., :1], channels)
        index = (start % starts)[..., None] + channels * self._length
        picked = self._windows.index_select(0, index.flatten())
        return picked.view(batch, frames, 3, self._height, self._width)


def repainter(
    spec: Spec,
    source: Callable[[int], Tensor],
    corruptions: Sequence[CorruptionKind] = (),
    keying: Keying = ONE_COLOUR,
) -> Callable[[Observation], Observation]:
    """Returns a function that repaints the cameras of a minibatch, and drops their cutouts.

    `source` gives pictures of a size. Some samples then get one of the `corruptions`. Depth has no
    scenery, so it is left as it is.
    """
    sizes = {n: tuple(size) for n, size in spec.cameras.items() if spec.inputs[n].kind == "image"}
    pictures = {size: Pictures(source(min(size)), size) for size in set(sizes.values())}
    masks = {camera: mask for mask, camera in spec.cutouts.items()}

    def repaint(observation: Observation) -> Observation:
        result = {name: part for name, part in observation.items() if name not in spec.cutouts}
        for name, size in sizes.items():
            stacks = observation[name]
            frames = stacks.unflatten(1, (-1, 3))
            scenery = pictures[size].draw(*frames.shape[:2])
            if name in masks:
                cutouts = observation[masks[name]].unflatten(1, (-1, 4))
                painted = replaced(cutouts, _recoloured(scenery, like=cutouts[:, -1, :3]))
            else:
                painted = overlaid(frames, _recoloured(scenery, like=frames[:, -1]), keying)
            if grey := spec.inputs[name].channel_count == 1:
                painted = _grey(painted)
            kept = round(KEPT * len(stacks))  # A minibatch is in random order.
            painted = painted[kept:].byte().flatten(1, 2)
            result[name] = torch.cat([stacks[:kept], painted])
            if corruptions:
                frames = corrupt_some(result[name], corruptions).unflatten(1, (-1, 3))
                result[name] = (_grey(frames.float()).byte() if grey else frames).flatten(1, 2)
        return result

    return repaint


def repainting(source: Callable[[int], Tensor]) -> Augmentation:
    """Returns an augmentation that does as `repainter` does with no mask, and changes the light."""
    pictures = cache(lambda size: Pictures(source(min(size)), size))

    def draw(stacks: Tensor) -> tuple[Tensor]:
        frames = stacks.unflatten(1, (-1, 3))
        scenery = pictures(stacks.shape[2:]).draw(*frames.shape[:2])
        painted = overlaid(frames, _recoloured(scenery, like=frames[:, -1]), MANY_COLOURS).byte()
        return (corrupt_some(painted.flatten(1, 2), LIGHT).view(frames.shape),)

    return Augmentation(draw, lambda frames, painted: painted / 255, compiles=False)


def replaced(cutouts: Tensor, scenery: Tensor) -> Tensor:
    """Puts the scenery behind cutouts, (batch, frames, 4, height, width)."""
    foreground, behind = cutouts.float().split([3, 1], dim=2)
    # Both were rounded, so with 255 their sum could overflow a byte.
    return torch.addcmul(foreground, behind, scenery, value=1 / 256)


def overlaid(frames: Tensor, scenery: Tensor, keying: Keying = ONE_COLOUR) -> Tensor:
    """Blends the scenery over some stacks. In the others, it replaces some of their colours.

    Those are the colours of random pixels, which most often belong to the background.
    """
    (batch, *_, height, width), device = frames.shape, frames.device
    pixels = frames.float()
    keyed = torch.rand(batch, 1, 1, 1, 1, device=device) < keying.share
    place = torch.randint(height * width, (batch, 1, keying.colours), device=device)
    colours = pixels[:, -1].flatten(2).gather(2, place.expand(-1, 3, -1))[:, None, :, :, None]
    reach = _uniform((batch, 1, 1, 1, 1), *KEY_REACH, device)
    distances = ((pixels - colour).abs_().sum(2, keepdim=True) for colour in colours.split(1, 3))
    distance = reduce(torch.minimum, distances)
    near = distance.div_(-reach).add_(1.5).clamp_(0, 1).mul_(keyed)
    blend = _uniform((batch, 1, 1, 1, 1), 0, BLEND, device) * ~keyed
    return pixels.lerp_(scenery, near.add_(blend))


def _recoloured(pictures: Tensor, like: Tensor) -> Tensor:
    """Gives pictures any contrast and brightness, and some a colour from a frame of `like`.

    Scenery in the task's own colours is the hardest, and chance alone would seldom draw it.
    """
    batch, device = len(pictures), pictures.device
    pixels = like.flatten(2)
    drawn = torch.randint(pixels.shape[2], (batch, 1, 64), device=device).expand(-1, 3, -1)
    candidates = pixels.gather(2, drawn).float()
    brightest = candidates.sum(1, keepdim=True).argmax(2, keepdim=True).expand(-1, 3, -1)
    own = candidates.gather(2, brightest)[..., 0] + 1
    alike = torch.rand(batch, 1, device=device) < OWN_COLOUR
    hue = torch.where(alike, own / own.amax(1, keepdim=True), _uniform((batch, 3), 0.7, 1, device))
    contrast = _uniform((batch, 1), 0, 1, device).sqrt()
    plain = (1 - contrast) * _uniform((batch, 1), 0, 255, device) * hue
    gain = contrast * torch.where(alike, hue, 1)
    return pictures.float().mul_(gain[:, None, :, None, None]).add_(plain[:, None, :, None, None])


def _grey(frames: Tensor) -> Tensor:
    return frames.mean(2, keepdim=True).expand_as(frames)


def _uniform(shape: Sequence[int], low: float, high: float, device: torch.device) -> Tensor:
    return torch.empty(shape, device=device).uniform_(low, high)
