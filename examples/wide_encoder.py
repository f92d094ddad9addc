"""An encoder of your own, for one camera. The agent adds its projection to the latent.

unswayed train --encoder.kind examples/wide_encoder.py:WideEncoder
"""

from torch import nn


class WideEncoder(nn.Sequential):
    capturable = True  # It keeps no state in Python, so it may be recorded and replayed.

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__(
            nn.Conv2d(channels, 16, kernel_size=5, stride=2, padding=2),
            nn.GELU(),
            nn.Conv2d(16, 32, kernel_size=5, stride=2, padding=2),
            nn.GELU(),
        )
