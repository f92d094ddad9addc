"""What goes wrong with a real camera, in degrees of strength.

Each corruption is a function of frames, (batch, frames, 3, height, width) in [0, 1], and of each
sample's `Episode`. Lengths are shares of the frame's height, so a strength means the same at any
resolution, except for noise and compression, which act on pixels.
"""

import io
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from unswayed.settings.learners import CorruptionKind

DRAWS = 24
"""How many random numbers describe one episode's corruption."""
BLUR, OBSTACLES, BLOCK = 0.03, 3, 8
YCBCR = ((0.299, 0.587, 0.114), (-0.1687, -0.3313, 0.5), (0.5, -0.4187, -0.0813))


class Episode(NamedTuple):
    """Each tensor broadcasts against the frames, and `draws` has one more axis in front."""

    strength: Tensor | float
    """From 0 to 1."""
    draws: Tensor
    """Uniform in [0, 1), and fixed for the episode."""
    step: Tensor
    generator: torch.Generator | None = None
    """For what is drawn anew in each frame."""


def dark(frames: Tensor, e: Episode) -> Tensor:
    return frames * 0.2**e.strength


def glare(frames: Tensor, e: Episode) -> Tensor:
    """Overexposes the frame, and veils it as light that scatters in the lens does."""
    return frames * (1 + 1.2 * e.strength) + 0.2 * e.strength


def tint(frames: Tensor, e: Episode) -> Tensor:
    """Lights the scene in a random hue."""
    channels = torch.arange(3, device=frames.device)[:, None, None]
    return frames * (1 + 0.5 * e.strength * _wave(e.draws[0] + channels / 3))


def shadows(frames: Tensor, e: Episode) -> Tensor:
    """Darkens half of the frame in soft bands, which drift across it."""
    down, across = _places(frames)
    turn, scale, phase = e.draws[:6].unflatten(0, (3, 2))
    along = down * _wave(turn) + across * _wave(turn - 0.25)
    bands = _wave((1 + scale) * along + phase + e.step / 80).sum(0)
    return frames * (1 - torch.sigmoid(8 * bands) * 0.8 * e.strength)


def blur(frames: Tensor, e: Episode) -> Tensor:
    """Applies a Gaussian, as a lens that is out of focus roughly does."""
    batch, depth, _, height, width = frames.shape
    reach = math.ceil(2.5 * BLUR * height)
    deviation = (torch.zeros_like(e.draws[0]) + BLUR * height * e.strength).clamp(min=1e-3)
    taps = (torch.arange(-reach, reach + 1, device=frames.device) / deviation).square()
    taps = (-taps / 2).softmax(-1).expand(batch, depth, 3, 1, -1).reshape(-1, 1, 1, 2 * reach + 1)
    planes = F.pad(frames.reshape(1, -1, height, width), [reach] * 4, mode="replicate")
    for kernel in (taps, taps.mT):
        planes = F.conv2d(planes, kernel, groups=len(taps))
    return planes.reshape(frames.shape)


def noise(frames: Tensor, e: Episode) -> Tensor:
    grain = torch.randn(frames.shape, generator=e.generator, device=frames.device)
    return frames + 0.16 * e.strength * grain


def compression(frames: Tensor, e: Episode) -> Tensor:
    """Loses what JPEG does with no chroma subsampling. Its quality is 6 over the strength."""
    height, width = frames.shape[-2:]
    to_ycbcr, to_rgb, cosines, table = _jpeg(frames.device)
    planes = F.pad(frames.flatten(1, 2), (0, -width % BLOCK, 0, -height % BLOCK), mode="replicate")
    padded = planes.unflatten(1, (-1, 3)) - 128 / 255
    ycbcr = (to_ycbcr @ padded.flatten(3)).view(padded.shape)
    blocks = ycbcr.unflatten(3, (-1, BLOCK)).unflatten(5, (-1, BLOCK)).transpose(4, 5)
    scale = torch.zeros_like(e.draws[0]) + 50 / 6 * e.strength
    steps = (scale[..., None, None] * table).round().clamp(1, 255) / 255
    kept = (cosines @ blocks @ cosines.T / steps).round() * steps
    ycbcr = (cosines.T @ kept @ cosines).transpose(4, 5).flatten(3)
    return (to_rgb @ ycbcr).view(padded.shape)[..., :height, :width] + 128 / 255


def bump(frames: Tensor, e: Episode) -> Tensor:
    """Shifts and turns the view. What comes into sight repeats the frame's edge."""
    height, width = frames.shape[-2:]
    down, across = _places(frames)
    angle, far = math.radians(8) * e.strength * (e.draws[0] - 0.5).sign(), 0.1 * e.strength
    rows = down * angle.cos() + across * angle.sin() + far * _wave(e.draws[1])
    columns = across * angle.cos() - down * angle.sin() + far * _wave(e.draws[1] - 0.25)
    grid = 2 * torch.stack([columns * height / width, rows], -1)[:, 0, 0]
    moved = F.grid_sample(frames.flatten(1, 2), grid, padding_mode="border", align_corners=False)
    return moved.reshape(frames.shape)


def occlusion(frames: Tensor, e: Episode) -> Tensor:
    """Moves discs of plain colours through the view. At full strength they cover up to a fifth."""
    aspect = frames.shape[-1] / frames.shape[-2]
    down, across = _places(frames)
    radius_squared = 0.2 * e.strength * aspect / (OBSTACLES * math.pi)
    for draws in e.draws.unflatten(0, (OBSTACLES, -1)):
        row, column = 0.4 * _wave(draws[:2] + e.step * (1 + draws[2:4]) / 300)
        inside = (down - row).square() + (across - aspect * column).square() < radius_squared
        frames = torch.where(inside, torch.cat(list(draws[4:7]), 2), frames)
    return frames


CORRUPTIONS: dict[CorruptionKind, Callable[[Tensor, Episode], Tensor]] = {
    "dark": dark,
    "glare": glare,
    "tint": tint,
    "shadows": shadows,
    "blur": blur,
    "noise": noise,
    "compression": compression,
    "bump": bump,
    "occlusion": occlusion,
}


def corrupt_some(stacks: Tensor, kinds: Sequence[CorruptionKind]) -> Tensor:
    """Returns stacks of bytes, of which two thirds have one of these kinds, at any strength.

    Each kind takes a fixed number of rows, so that a recorded update keeps its shapes.
    """
    device, share = stacks.device, 2 * len(stacks) // (3 * len(kinds))
    if not share:
        return stacks
    order = torch.rand(len(stacks), device=device).argsort()
    ages = torch.arange(stacks.shape[1] // 3, device=device)[:, None, None, None]
    rows, changed = order[: share * len(kinds)], []
    for kind, part in zip(kinds, stacks.index_select(0, rows).split(share), strict=True):
        numbers = torch.rand(DRAWS + 1, share, 1, 1, 1, 1, device=device)
        episode = Episode(numbers[0], numbers[1:], ages)
        changed.append(CORRUPTIONS[kind](part.unflatten(1, (-1, 3)) / 255, episode))
    corrupted = torch.cat(changed).clamp(0, 1).mul(255).round().byte().flatten(1, 2)
    return stacks.index_copy(0, rows, corrupted)


def _wave(turns: Tensor) -> Tensor:
    return (2 * math.pi * turns).cos()


def _places(frames: Tensor) -> tuple[Tensor, Tensor]:
    """Returns how far down and across each pixel is from the centre, in heights."""
    down, across = (
        (torch.arange(side, device=frames.device) - (side - 1) / 2) / frames.shape[-2]
        for side in frames.shape[-2:]
    )
    return down[:, None], across


@cache
def _jpeg(device: torch.device) -> tuple[Tensor, ...]:
    """Returns both colour transforms, the cosine transform, and each channel's steps."""
    file = io.BytesIO()
    Image.new("RGB", (BLOCK, BLOCK)).save(file, "JPEG", quality=50)  # The standard's own tables.
    luma, chroma = Image.open(file).quantization.values()  # type: ignore[attr-defined]
    table = torch.tensor([luma, chroma, chroma]).view(3, 1, 1, BLOCK, BLOCK).float()
    index = torch.arange(BLOCK)
    cosines = F.normalize(_wave(index[:, None] * (index + 0.5) / (2 * BLOCK)))
    colours = torch.tensor(YCBCR)
    return tuple(each.to(device) for each in (colours, colours.inverse(), cosines, table))
