"""An objective of your own: latents should change slowly in time, and ignore strong augmentation.

unswayed train --method examples/slow_features.py:SlowFeatures --options spread_weight 2
"""

import torch
from torch import nn

from unswayed.extend import Batch, Loss, Objective, Parts, Section, Stage


class SlowFeatures(Objective):
    class Settings(Section):
        learning_rate: float = 3e-4
        spread_weight: float = 1.0

    default_augmentations = ("random-convolution", "color-jitter")
    capturable = True  # The loss keeps no state in Python, so it may be recorded and replayed.

    def __init__(self, parts: Parts, settings: Settings) -> None:
        super().__init__(parts, settings)
        self.head = nn.Linear(self.encoder.latent_size, 16)

    def stages(self) -> list[Stage]:
        views = {"now": self.weak("now"), "next": self.strong("next")}
        moves = [self.encoder, self.projection, self.head]
        return [Stage("slow", self.loss, moves, self.settings.learning_rate, views)]

    def loss(self, batch: Batch) -> Loss:
        now = self.head(self.encode(batch.views["now"]))
        after = self.head(self.encode(batch.views["next"]))
        change = batch.mean((after - now).square().mean(1))
        # A constant would be slowest of all, so each coordinate must keep a deviation of 1.
        centred = now - batch.mean(now.T)
        deviation = (batch.mean(centred.square().T) + 1e-4).sqrt()
        shortfall = torch.relu(1 - deviation).mean()
        logs = {"change": change, "deviation": deviation.mean()}
        return Loss(change + self.settings.spread_weight * shortfall, logs)
