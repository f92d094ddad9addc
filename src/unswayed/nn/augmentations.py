"""Augmentations of frame stacks, with parameters drawn per sample and shared within a stack.

Each is a `draw` and a pure `apply`. Only `apply` is compiled: the compiler would otherwise repeat
the parameter arithmetic at every pixel.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

OVERLAYS = ("overlay", "sliding-overlay")
"""The augmentations that need pictures to overlay."""


class Augmentation(NamedTuple):
    draw: Callable[[Tensor], tuple[Tensor, ...]]
    """Draws random parameters for a batch of stacks (batch, 3 x frames, height, width)."""
    apply: Callable[..., Tensor]
    """Augments frames (batch, frames, 3, height, width) in [0, 1], given those parameters."""
    geometric: bool = False
    """Whether it only moves pixels. If so, `apply` takes the stacks unchanged, as bytes."""
    compiles: bool = True
    """Whether `apply` may be compiled, and be given a part of a batch at a time."""


def augmentations(
    shift_reach: tuple[int, int], grayscale_probability: float = 1, overlays: Tensor | None = None
) -> dict[str, Augmentation]:
    """Returns each `AugmentationKind` but `repaint`, and `OVERLAYS` only if there are pictures.

    `shift_reach` is the largest shift down and across. `overlays` are bytes, (count, 3, height,
    width).
    """
    shifting = Augmentation(partial(draw_shift, reach=shift_reach), move, geometric=True)
    still = Augmentation(lambda stacks: (), lambda stacks: stacks, geometric=True)
    draw_half = partial(draw_chosen, probability=0.5)
    kinds = {
        "shift": shifting if any(shift_reach) else still,
        "crop": Augmentation(draw_crop, move, geometric=True),
        "grayscale": Augmentation(
            partial(draw_chosen, probability=grayscale_probability), grayscale
        ),
        "color-jitter": Augmentation(draw_jitter, jitter),
        "random-convolution": Augmentation(draw_convolution, convolution),
        "sigmoid-convolution": Augmentation(draw_filters, sigmoid_convolution),
        "cutout": Augmentation(partial(draw_cutout, coloured=False), cutout),
        "cutout-color": Augmentation(partial(draw_cutout, coloured=True), cutout),
        "flip": Augmentation(draw_half, flip, geometric=True),
        "vertical-flip": Augmentation(draw_half, partial(flip, axis=2), geometric=True),
        "rotate": Augmentation(draw_rotation, move, geometric=True),
    }
    if overlays is not None:
        kinds["overlay"] = Augmentation(partial(draw_overlay, pictures=overlays), overlay)
        kinds["sliding-overlay"] = Augmentation(partial(draw_slide, pictures=overlays), overlay)
    return kinds


def draw_shift(stacks: Tensor, reach: tuple[int, int]) -> tuple[Tensor]:
    """Draws a shift, which is the same as padding with the edge and cropping back to size."""
    batch, _, height, width = stacks.shape
    down, right = (torch.randint(-far, far + 1, (batch, 1), device=stacks.device) for far in reach)
    rows = (torch.arange(height, device=stacks.device) + down).clamp(0, height - 1)
    columns = (torch.arange(width, device=stacks.device) + right).clamp(0, width - 1)
    return ((rows[:, :, None] * width + columns[:, None, :]).flatten(1),)


def draw_crop(stacks: Tensor) -> tuple[Tensor]:
    reach = round(12 / 64 * stacks.shape[2])
    return draw_shift(stacks, (reach, reach))


def draw_rotation(stacks: Tensor) -> tuple[Tensor]:
    """Draws quarter turns, or half turns if the frame is not square."""
    batch, _, height, width = stacks.shape
    places = torch.arange(height * width, device=stacks.device).view(height, width)
    quarters = range(0, 4, 1 if height == width else 2)
    turned = torch.stack([places.rot90(turns).flatten() for turns in quarters])
    return (turned[torch.randint(len(turned), (batch,), device=stacks.device)],)


def move(stacks: Tensor, sources: Tensor) -> Tensor:
    """Rearranges pixels. `sources` has the flat index that each pixel of each sample copies."""
    flat = stacks.flatten(2)
    return flat.gather(2, sources[:, None].expand_as(flat)).view(stacks.shape)


def draw_chosen(stacks: Tensor, probability: float) -> tuple[Tensor]:
    return (_uniform(stacks, 0, 1) < probability,)


def flip(stacks: Tensor, chosen: Tensor, axis: int = 3) -> Tensor:
    return torch.where(chosen[:, 0], stacks.flip(axis), stacks)


def grayscale(frames: Tensor, chosen: Tensor) -> Tensor:
    return torch.where(chosen, _luma(frames), frames)


def draw_filters(stacks: Tensor) -> tuple[Tensor]:
    return (torch.randn(len(stacks), 3, 3, 3, 3, device=stacks.device),)


def draw_convolution(stacks: Tensor) -> tuple[Tensor]:
    xavier = math.sqrt(2 / (27 + 27))
    return (xavier * draw_filters(stacks)[0],)


def sigmoid_convolution(frames: Tensor, weights: Tensor) -> Tensor:
    """Applies SVEA's random convolution. It pads with the edge, so the result has no border."""
    padded = F.pad(frames.flatten(1, 2), (1, 1, 1, 1), mode="replicate").unflatten(1, (-1, 3))
    return convolution(padded, weights)[..., 1:-1, 1:-1].sigmoid()


def convolution(frames: Tensor, weights: Tensor) -> Tensor:
    batch, depth, _, height, width = frames.shape
    if torch.compiler.is_compiling():
        # Spelt out, it fuses into one loop. The libraries are slow on groups of three channels.
        padded, taps = F.pad(frames, (1, 1, 1, 1)), list(product(range(3), repeat=3))
        padded = padded.as_strided(padded.shape, padded.stride())  # Or it pads at every tap.
        moved = [padded[:, :, c, y : y + height, x : x + width] for c, y, x in taps]
        filters = weights.flatten(2).permute(1, 2, 0)[..., None, None, None]
        return torch.stack([reduce(torch.add, map(torch.mul, each, moved)) for each in filters], 2)
    # Each sample is a group of channels, which gives it filters of its own.
    grouped = frames.transpose(0, 1).flatten(1, 2)
    result = F.conv2d(grouped, weights.flatten(0, 1), padding=1, groups=batch)
    return result.view(depth, batch, 3, height, width).transpose(0, 1)


def draw_cutout(stacks: Tensor, coloured: bool) -> tuple[Tensor, Tensor, Tensor]:
    def span(length: int) -> Tensor:
        side = (_uniform(stacks, 10, 30).floor() * length / 84).round()  # 10-29 pixels of 84.
        start = (_uniform(stacks, 0, 1) * (length - side + 1)).floor()
        pixels = torch.arange(length, device=stacks.device)
        return (pixels >= start) & (pixels < start + side)

    fill = torch.rand if coloured else torch.zeros
    colour = fill(len(stacks), 1, 3, 1, 1, device=stacks.device)
    return span(stacks.shape[2]).mT, span(stacks.shape[3]), colour


def cutout(frames: Tensor, rows: Tensor, columns: Tensor, colour: Tensor) -> Tensor:
    return torch.where(rows & columns, colour, frames)


def draw_jitter(stacks: Tensor) -> tuple[Tensor, ...]:
    return *(_uniform(stacks, 0.6, 1.4) for _ in range(3)), _uniform(stacks, -0.35, 0.35)


def jitter(
    frames: Tensor, contrast: Tensor, brightness: Tensor, saturation: Tensor, turn: Tensor
) -> Tensor:
    """Changes the contrast about each frame's mean, then the value, saturation and hue in HSV."""
    mean = _luma(frames.mean((3, 4), keepdim=True))
    red, green, blue = (mean + contrast * (frames - mean)).clamp(0, 1).split(1, dim=2)
    value = red.maximum(green).maximum(blue)
    chroma = (value - red.minimum(green).minimum(blue)).clamp(min=1e-12)
    # Hue, in sixths of a turn, is how far the colour is from red, signed by green against blue.
    from_red = torch.where(
        value == red, (green - blue).abs() / chroma, 2 + (green.minimum(blue) - red) / chroma
    )
    hue = torch.where(green >= blue, from_red, -from_red) + 6 * turn
    purity = (saturation * chroma / value.clamp(min=1e-6)).clamp(max=1)
    value = (brightness * value).clamp(max=1)

    def channel(centre: int) -> Tensor:
        away = hue - centre
        away = (away - 6 * (away / 6).round()).abs()
        return value * (1 - purity * (away - 1).clamp(0, 1))

    return torch.cat([channel(0), channel(2), channel(4)], dim=2)


def draw_overlay(stacks: Tensor, pictures: Tensor) -> tuple[Tensor]:
    chosen = pictures[torch.randint(len(pictures), (len(stacks),), device=stacks.device)]
    if chosen.shape[2:] != stacks.shape[2:]:
        chosen = F.interpolate(chosen.float(), stacks.shape[2:], mode="area")
    return (chosen[:, None],)


def draw_slide(stacks: Tensor, pictures: Tensor) -> tuple[Tensor]:
    """Draws a picture that moves by up to 6 pixels in 84 from frame to frame, on each axis."""
    batch, channels, height, width = stacks.shape
    ages = torch.arange(channels // 3, device=stacks.device)[:, None]

    def places(length: int) -> Tensor:
        speed = _uniform(stacks, -6, 6)[..., 0, 0] * height / 84
        moved = torch.arange(length, device=stacks.device) + (speed * ages).round().long()
        folded = moved % (2 * length)  # Mirrored at the edges, so that no seam shows.
        return folded.minimum(2 * length - 1 - folded)

    (still,) = draw_overlay(stacks, pictures)
    sources = places(height)[..., None] * width + places(width)[..., None, :]
    repeated = still.expand(-1, len(ages), -1, -1, -1).flatten(0, 1)
    return (move(repeated, sources.view(len(repeated), -1)).unflatten(0, (batch, -1)),)


def overlay(frames: Tensor, pictures: Tensor) -> Tensor:
    return (frames + pictures / 255) / 2


def _uniform(stacks: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(len(stacks), 1, 1, 1, 1, device=stacks.device).uniform_(low, high)


def _luma(frames: Tensor) -> Tensor:
    red, green, blue = frames.split(1, dim=2)
    return 0.299 * red + 0.587 * green + 0.114 * blue
