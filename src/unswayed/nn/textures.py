"""Generated pictures for overlays, which need no download and share nothing with any test."""

import torch
import torch.nn.functional as F
from torch import Tensor

COUNT = 1024
OCTAVES = (2, 4, 8, 16, 32)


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
