"""An augmentation of your own, which darkens each stack away from a random point.

unswayed preview --augmentation examples/vignette.py:Vignette
unswayed train --method svea --augmentation examples/vignette.py:Vignette color-jitter
"""

import torch
from torch import Tensor, nn


class Vignette(nn.Module):
    capturable = True  # It draws only from torch and branches on no tensor, so it may be replayed.

    def forward(self, frames: Tensor) -> Tensor:
        """Takes and returns (batch, frames, 3, height, width) in [0, 1]."""
        batch, _, _, height, width = frames.shape
        # One draw for each sample, so that the frames of a stack stay alike.
        down, across, strength = torch.rand(3, batch, 1, 1, 1, 1, device=frames.device)
        rows = torch.linspace(0, 1, height, device=frames.device)[:, None]
        columns = torch.linspace(0, 1, width, device=frames.device)
        distance = (rows - down).square() + (columns - across).square()
        return frames * torch.exp(-4 * strength * distance)
