"""Generated pictures, which need no download and share nothing with any test."""

from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

COUNT = 1024
OCTAVES = (2, 4, 8, 16, 32)


@lru_cache(maxsize=2)
def textures(size: int) -> Tensor:
    """Returns pictures of overlapping coloured clouds, as bytes (COUNT, 3, size, size)."""
    generator = torch.Generator().manual_seed(0)

    def clouds(count: int, channels: int) -> Tensor:
        roughness = 0.3 + 0.6 * torch.rand(count, 1, 1, 1, generator=generator)
        total = torch.zeros(count, channels, size, size)
        for octave, cells in enumerate(OCTAVES):
            noise = torch.randn(count, channels, cells, cells, generator=generator)
            total += F.interpolate(noise * roughness**octave, size, mode="bilinear")
        return total

    def pictures(count: int) -> Tensor:
        picture = clouds(count, 3)
        for _ in range(2):
            picture = torch.where(clouds(count, 1) > 0.3, clouds(count, 3), picture)
        return (255 * torch.sigmoid(1.5 * picture)).byte()

    return torch.cat([pictures(64) for _ in range(COUNT // 64)])


@lru_cache(maxsize=2)
def heaps(size: int) -> Tensor:
    """Returns heaps of discs, boxes and strokes of all sizes, as bytes (COUNT, 3, size, size).

    Such "dead leaves" have edges at every scale, as photographs do.
    """
    rng, side = np.random.default_rng(0), 2 * size
    pictures = np.empty((COUNT, size, size, 3), np.uint8)
    for picture in pictures:
        count = round(20 * 12 ** rng.random())
        palette = rng.uniform(0, 255, (rng.integers(2, 12), 3))
        palette += rng.random() * (palette.mean(1, keepdims=True) - palette)
        colours = rng.choice(palette, count) * rng.uniform(0.5, 1.3, (count, 1))
        radii = np.sort(side * 0.02 * 25 ** rng.random(count) ** 2)[::-1, None]
        centres, reaches = rng.uniform(0, side, (count, 2)), radii * rng.uniform(0.3, 2, (count, 2))
        boxes = np.hstack([centres - reaches, centres + reaches]).tolist()
        image = Image.new("RGB", (side, side), tuple(palette[0].astype(int)))
        draw = ImageDraw.Draw(image)
        fills = map(tuple, colours.clip(0, 255).astype(int).tolist())
        for (x0, y0, x1, y1), fill, (kind, width) in zip(
            boxes, fills, rng.integers(4, size=(count, 2)).tolist(), strict=True
        ):
            if kind < 2:
                (draw.ellipse if kind else draw.rectangle)((x0, y0, x1, y1), fill)
            else:
                ends = (x0, y0, x1, y1) if kind == 2 else (x0, y1, x1, y0)
                draw.line(ends, fill, 1 + width * side // 64)
        picture[:] = np.asarray(image.reduce(2))
    return torch.from_numpy(pictures).permute(0, 3, 1, 2)
